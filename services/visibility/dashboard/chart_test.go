package dashboard

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

func TestAYoungHistoryGetsAShorterRange(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ago := func(minutes int) *timestamppb.Timestamp {
		return timestamppb.New(now.Add(-time.Duration(minutes) * time.Minute))
	}
	for _, c := range []struct {
		from, to int
		want     string
	}{{60, 1, "2m"}, {61, 10, "15m"}, {60, 20, "1h"}, {30, 1, "1h"}} {
		if got := ranges[1].fitted([]*visibilityv1.Gap{{Start: ago(c.from), End: ago(c.to)}}, now); got.name != c.want {
			t.Errorf("an hour with a gap from %d to %d minutes ago is shown as %s, want %s", c.from, c.to, got.name, c.want)
		}
	}
}

func TestChartStacksTenantsAndMarksGaps(t *testing.T) {
	const gib, hostile = 1 << 30, `"><img src=x>`
	start := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	minute := func(n int) *timestamppb.Timestamp { return timestamppb.New(start.Add(time.Duration(n) * time.Minute)) }
	points := func(share float64, usage ...float64) (points []*visibilityv1.Point) {
		for i, used := range usage {
			points = append(points, &visibilityv1.Point{
				Time: minute(15 * i), Usage: map[string]float64{"memory": used * gib}, FairShare: map[string]float64{"memory": share * gib},
			})
		}
		return points
	}
	c := newChart(&visibilityv1.GetUsageHistoryResponse{
		Log: &visibilityv1.LogPosition{Time: minute(45)}, Step: durationpb.New(15 * time.Minute), Points: points(50, 100, 0, 54),
		LocalQueues: []*visibilityv1.Series{{Namespace: "x", Name: hostile, Points: points(25, 54, 0, 27)}, {Points: points(25, 46, 0, 27)}},
		Gaps:        []*visibilityv1.Gap{{Start: minute(15), End: minute(30)}},
	}, queueName{}, "memory", ranges[1], minute(60).AsTime(), palette{})

	var drawn strings.Builder
	if err := parts().ExecuteTemplate(&drawn, "usage", c); err != nil {
		t.Fatal(err)
	}
	// The axis ends at 108Gi, and the last quarter of the hour is not written yet.
	for _, want := range []string{
		`<path class="area " d="M0.00 7.4H25.00V100.0H50.00V50.0H75.00V110H0.00Z"/><path class="area color0" d="M0.00 50.0H25.00V100.0H50.00V75.0H75.00V110H0.00Z"/>`,
		`<path class="share" d="M0.00 53.7H75.00"/>`, `class="gap" x="25.00%" width="25.00%"`, `y="7.41%">100Gi<`, `x="50.00%" y="100%" dy="18">12:30<`,
		`data-values="54Gi|0|27Gi">27Gi<`, "other tenants", "History is 15m behind", "&#34;&gt;&lt;img",
	} {
		if !strings.Contains(drawn.String(), want) {
			t.Errorf("%s is missing from:\n%s", want, drawn.String())
		}
	}
}
