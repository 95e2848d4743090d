package scheduler

import (
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// reserve sets quota aside, as it is freed, for a head that has waited too long. A
// ClusterQueue has at most one. It is not logged: each pass finds it afresh.
type reserve struct {
	*nominee
	// start is the earliest that it could start if holders with a time limit use all of it.
	start time.Time
}

func (p *pass) overdue(w *state.Workload) bool {
	patience := time.Duration(w.Queue().ClusterQueue.Spec.ReserveAfterNanos)
	return patience > 0 && !time.Unix(w.QueuedUnix, 0).Add(patience).After(p.now)
}

// reserveFor makes a reserve for an overdue head, unless waiting would not get it its quota.
func (p *pass) reserveFor(n *nominee) {
	if !p.overdue(n.Workload) || slices.ContainsFunc(p.reserves, func(r *reserve) bool { return r.queue == n.queue }) {
		return
	}
	if !n.viable() {
		if n = p.place(n.Workload, p.entitlements(n.queue), nil); n.grade != fits {
			return
		}
	}
	p.reserves = append(p.reserves, &reserve{n, p.earliestStart(n)})
}

// lift ends a reserve whose workload has been served.
func (p *pass) lift(n *nominee) {
	p.reserves = slices.DeleteFunc(p.reserves, func(r *reserve) bool { return r.Workload == n.Workload })
}

// entitlements is the usage that a reserve in cq can never drain: what the rest of the
// tree holds within its own quota.
func (p *pass) entitlements(cq *state.ClusterQueue) *quota.Usage {
	usage := p.tree.NewUsage()
	for node := cq.Node; node.Parent != nil; node = node.Parent {
		for _, sibling := range node.Parent.Children {
			for key := range cq.Nominal {
				if sibling != node {
					usage.Add(sibling, quota.Amounts{key: min(p.planned.Of(sibling, key), sibling.Quota(key))})
				}
			}
		}
	}
	return usage
}

// earliestStart takes a holder with no time limit to end now, since it may.
func (p *pass) earliestStart(n *nominee) time.Time {
	type end struct {
		*holder
		at time.Time
	}
	var ends []end
	for _, cq := range p.tree.Queues {
		for _, h := range p.holdersOf(cq) {
			at := h.EndsBy()
			if at.IsZero() && h.TimeLimit() > 0 {
				at = h.since.Add(h.TimeLimit() - h.Ran)
			}
			if h.Gone {
				at = time.Time{} // nobody enforces its limit
			}
			ends = append(ends, end{h, at})
		}
	}
	slices.SortFunc(ends, func(a, b end) int { return a.at.Compare(b.at) })
	var start time.Time
	for usage := p.planned.Clone(); len(ends) > 0 && !usage.Fits(n.queue.Node, n.amounts); ends = ends[1:] {
		usage.Remove(ends[0].queue.Node, ends[0].amounts)
		start = ends[0].at
	}
	return start
}

// binds reports whether the reserve keeps w from needing that much of a key.
func (p *pass) binds(r *reserve, w *state.Workload, key quota.Key, need int64) bool {
	cq := w.Queue().ClusterQueue
	switch {
	case r.Workload == w, r.amounts[key] == 0:
		return false
	case w.TimeLimit() > 0 && p.now.Add(w.TimeLimit()).Before(r.start):
		return false
	case cq != r.queue && p.overdue(w) && w.WaitedLonger(r.Workload):
		return false // or two reserves could each keep the other waiting
	}
	source := p.planned.SourceOf(cq.Node, key, need)
	return source == nil || r.queue.Node.Within(source)
}

// room is how much of a key w can have now, and whether a reserve has first call on it.
func (p *pass) room(w *state.Workload, key quota.Key, need int64) (room int64, reserved bool) {
	node, planned := w.Queue().ClusterQueue.Node, p.planned
	for _, r := range p.reserves {
		if p.binds(r, w, key, need) {
			if !reserved {
				planned, reserved = planned.Clone(), true
			}
			planned.Add(r.queue.Node, quota.Amounts{key: r.amounts[key]})
		}
	}
	return min(p.held.Available(node, key), planned.Available(node, key)), reserved
}
