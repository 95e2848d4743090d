package dashboard

import (
	"slices"
	"time"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// chart is a queue's usage of one resource over time. Each readout has a text for every
// point, of which the script shows the one under the cursor.
type chart struct {
	Resource       string
	Step           time.Duration
	Times, Amounts []tick
	Gaps           []span
	// Layers is stacked areas, the highest first, so that each covers the foot of the one before.
	Layers []layer
	// Cursor is each point's place on the axis.
	Cursor, When readout
	// Total is the queue itself, and Tenants its LocalQueues, which are drawn to one scale.
	Total   card
	Tenants []card
	Line    lineCard
	// Behind is how far history lags, if that is enough to see.
	Behind time.Duration
}

type layer struct{ Color, Area string }

// card is an entry of the legend, with a small chart of its own.
type card struct {
	queueName
	Color, Area, Share string
	Used, Fair         readout
}

// lineCard is how many waited, and for how long.
type lineCard struct {
	Area          string
	Waiting, Wait readout
}

// curves is one queue's usage and fair share of a resource.
type curves struct {
	queueName
	used, fair []float64
}

func newCurves(name queueName, points []*visibilityv1.Point, resource string) curves {
	return curves{
		name,
		each(points, func(p *visibilityv1.Point) float64 { return p.Usage[resource] }),
		each(points, func(p *visibilityv1.Point) float64 { return p.FairShare[resource] }),
	}
}

// newChart takes an empty name for a ClusterQueue. There must be points.
func newChart(history *visibilityv1.GetUsageHistoryResponse, name queueName, resource string, r timeRange, now time.Time, colors palette) *chart {
	times := each(history.Points, func(p *visibilityv1.Point) time.Time { return p.Time.AsTime() })
	axis := timeAxis{start: now.Add(-r.length), end: now, step: history.Step.AsDuration(), times: times}
	amount := func(n float64) string { return formatAmount(resource, n) }
	newCard := func(of curves, top float64) card {
		c := card{of.queueName, "", axis.area(of.used, top), axis.line(of.fair, top), each(of.used, amount), each(of.fair, amount)}
		if of.Name != "" {
			c.Color = colors.color(of.Namespace, of.Name)
		}
		return c
	}

	total := newCurves(name, history.Points, resource)
	top, amounts := amountTicks(resource, highest(total.used, total.fair))
	c := &chart{
		Resource: resource, Step: axis.step, Times: axis.ticks(r.tick, r.layout), Amounts: amounts,
		Gaps:   each(history.Gaps, func(g *visibilityv1.Gap) span { return axis.span(g.Start.AsTime(), g.End.AsTime()) }),
		Cursor: axis.cursor(), When: each(times, func(t time.Time) string { return t.Format("2 Jan, 15:04:05 UTC") }),
		Total: newCard(total, top), Line: newLineCard(axis, history.Points),
	}
	if behind := now.Sub(history.Log.GetTime().AsTime()); behind > staleAfter {
		c.Behind = behind
	}

	var tenants []curves
	var tenantsTop float64
	for _, series := range history.LocalQueues {
		t := newCurves(queueName{series.Namespace, series.Name}, series.Points, resource)
		tenants, tenantsTop = append(tenants, t), max(tenantsTop, highest(t.used, t.fair))
	}
	stacked := make([]float64, len(times))
	for i, t := range tenants {
		for at, used := range t.used {
			stacked[at] += used
		}
		c.Tenants = append(c.Tenants, newCard(t, tenantsTop))
		c.Layers = append(c.Layers, layer{c.Tenants[i].Color, axis.area(stacked, top)})
	}
	slices.Reverse(c.Layers)
	if len(tenants) == 0 {
		c.Layers = []layer{{c.Total.Color, c.Total.Area}}
	}
	return c
}

func newLineCard(axis timeAxis, points []*visibilityv1.Point) lineCard {
	waiting := each(points, (*visibilityv1.Point).GetPendingWorkloads)
	return lineCard{
		Area:    axis.area(waiting, highest(waiting)),
		Waiting: each(waiting, func(n float64) string { return formatAmount("", n) }),
		Wait: each(points, func(p *visibilityv1.Point) string {
			if p.Admissions == 0 {
				return "none admitted"
			}
			return formatAmount("", float64(p.Admissions)) + " admitted after " + formatDuration(time.Duration(p.MeanWaitSeconds*float64(time.Second)))
		}),
	}
}

func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
