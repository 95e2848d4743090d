package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const day = 24 * time.Hour

// timeRange is a choice of the range picker, and how its axis is marked.
type timeRange struct {
	name         string
	length, tick time.Duration
	layout       string
}

var (
	ranges = []timeRange{
		{"15m", 15 * time.Minute, 2 * time.Minute, "15:04"},
		{"1h", time.Hour, 10 * time.Minute, "15:04"},
		{"6h", 6 * time.Hour, time.Hour, "15:04"},
		{"24h", day, 3 * time.Hour, "15:04"},
		{"7d", 7 * day, day, "2 Jan"},
		{"30d", 30 * day, 4 * day, "2 Jan"},
	}
	rangeNames = each(ranges, func(r timeRange) string { return r.name })
)

// fitted is the shortest range that still shows all that is known of r, so that a young
// history is not a sliver beside the gap before it.
func (r timeRange) fitted(gaps []*visibilityv1.Gap, now time.Time) timeRange {
	if len(gaps) == 0 || gaps[0].Start.AsTime().After(now.Add(-r.length)) {
		return r
	}
	known := now.Sub(gaps[0].End.AsTime())
	for _, shorter := range append([]timeRange{{"2m", 2 * time.Minute, 30 * time.Second, time.TimeOnly}, {"5m", 5 * time.Minute, time.Minute, "15:04"}}, ranges...) {
		if known <= shorter.length && shorter.length < r.length {
			return shorter
		}
	}
	return r
}

// chartPickers is the links above a chart, and the panel that they lead to.
type chartPickers struct {
	Resources, Ranges []choice
	Panel             string
}

// chartPickers takes the queue as parameters of the panel.
func (q query) chartPickers(resources []string, queue ...string) (chartPickers, error) {
	span, err := q.chartRange()
	if err != nil {
		return chartPickers{}, err
	}
	resources = slices.Compact(slices.Sorted(slices.Values(resources)))
	// Devices are what people queue for, where there are any.
	usual := "cpu"
	if i := slices.IndexFunc(resources, func(name string) bool { return strings.Contains(name, "/") }); i >= 0 {
		usual = resources[i]
	} else if len(resources) > 0 {
		usual = resources[0]
	}
	resource := cmp.Or(q.Get("chart"), usual)
	return chartPickers{
		Resources: q.choices("chart", resource, resources),
		Ranges:    q.choices("range", span.name, rangeNames),
		Panel:     link("/panels/usage", append(queue, "chart", resource, "range", span.name)...),
	}, nil
}

func (q query) chartRange() (timeRange, error) {
	name := cmp.Or(q.Get("range"), "1h")
	if i := slices.Index(rangeNames, name); i >= 0 {
		return ranges[i], nil
	}
	return timeRange{}, status.Errorf(codes.InvalidArgument, `parameter "range" must be one of %s, and is %.50q`, strings.Join(rangeNames, ", "), name)
}

func readUsage(v *visit) (any, error) {
	span, err := v.query.chartRange()
	if err != nil {
		return nil, err
	}
	r := &visibilityv1.GetUsageHistoryRequest{ClusterQueue: v.query.Get("clusterQueue"), Namespace: v.query.Get("namespace"), LocalQueue: v.query.Get("localQueue")}
	colors, now, err := v.colorsFor(r)
	if err != nil {
		return nil, err
	}
	r.Start, r.End = timestamppb.New(now.Add(-span.length)), timestamppb.New(now)
	history, err := v.api.GetUsageHistory(v.Context(), r)
	if shorter := span.fitted(history.GetGaps(), now); shorter != span {
		span, r.Start = shorter, timestamppb.New(now.Add(-shorter.length))
		history, err = v.api.GetUsageHistory(v.Context(), r)
	}
	if err != nil {
		return nil, err
	}
	if len(history.Points) == 0 {
		return nil, nil
	}
	return newChart(history, queueName{r.Namespace, r.LocalQueue}, v.query.Get("chart"), span, now, colors), nil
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
