// Package report shows what came of a simulation, on a terminal and as one HTML file.
// Both are made from the same tables and notes.
package report

import (
	"fmt"
	"slices"
	"time"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/whatif"
)

// Report is also the document that -o json prints.
type Report struct {
	Source  string           `json:"source"`
	Demand  whatif.Summary   `json:"demand"`
	Results []*whatif.Result `json:"results"`
}

// Draw lists that many tenants, or all for zero.
func (r *Report) Draw(p *terminal.Page, tenants int) {
	if tenants == 0 || tenants > len(r.Demand.Tenants) {
		tenants = len(r.Demand.Tenants)
	}
	p.Lines("", r.Source+": "+r.extent())
	for _, t := range []table{r.overall(), r.byClass(), r.byTenant(tenants), r.estimates()} {
		t.draw(p)
	}
	p.Lines("Notes", r.notes()...)
}

func (r *Report) extent() string {
	d := r.Demand
	text := fmt.Sprintf("%s of %s over %s", terminal.Count(d.Jobs, "job"), terminal.Count(len(d.Tenants), "tenant"), span(d.Length))
	if !d.Begin.IsZero() {
		text += " from " + d.Begin.Format(time.DateTime+" MST")
	}
	return text
}

// class is some of the jobs.
type class struct {
	Name, Definition string
	of               func(*whatif.Result) whatif.Figures
}

// classes leaves out a pair one side of which is empty.
func (r *Report) classes() (classes []class) {
	d := r.Demand
	if heavy := slices.IndexFunc(d.Tenants, func(t whatif.Tenant) bool { return !t.Heavy }); heavy > 0 {
		classes = append(classes,
			class{"light users", fmt.Sprintf("the %d with at most the mean work", len(d.Tenants)-heavy), func(r *whatif.Result) whatif.Figures { return r.LightUsers }},
			class{"heavy users", fmt.Sprintf("the %d with more than the mean work", heavy), func(r *whatif.Result) whatif.Figures { return r.HeavyUsers }})
	}
	if d.LargeFrom > 0 {
		size := amount(d.Resource, d.LargeFrom) + " " + d.Resource
		classes = append(classes,
			class{"small jobs", "under " + size, func(r *whatif.Result) whatif.Figures { return r.SmallJobs }},
			class{"large jobs", size + " or more", func(r *whatif.Result) whatif.Figures { return r.LargeJobs }})
	}
	return classes
}

// notes accounts for every job and row that the figures do not take at face value.
func (r *Report) notes() (notes []string) {
	note := func(subject string, n int, noun string) {
		if n > 0 {
			notes = append(notes, subject+": "+terminal.Count(n, noun))
		}
	}
	d := r.Demand
	for _, s := range d.Skipped {
		note(fmt.Sprintf("Skipped for having %s, first on line %d", s.Reason, s.FirstLine), s.Rows, "row")
	}
	note("Running at the beginning, so counted in utilisation and fairness alone", d.Carried, "job")
	note("Never in line, and left out", d.NeverInLine, "job")
	note("Withdrawn while waiting, so ended at that time under every policy", d.Withdrawn, "job")
	note("Still running or waiting when the log ends, so taken to run until then or to their time limit", d.Unfinished, "job")
	note("Stopped at their time limit in the log, so taken to need no more than that under every policy", d.CutShort, "job")
	if d.Lull > 0 {
		notes = append(notes, "Nothing is submitted for "+span(d.Lull)+", which is most of the trace and counts in utilisation: a submit time may be wrong")
	}
	note("Edited or resumed before starting, and taken as submitted then", d.Resubmissions, "time")
	for _, fate := range []struct {
		subject string
		count   func(whatif.Figures) int
	}{
		{"Stopped at their time limit", func(f whatif.Figures) int { return f.OutOfTime }},
		{"Never started, as they would not fit if nothing else ran", func(f whatif.Figures) int { return f.NeverStarted.NeverFit }},
		{"Never started, as they were withdrawn first", func(f whatif.Figures) int { return f.NeverStarted.Withdrawn }},
		{"Never started, as they still waited at the end", func(f whatif.Figures) int { return f.NeverStarted.StillWaiting }},
	} {
		counts := each(r.Results, func(result *whatif.Result) int { return fate.count(result.All) })
		if slices.Min(counts) == slices.Max(counts) {
			note(fate.subject, counts[0], "job")
			continue
		}
		for i, result := range r.Results {
			note(fmt.Sprintf("%s (%s)", fate.subject, result.Policy), counts[i], "job")
		}
	}
	return notes
}

func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
