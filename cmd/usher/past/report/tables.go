package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/whatif"
)

// table has an empty cell where there is no figure.
type table struct {
	Title    string
	Headings []string
	Groups   []group
}

// group is rows, and the cells that they have in common. Each row begins with its policy.
type group struct {
	Common []string
	Rows   [][]string
}

func (t table) draw(p *terminal.Page) {
	if len(t.Groups) == 0 {
		return
	}
	cells := func(texts []string) []any { return each(texts, func(text string) any { return text }) }
	block := p.Table(t.Title, cells(each(t.Headings, strings.ToUpper))...)
	for _, g := range t.Groups {
		block.Group(slices.Clip(cells(g.Common)), each(g.Rows, cells), 0)
	}
}

var figureHeadings = []string{"Policy", "Mean wait", "Median", "p95", "Max", "Slowdown", "Utilisation", "Fairness", "Preempted", "Not started"}

// rows has one for each policy.
func (r *Report) rows(of func(*whatif.Result) whatif.Figures) [][]string {
	return each(r.Results, func(result *whatif.Result) []string {
		f, waits, slowdown := of(result), make([]string, 4), ""
		if w := f.Wait; w != nil {
			waits = each([]float64{w.Mean, w.Median, w.P95, w.Max}, span)
		}
		if f.Slowdown != nil {
			slowdown = fmt.Sprintf("%.1f", f.Slowdown.Mean)
		}
		return slices.Concat([]string{result.Policy}, waits,
			[]string{slowdown, fraction(f.Utilisation), fraction(f.Fairness), strconv.Itoa(f.Preemptions), strconv.Itoa(f.NeverStarted.Total())})
	})
}

func (r *Report) overall() table {
	return table{"All jobs", figureHeadings, []group{{Rows: r.rows(func(result *whatif.Result) whatif.Figures { return result.All })}}}
}

func (r *Report) byClass() table {
	t := table{Headings: slices.Concat([]string{"Class", "Jobs"}, figureHeadings)}
	var definitions []string
	for i, c := range r.classes() {
		t.Groups = append(t.Groups, group{[]string{c.Name, strconv.Itoa(c.of(r.Results[0]).Jobs)}, r.rows(c.of)})
		if i%2 == 1 {
			definitions = append(definitions, c.Name+": "+c.Definition)
		}
	}
	t.Title = "By class (" + strings.Join(definitions, "; ") + ")"
	return t
}

func (r *Report) byTenant(most int) table {
	t := table{Title: "By tenant", Headings: slices.Concat([]string{"Tenant", "Work", "Jobs"}, figureHeadings)}
	if all := len(r.Demand.Tenants); most < all {
		t.Title += fmt.Sprintf(" (the heaviest %d of %d; --tenants 0 lists all)", most, all)
	}
	for i, tenant := range r.Demand.Tenants[:most] {
		of := func(result *whatif.Result) whatif.Figures { return result.Tenants[i].Figures }
		t.Groups = append(t.Groups, group{[]string{tenant.Name, fraction(&tenant.Work), strconv.Itoa(of(r.Results[0]).Jobs)}, r.rows(of)})
	}
	return t
}

func (r *Report) estimates() table {
	t := table{
		Title:    "Start estimates at submission (an error is the start less the estimate)",
		Headings: []string{"Policy", "Basis", "Jobs", "Median wait", "Median miss", "Error p5", "Error p95", "Early", "On time", "Late"},
	}
	for _, result := range r.Results {
		rows := each(result.Estimates, func(a whatif.Accuracy) []string {
			row := []string{string(a.Basis), strconv.Itoa(a.Jobs)}
			if e := a.Error; e != nil {
				return append(row, span(e.MedianWait), span(e.MedianAbsolute), signedSpan(e.P5), signedSpan(e.P95), fraction(&e.Early), fraction(&e.OnTime), fraction(&e.Late))
			}
			return append(row, make([]string, len(t.Headings)-len(row)-1)...)
		})
		if len(rows) > 0 {
			t.Groups = append(t.Groups, group{[]string{result.Policy}, rows})
		}
	}
	return t
}

// span rounds to the second, but for a wait that is shorter, which is never shown as none.
func span[S ~float64](seconds S) string {
	if seconds > 0 && seconds < 1 {
		return fmt.Sprintf("%.2fs", max(seconds, 0.01))
	}
	return terminal.Span(time.Duration(math.Round(float64(seconds))) * time.Second)
}

func signedSpan(seconds whatif.Seconds) string {
	switch {
	case seconds < 0:
		return "-" + span(-seconds)
	case seconds > 0:
		return "+" + span(seconds)
	}
	return span(seconds)
}

func fraction(f *float64) string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100**f)
}

func amount(resource string, n float64) string {
	if n < 1000 || quota.InBytes(resource) {
		return terminal.Consumed(resource, n)
	}
	return fmt.Sprintf("%.0f", n)
}
