package dashboard

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const day = 24 * time.Hour

// timeRange is a choice of the range picker, and how its axis is marked.
type timeRange struct {
	length, tick time.Duration
	layout       string
}

var ranges = map[string]timeRange{
	"15m": {15 * time.Minute, 2 * time.Minute, "15:04"},
	"1h":  {time.Hour, 10 * time.Minute, "15:04"},
	"6h":  {6 * time.Hour, time.Hour, "15:04"},
	"24h": {day, 3 * time.Hour, "15:04"},
	"7d":  {7 * day, day, "2 Jan"},
	"30d": {30 * day, 4 * day, "2 Jan"},
}

// chart is a queue's usage of one resource over time. Each readout has a text for every
// point, of which the script shows the one under the cursor.
type chart struct {
	Resource       string
	Step           time.Duration
	Times, Amounts []tick
	Gaps           []span
	// Layers is stacked areas, the highest first, so that each covers the foot of the one before.
	Layers []layer
	// Share is the line that usage is measured against.
	Share string
	// Cursor is each point's place on the axis.
	Cursor, When readout
	// Total is the queue itself, and Tenants its LocalQueues.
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

func readUsage(v *visit) (any, error) {
	name, err := v.query.chartRange()
	if err != nil {
		return nil, err
	}
	r := &visibilityv1.GetUsageHistoryRequest{ClusterQueue: v.query.Get("clusterQueue"), Namespace: v.query.Get("namespace"), LocalQueue: v.query.Get("localQueue")}
	colors, now, err := v.colorsFor(r)
	if err != nil {
		return nil, err
	}
	r.Start, r.End = timestamppb.New(now.Add(-ranges[name].length)), timestamppb.New(now)
	history, err := v.api.GetUsageHistory(v.Context(), r)
	if err != nil {
		return nil, err
	}
	if len(history.Points) == 0 {
		return nil, nil
	}
	return newChart(history, queueName{r.Namespace, r.LocalQueue}, v.query.Get("chart"), ranges[name], now, colors), nil
}

// colorsFor returns the colors that the queue's page has, and the log's time.
func (v *visit) colorsFor(r *visibilityv1.GetUsageHistoryRequest) (palette, time.Time, error) {
	if r.ClusterQueue != "" {
		answer, err := v.api.GetClusterQueue(v.Context(), &visibilityv1.GetClusterQueueRequest{Name: r.ClusterQueue})
		return newPalette(answer.GetClusterQueue().GetLocalQueues()...), answer.GetLog().GetTime().AsTime(), err
	}
	answer, err := v.api.GetLocalQueue(v.Context(), &visibilityv1.GetLocalQueueRequest{Namespace: r.Namespace, Name: r.LocalQueue})
	if err != nil {
		return nil, time.Time{}, err
	}
	parent, err := v.clusterQueueIfSeen(answer.LocalQueue.ClusterQueue)
	return newPalette(parent.GetLocalQueues()...), answer.Log.Time.AsTime(), err
}

// newChart takes an empty name for a ClusterQueue.
func newChart(history *visibilityv1.GetUsageHistoryResponse, name queueName, resource string, r timeRange, now time.Time, colors palette) *chart {
	points := history.Points
	axis := timeAxis{start: now.Add(-r.length), end: now, step: history.Step.AsDuration(), times: each(points, func(p *visibilityv1.Point) time.Time { return p.Time.AsTime() })}
	usage := func(p *visibilityv1.Point) float64 { return p.Usage[resource] }
	share := func(p *visibilityv1.Point) float64 { return p.FairShare[resource] }
	amount := func(n float64) string { return formatAmount(resource, n) }
	newCard := func(name queueName, points []*visibilityv1.Point) card {
		used, fair := each(points, usage), each(points, share)
		top := highest(used, fair)
		c := card{name, "", axis.area(used, top), axis.line(fair, top), each(used, amount), each(fair, amount)}
		if name.Name != "" {
			c.Color = colors.color(name.Namespace, name.Name)
		}
		return c
	}

	c := &chart{Resource: resource, Step: axis.step, Times: axis.ticks(r.tick, r.layout), Total: newCard(name, points), Line: newLineCard(axis, points)}
	c.Cursor, c.When = axis.cursor(), each(axis.times, func(t time.Time) string { return t.Format("2 Jan, 15:04:05 UTC") })
	var top float64
	top, c.Amounts = amountTicks(resource, highest(each(points, usage), each(points, share)))
	c.Share = axis.line(each(points, share), top)
	stacked := make([]float64, len(points))
	for _, series := range history.LocalQueues {
		tenant := newCard(queueName{series.Namespace, series.Name}, series.Points)
		for i, p := range series.Points {
			stacked[i] += usage(p)
		}
		c.Tenants, c.Layers = append(c.Tenants, tenant), append([]layer{{tenant.Color, axis.area(stacked, top)}}, c.Layers...)
	}
	if len(c.Layers) == 0 {
		c.Layers = []layer{{c.Total.Color, axis.area(each(points, usage), top)}}
	}
	for _, gap := range history.Gaps {
		c.Gaps = append(c.Gaps, axis.span(gap.Start.AsTime(), gap.End.AsTime()))
	}
	if behind := now.Sub(history.Log.GetTime().AsTime()); behind > staleAfter {
		c.Behind = behind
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
