package report

import (
	"fmt"
	"math"
	"strings"

	"usher.dev/usher/libs/whatif"
)

// Places are in percent, and paths in a box of 100 by 100 that is stretched, so that a chart serves every width.

// colors is how many the style sheet has.
const colors = 8

// mark is a policy's value in a chart.
type mark struct {
	Policy string
	Color  int
	At     float64
	Label  string
}

func (r *Report) mark(policy int, at float64, label string) mark {
	return mark{r.Results[policy].Policy, policy % colors, at, label}
}

type tick struct {
	At    float64
	Label string
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(10_000*min(1, part/whole)) / 100
}

// bars is one class's waits. All classes have one scale.
type bars struct {
	class
	Mean, P95 []mark
}

func (r *Report) bars() []bars {
	waits := func(c class, result *whatif.Result) (w whatif.Spread) {
		if spread := c.of(result).Wait; spread != nil {
			w = *spread
		}
		return w
	}
	var top whatif.Spread
	for _, c := range r.classes() {
		for _, result := range r.Results {
			top.Mean, top.P95 = max(top.Mean, waits(c, result).Mean), max(top.P95, waits(c, result).P95)
		}
	}
	return each(r.classes(), func(c class) bars {
		b := bars{class: c}
		for i, result := range r.Results {
			w, mean, p95 := waits(c, result), "–", "–"
			if c.of(result).Wait != nil {
				mean, p95 = span(w.Mean), span(w.P95)
			}
			b.Mean, b.P95 = append(b.Mean, r.mark(i, percent(w.Mean, top.Mean), mean)), append(b.P95, r.mark(i, percent(w.P95, top.P95), p95))
		}
		return b
	})
}

// dots is the heaviest tenants' mean waits, on a logarithmic axis that begins at a second.
type dots struct {
	Ticks []tick
	Rows  []dotRow
	// More is how many tenants it leaves out.
	More int
}

type dotRow struct {
	Tenant, Work string
	Marks        []mark
}

const maxDotRows = 100

// landmarks are round numbers of seconds.
var landmarks = []float64{1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400}

func (r *Report) dots() (d dots) {
	tenants := r.Demand.Tenants[:min(len(r.Demand.Tenants), maxDotRows)]
	top := 60.0
	for _, result := range r.Results {
		for _, t := range result.Tenants[:len(tenants)] {
			if t.Wait != nil {
				top = max(top, t.Wait.Mean)
			}
		}
	}
	place := func(seconds float64) float64 { return percent(math.Log(max(1, seconds)), math.Log(top)) }
	for _, seconds := range landmarks {
		if seconds <= top {
			d.Ticks = append(d.Ticks, tick{place(seconds), span(seconds)})
		}
	}
	d.Ticks[0].Label, d.More = "≤1s", len(r.Demand.Tenants)-len(tenants)
	for i, tenant := range tenants {
		row := dotRow{Tenant: tenant.Name, Work: fraction(&tenant.Work)}
		for policy, result := range r.Results {
			if wait := result.Tenants[i].Wait; wait != nil {
				row.Marks = append(row.Marks, r.mark(policy, place(wait.Mean), span(wait.Mean)))
			}
		}
		d.Rows = append(d.Rows, row)
	}
	return d
}

// history is each policy's use of quota and its line over time, on common scales.
type history struct {
	MostQuota, MostWaiting string
	Ticks                  []tick
	Rows                   []historyRow
}

type historyRow struct {
	mark
	Quota, Used, Waiting string
}

func (r *Report) history() (h history) {
	length := float64(r.Demand.Length)
	if length == 0 {
		return h
	}
	var quota, waiting float64
	for _, result := range r.Results {
		for _, p := range result.Timeline {
			quota, waiting = max(quota, p.Quota, p.Used), max(waiting, math.Ceil(p.Waiting))
		}
	}
	h.MostQuota, h.MostWaiting, h.Ticks = amount(r.Demand.Resource, quota), fmt.Sprintf("%.0f", waiting), timeTicks(length)
	for i, result := range r.Results {
		// A staircase, since each value is a mean over its step.
		stairs := func(value func(whatif.Point) float64, top float64) string {
			var path strings.Builder
			x := -1.0 // it begins and ends outside the box, where its outline does not show
			for _, p := range result.Timeline {
				if p.At > 0 {
					x = percent(float64(p.At), length)
				}
				fmt.Fprintf(&path, "H%gV%.1f", x, 100-percent(value(p), top))
			}
			return "M-1 110" + path.String() + "H101V110Z"
		}
		h.Rows = append(h.Rows, historyRow{
			mark:    r.mark(i, 0, ""),
			Quota:   stairs(func(p whatif.Point) float64 { return p.Quota }, quota*headroom),
			Used:    stairs(func(p whatif.Point) float64 { return p.Used }, quota*headroom),
			Waiting: stairs(func(p whatif.Point) float64 { return p.Waiting }, waiting*headroom),
		})
	}
	return h
}

const headroom = 1.05

// timeTicks returns a few, at round times since the beginning.
func timeTicks(length float64) (ticks []tick) {
	const minute, hour, day = 60, 3600, 86400
	step := math.Ceil(length/6/(100*day)) * 100 * day
	for _, round := range []float64{30 * day, 14 * day, 7 * day, 2 * day, day, 12 * hour, 3 * hour, hour, 30 * minute, 10 * minute, 2 * minute, 30, 5, 1} {
		if length/round <= 7 {
			step = round
		}
	}
	for at := step; at < 0.96*length; at += step {
		ticks = append(ticks, tick{percent(at, length), span(at)})
	}
	return ticks
}
