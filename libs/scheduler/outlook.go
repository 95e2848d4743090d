package scheduler

import (
	"container/heap"
	"math"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// forever is later than any time limit ends.
var forever = time.Unix(math.MaxInt32*4, 0)

// soonestPlace gives w the flavors in which time limits are sure to make room first, or
// else the first that could hold it. That time only comes nearer, so a reserve does not wander.
func (p *pass) soonestPlace(w *state.Workload) *nominee {
	cq := w.Queue().ClusterQueue
	entitlements := p.entitlements(cq)
	choice := slices.ContainsFunc(cq.Spec.ResourceGroups, func(g *logv1.ResourceGroup) bool { return len(g.Flavors) > 1 })
	var ends []end // found when first needed, since most that are too large never get that far
	a := p.placer(w, entitlements)
	a.judge = func(_ *state.Workload, key quota.Key, need int64) prospect {
		if need > entitlements.Available(cq.Node, key) {
			return prospect{}
		}
		if !choice {
			return prospect{grade: noVictims}
		}
		if ends == nil {
			ends = p.ends(forever)
		}
		// Of flavors that cannot be had yet, the assigner takes that of the lowest level.
		return prospect{noVictims, int(max(0, p.roomAt(slices.Clone(ends), cq, quota.Amounts{key: need}).Unix()))}
	}
	return a.assign()
}

// entitlements is the usage that a reserve in cq can never drain: what unreachable
// workloads hold, and what the rest of the tree holds within its own quota.
func (p *pass) entitlements(cq *state.ClusterQueue) *quota.Usage {
	usage := p.tree.NewUsage()
	for _, other := range p.tree.Queues {
		for w := range other.Unreachable() {
			usage.Add(other.Node, w.Reservation.Amounts())
		}
	}
	for node := cq.Node; node.Parent != nil; node = node.Parent {
		for _, sibling := range node.Parent.Children {
			for key := range cq.Nominal {
				if sibling != node {
					within := min(p.planned.Of(sibling, key), sibling.Quota(key))
					usage.Add(sibling, quota.Amounts{key: max(0, within-usage.Of(sibling, key))})
				}
			}
		}
	}
	return usage
}

// earliestStart takes a holder with no time limit to end now, since it may, and one that
// n may preempt to end with its minimum runtime.
func (p *pass) earliestStart(n *nominee) time.Time {
	shields := map[*state.Workload]time.Time{}
	p.unshielded = true
	for _, pool := range p.newSearch(n.Workload, n.amounts).pools() {
		for _, h := range pool.candidates {
			shields[h.Workload] = h.shield
		}
	}
	p.unshielded = false
	ends := p.ends(time.Time{})
	for i, e := range ends {
		if shield, open := shields[e.workload]; open && shield.Before(e.at) {
			ends[i].at = shield
		}
	}
	return p.roomAt(ends, n.queue, n.amounts)
}

// end is when a holder gives its quota back. It is lighter than a holder, since a reserve needs all in every pass.
type end struct {
	at       time.Time
	workload *state.Workload
	// entrant is set if this pass admitted it.
	entrant *nominee
}

func (e end) Before(other end) bool { return e.at.Before(other.at) }

// ends returns, in no order, when the time limit of each of the tree's holders runs out, or
// otherwise if it has none that is enforced.
func (p *pass) ends(otherwise time.Time) (ends []end) {
	endsBy := func(w *state.Workload, since time.Time) time.Time {
		switch at := w.EndsBy(); {
		case !stoppable(w), w.TimeLimit() == 0:
			return otherwise
		case at.IsZero():
			return since.Add(w.TimeLimit() - w.Ran)
		default:
			return at
		}
	}
	for _, cq := range p.tree.Queues {
		ends = slices.Grow(ends, cq.Reserving())
		for w := range cq.Holders() {
			if !w.Leaving() {
				ends = append(ends, end{endsBy(w, w.Reservation.Since), w, nil})
			}
		}
	}
	for _, n := range p.entrants {
		ends = append(ends, end{endsBy(n.Workload, p.now), n.Workload, n})
	}
	return ends
}

// roomAt is when enough will have ended for the amounts to fit, or zero if they do now. It uses up ends.
func (p *pass) roomAt(ends minHeap[end], cq *state.ClusterQueue, amounts quota.Amounts) (at time.Time) {
	heap.Init(&ends)
	for usage := p.planned.Clone(); len(ends) > 0 && !usage.Fits(cq.Node, amounts); ends.settleTop(false) {
		first := ends[0]
		if at = first.at; first.entrant != nil {
			usage.Remove(first.entrant.queue.Node, first.entrant.amounts)
		} else {
			usage.Remove(first.workload.Reservation.ClusterQueue.Node, first.workload.Reservation.Amounts())
		}
	}
	return at
}
