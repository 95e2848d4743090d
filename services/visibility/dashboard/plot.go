package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Paths are drawn in a box of 100 by 100 that is stretched to fit, and labels are placed in
// percent, so that one chart serves every width.

// readout is a text for each of a chart's points.
type readout []string

// All is how the script gets them.
func (r readout) All() string { return strings.Join(r, "|") }

// Last is shown while there is no cursor.
func (r readout) Last() string { return r[len(r)-1] }

type tick struct {
	At    float64
	Label string
}

type span struct{ Start, Length float64 }

// timeAxis places points, each of which lasts one step.
type timeAxis struct {
	start, end time.Time
	step       time.Duration
	times      []time.Time
}

func (a timeAxis) at(t time.Time) float64 {
	return percent(t.Sub(a.start).Seconds(), a.end.Sub(a.start).Seconds())
}

func (a timeAxis) span(from, to time.Time) span { return span{a.at(from), a.at(to) - a.at(from)} }

func (a timeAxis) cursor() readout {
	return each(a.times, func(t time.Time) string { return formatPercent((a.at(t) + a.at(t.Add(a.step))) / 2) })
}

// ticks leaves out those whose labels would hang over an edge.
func (a timeAxis) ticks(every time.Duration, layout string) (ticks []tick) {
	for t := a.start.Truncate(every); t.Before(a.end); t = t.Add(every) {
		if at := a.at(t); at > 2 && at < 96 {
			ticks = append(ticks, tick{at, t.Format(layout)})
		}
	}
	return ticks
}

// line is a staircase, since each value is a mean over its step.
func (a timeAxis) line(values []float64, top float64) string {
	var path strings.Builder
	for i, value := range values {
		x, y := a.at(a.times[i]), 100-percent(value, top)
		if i == 0 {
			fmt.Fprintf(&path, "M%.2f %.1f", x, y)
		} else if value != values[i-1] {
			fmt.Fprintf(&path, "H%.2fV%.1f", x, y)
		}
	}
	fmt.Fprintf(&path, "H%.2f", a.at(a.times[len(a.times)-1].Add(a.step)))
	return path.String()
}

// area closes a line below the box, where its outline does not show.
func (a timeAxis) area(values []float64, top float64) string {
	return fmt.Sprintf("%sV110H%.2fZ", a.line(values, top), a.at(a.times[0]))
}

func highest(series ...[]float64) float64 { return slices.Max(slices.Concat(series...)) }

// amountTicks returns an axis of a few round steps that reaches above most.
func amountTicks(resource string, most float64) (top float64, ticks []tick) {
	if most <= 0 {
		return 1, []tick{{100, "0"}}
	}
	unit, _ := unitOf(resource, most)
	rough := most / unit / 5
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	factors := []float64{1, 2, 5, 10, 20}
	step *= unit * factors[slices.IndexFunc(factors, func(factor float64) bool { return step*factor >= rough })]
	top = most * 1.08
	for i := 0.0; i*step <= top; i++ {
		ticks = append(ticks, tick{100 - percent(i*step, top), formatAmount(resource, i*step)})
	}
	return top, ticks
}
