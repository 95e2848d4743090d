package visibility

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// colors is how many team colors style.css defines.
const colors = 8

// board lays out one ClusterQueue and a part of its line. Templates call its
// methods, so their work is done outside the read lock.
type board struct {
	*visibilityv1.ClusterQueue
	Log  *visibilityv1.LogPosition
	Line *visibilityv1.ListPendingWorkloadsResponse
	// Preview cuts the lists short, and links to the queue's own page.
	Preview bool
	// Only, if set, is the one LocalQueue whose part of each bar is colored.
	Only *queueName
}

// bar is one quota's usage. Its lengths are percentages.
type bar struct {
	*visibilityv1.Quota
	Length   float64
	Over     bool
	Segments []segment
}

// segment is one LocalQueue's part of a bar.
type segment struct {
	queueName
	Usage         string
	Color         int
	Start, Length float64
}

// Flavors returns a bar for each quota, grouped by flavor.
func (b board) Flavors() [][]bar {
	var flavors [][]bar
	for _, q := range b.Quotas {
		i := slices.IndexFunc(flavors, func(bars []bar) bool { return bars[0].Flavor == q.Flavor })
		if i < 0 {
			i, flavors = len(flavors), append(flavors, nil)
		}
		flavors[i] = append(flavors[i], b.bar(q))
	}
	return flavors
}

// bar divides a quota's usage among those who hold it.
func (b board) bar(q *visibilityv1.Quota) bar {
	nominal, used := number(q.Nominal), number(q.Usage)
	whole := max(nominal, used)
	out := bar{Quota: q, Length: percent(used, whole), Over: used > nominal}
	var start float64
	for i, lq := range b.LocalQueues {
		for _, u := range lq.Usage {
			if u.Flavor != q.Flavor || u.Resource != q.Resource {
				continue
			}
			// A re-created LocalQueue may also hold quota in the ClusterQueue that it left.
			length := min(percent(number(u.Usage), whole), max(0, out.Length-start))
			if name := (queueName{lq.Namespace, lq.Name}); b.Only == nil || *b.Only == name {
				out.Segments = append(out.Segments, segment{name, u.Usage, i % colors, start, length})
				start += length
			}
		}
	}
	return out
}

type team struct {
	*visibilityv1.LocalQueue
	Color int
	// Length is its score as a percentage of the highest that is finite.
	Length float64
}

// Teams returns the LocalQueues, lowest score first.
func (b board) Teams() []team {
	var highest float64
	for _, lq := range b.LocalQueues {
		if score := lq.FairShare.GetScore(); !math.IsInf(score, 1) {
			highest = max(highest, score)
		}
	}
	teams := make([]team, len(b.LocalQueues))
	for i, lq := range b.LocalQueues {
		teams[i] = team{lq, i % colors, percent(lq.FairShare.GetScore(), highest)}
	}
	if b.Preview && len(teams) > previewLimit {
		// Idle queues have the lowest scores, and would crowd out those that matter.
		busy := func(t team) int32 { return t.PendingWorkloads + t.ReservingWorkloads }
		slices.SortStableFunc(teams, func(x, y team) int { return cmp.Compare(busy(y), busy(x)) })
		teams = teams[:previewLimit]
	}
	slices.SortStableFunc(teams, func(x, y team) int { return cmp.Compare(x.FairShare.GetScore(), y.FairShare.GetScore()) })
	return teams
}

type row struct {
	*visibilityv1.PendingWorkload
	Place int32 // in the ClusterQueue, from 1, as people count
	Color int
	Age   string
	Why   string
	Ditto bool // the row above has the same Why
}

// Rows returns the line's workloads, each in the color of its LocalQueue.
func (b board) Rows() []row {
	color := map[queueName]int{}
	for i, lq := range b.GetLocalQueues() {
		color[queueName{lq.Namespace, lq.Name}] = i % colors
	}
	var rows []row
	for i, w := range b.Line.Items {
		rows = append(rows, row{
			PendingWorkload: w,
			Place:           w.PositionInClusterQueue + 1,
			Color:           color[queueName{w.Namespace, w.LocalQueue}],
			Age:             formatDuration(b.Log.Time.AsTime().Sub(w.CreationTime.AsTime())),
			// A Job has only that pod set, so these words would open nearly every row.
			Why:   strings.TrimPrefix(w.Message, "couldn't assign flavors to pod set main: "),
			Ditto: i > 0 && w.Message == b.Line.Items[i-1].Message,
		})
	}
	return rows
}

// pager places a page in its list. First and Last count from 1.
type pager struct {
	First, Last, Total   int64
	Limit                int64
	Previous, Next       int64 // offsets
	HasPrevious, HasNext bool
}

func newPager(offset, limit, total int32) pager {
	p := pager{First: int64(offset) + 1, Total: int64(total), Limit: int64(limit), Next: int64(offset) + int64(limit)}
	p.Last = min(p.Next, p.Total)
	// A line can shrink while a late page is open, so going back must reach its end.
	p.Previous = max(0, int64(min(offset, total)-limit))
	p.HasPrevious, p.HasNext = offset > 0, p.Next < p.Total
	return p
}

func number(quantity string) float64 {
	q := resource.MustParse(quantity) // quota.Format wrote it
	return q.AsApproximateFloat64()
}

func percent(part, whole float64) float64 {
	if part == 0 {
		return 0
	}
	return min(100, 100*part/whole)
}
