package scheduler

import (
	"math"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// forever is later than any time limit ends.
var forever = time.Unix(math.MaxInt32*4, 0)

// soonestPlace gives w the flavors in which time limits are sure to make room first, or
// else the first that could hold it. That time only comes nearer, so a reserve does not wander.
func (p *pass) soonestPlace(w *state.Workload) *nominee {
	cq := w.Queue().ClusterQueue
	entitlements := p.entitlements(cq)
	var ends []end // found when first needed, since most that are too large never get that far
	a := p.placer(w, entitlements)
	a.judge = func(_ *state.Workload, key quota.Key, need int64) prospect {
		if need > entitlements.Available(cq.Node, key) {
			return prospect{}
		}
		if ends == nil {
			ends = p.ends(func(h *holder) time.Time { return h.endsBy(forever) })
		}
		// Of flavors that cannot be had yet, the assigner takes that of the lowest level.
		return prospect{noVictims, int(max(0, p.roomAt(ends, cq, quota.Amounts{key: need}).Unix()))}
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
	open := map[*holder]bool{}
	p.unshielded = true
	for _, pool := range p.newSearch(n.Workload, n.amounts).pools() {
		for _, h := range pool.candidates {
			open[h] = true
		}
	}
	p.unshielded = false
	return p.roomAt(p.ends(func(h *holder) time.Time {
		at := h.endsBy(time.Time{})
		if open[h] && h.shield.Before(at) {
			return h.shield
		}
		return at
	}), n.queue, n.amounts)
}

// endsBy is when its time limit runs out, or otherwise if it has none that is enforced.
func (h *holder) endsBy(otherwise time.Time) time.Time {
	switch at := h.EndsBy(); {
	case !h.stoppable(), h.TimeLimit() == 0:
		return otherwise
	case at.IsZero():
		return h.since.Add(h.TimeLimit() - h.Ran)
	default:
		return at
	}
}

type end struct {
	*holder
	at time.Time
}

// ends returns the tree's holders, the first to end first.
func (p *pass) ends(when func(*holder) time.Time) (ends []end) {
	for _, cq := range p.tree.Queues {
		for _, h := range p.holdersOf(cq) {
			ends = append(ends, end{h, when(h)})
		}
	}
	slices.SortFunc(ends, func(a, b end) int { return a.at.Compare(b.at) })
	return ends
}

// roomAt is when enough will have ended for the amounts to fit, or zero if they do now.
func (p *pass) roomAt(ends []end, cq *state.ClusterQueue, amounts quota.Amounts) (at time.Time) {
	for usage := p.planned.Clone(); len(ends) > 0 && !usage.Fits(cq.Node, amounts); ends = ends[1:] {
		usage.Remove(ends[0].queue.Node, ends[0].amounts)
		at = ends[0].at
	}
	return at
}
