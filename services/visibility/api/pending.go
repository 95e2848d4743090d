package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// ListPendingWorkloads implements the API.
func (s *Service) ListPendingWorkloads(ctx context.Context, r *visibilityv1.ListPendingWorkloadsRequest) (*visibilityv1.ListPendingWorkloadsResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListPendingWorkloadsResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		if r.Offset > 0 && p.after != nil {
			return nil, invalid(`parameters "offset" and "pageToken" exclude each other`)
		}
		wanted, err := v.selectWorkloads(r)
		if err != nil {
			return nil, err
		}
		waiting := wanted.waiting()
		list := &visibilityv1.ListPendingWorkloadsResponse{Log: v.position, Total: int32(waiting.total)}
		if r.Offset >= list.Total {
			return list, nil
		}
		at, skip := newBookmark(p.after), r.Offset
		for w := range waiting.after(newBookmark(p.after)) {
			if len(list.Items) == p.limit {
				list.NextPageToken = p.encode(at.token())
				break
			}
			if at.pass(w); skip > 0 {
				skip--
			} else {
				list.Items = append(list.Items, v.describePlaced(w))
			}
		}
		return list, nil
	})
}

// placed is a waiting workload and, if it is in a line, how many are ahead of it.
type placed struct {
	*state.Workload
	inClusterQueue, inLocalQueue int32
}

func inLine(w *state.Workload) bool { return w.Waiting() && hasLine(w.Queue()) }

func hasLine(lq *state.LocalQueue) bool { return lq.Spec != nil && !lq.Stopped() }

// line walks a ClusterQueue's line. A position depends on the entry penalties of all
// who are ahead, so there is no way to one but through them.
func (v *view) line(cq *state.ClusterQueue) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		var position int32
		within := map[*state.LocalQueue]int32{}
		for w := range v.budget.Line(v.state, cq) {
			if !yield(placed{w, position, within[w.Queue()]}) {
				return
			}
			position++
			within[w.Queue()]++
		}
	}
}

// place finds w in its line, if it has one, and shows passed each of those ahead.
func (v *view) place(w *state.Workload, passed func(placed)) placed {
	if inLine(w) {
		for at := range v.line(w.Queue().ClusterQueue) {
			if at.Workload == w {
				return at
			}
			passed(at)
		}
	}
	return placed{Workload: w}
}

func (v *view) describePlaced(w placed) *visibilityv1.Workload {
	out := v.describeWorkload(w.Workload)
	if inLine(w.Workload) {
		out.PositionInClusterQueue, out.PositionInLocalQueue = &w.inClusterQueue, &w.inLocalQueue
	}
	return out
}

// waiting is the workloads of a selection that wait.
type waiting struct {
	selection
	lines map[*state.ClusterQueue]int // how many of them each line has
	aside []*state.Workload           // those in no line, by arrival
	total int
}

func (s selection) waiting() *waiting {
	all := &waiting{selection: s, lines: map[*state.ClusterQueue]int{}}
	for lq := range s.localQueues() {
		if !hasLine(lq) {
			all.aside = slices.AppendSeq(all.aside, filter(s.budget.Scan(lq.Waiting()), s.hasWorkload))
			continue
		}
		n := lq.Pending()
		if s.kind+s.resource != "" {
			n = len(slices.Collect(filter(s.budget.Scan(lq.Waiting()), s.hasWorkload)))
		}
		if all.total += n; n > 0 {
			all.lines[lq.ClusterQueue] += n
		}
	}
	for w := range s.budget.Scan(s.state.Held()) {
		if s.hasName(w.Object.Namespace, w.Fact.Demand.GetQueue()) && s.hasWorkload(w) && matches(s.clusterQueue, s.clusterQueueOf(w)) {
			all.aside = append(all.aside, w)
		}
	}
	slices.SortFunc(all.aside, func(a, b *state.Workload) int { return cmp.Compare(a.Rank().Arrival, b.Rank().Arrival) })
	all.total += len(all.aside)
	return all
}

// after yields, in the order of the list, those that a bookmark has not passed.
func (all *waiting) after(b *bookmark) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		for _, cq := range slices.SortedFunc(maps.Keys(all.lines), func(x, y *state.ClusterQueue) int { return strings.Compare(x.Name, y.Name) }) {
			if b.aside > 0 || cq.Name < b.clusterQueue {
				continue
			}
			left := all.lines[cq]
			for w := range filter(all.line(cq), func(w placed) bool { return all.hasQueue(w.Queue()) && all.hasWorkload(w.Workload) }) {
				if !b.passedInLine(w) && !yield(w) {
					return
				}
				if left--; left == 0 {
					break
				}
			}
		}
		for _, w := range all.aside {
			if w.Rank().Arrival > b.aside && !yield(placed{Workload: w}) {
				return
			}
		}
	}
}
