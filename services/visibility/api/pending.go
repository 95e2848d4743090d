package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/scheduler"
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
		at := newBookmark(p.after)
		for w := range waiting.from(at, int(r.Offset)) {
			if len(list.Items) == p.limit {
				list.NextPageToken = p.encode(at.token())
				break
			}
			at.pass(w)
			list.Items = append(list.Items, v.describePlaced(v.place(w)))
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

// line is a ClusterQueue's, with the walker that counts positions in it.
type line struct {
	*scheduler.Lineup
	all *scheduler.Walker
}

// line returns nil once the budget is spent.
func (v *view) line(cq *state.ClusterQueue) *line {
	if v.lines[cq] == nil {
		if lineup := v.budget.Lineup(v.state, cq); lineup != nil {
			v.lines[cq] = &line{lineup, lineup.Walk(nil)}
		}
	}
	return v.lines[cq]
}

// place finds w in its line, if it has one. A view must place a line's workloads in their order.
func (v *view) place(w *state.Workload) placed {
	if inLine(w) {
		if l := v.line(w.Queue().ClusterQueue); l != nil {
			l.all.SkipTo(w)
			return placed{w, int32(l.all.Passed()), int32(l.all.PassedOf(w.Queue()))}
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
		if s.picksWorkloads() {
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

// from yields, in the order of the list, those that a bookmark has not passed, less the first skip.
// It moves the bookmark past those that it skips.
func (all *waiting) from(b *bookmark, skip int) iter.Seq[*state.Workload] {
	return func(yield func(*state.Workload) bool) {
		start := b.clone()
		offer := func(w *state.Workload) bool {
			if skip == 0 {
				return yield(w)
			}
			b.pass(w)
			skip--
			return true
		}
		for _, cq := range slices.SortedFunc(maps.Keys(all.lines), func(x, y *state.ClusterQueue) int { return strings.Compare(x.Name, y.Name) }) {
			if start.aside > 0 || cq.Name < start.clusterQueue {
				continue
			}
			if skip >= all.lines[cq] {
				skip -= all.lines[cq]
				continue
			}
			l := all.line(cq)
			if l == nil {
				return
			}
			walker, resumed := l.all, cq.Name == start.clusterQueue && len(start.ranks) > 0
			if resumed || all.lines[cq] < cq.Pending() { // else one walker can both list and count
				walker = l.Walk(all.hasQueue)
			}
			if resumed {
				walker.Omit(start.lastOf)
			} else if !all.picksWorkloads() {
				walker.Skip(skip)
				skip = 0
				for last := range walker.Groups {
					b.pass(last)
				}
			}
			left := all.lines[cq] // at most
			for w := range filter(walker.Rest, all.hasWorkload) {
				if !start.passedInLine(w) && !offer(w) {
					return
				}
				if left--; left == 0 {
					break
				}
			}
		}
		for _, w := range all.aside {
			if w.Rank().Arrival > start.aside && !offer(w) {
				return
			}
		}
	}
}
