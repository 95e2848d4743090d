package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// reserve gathers quota, as it is freed, for a workload that others would keep passing:
// one that has waited too long, or that waits for its victims' minimum runtime. A
// ClusterQueue has at most one. It is not logged: each pass finds it afresh.
type reserve struct {
	*nominee
	// start is the earliest that it could start if holders with a time limit use all of it.
	start time.Time
	// reached says that its lane has got to it. It does not bind those ahead of it.
	reached bool
}

func (p *pass) overdue(w *state.Workload) bool {
	patience := time.Duration(w.Queue().ClusterQueue.Spec.ReserveAfterNanos)
	return patience > 0 && !w.WaitingSince().Add(patience).After(p.now)
}

// scout reserves for a queue's first overdue workload before any round is played, or
// other queues would take its quota while those ahead of it are served.
func (p *pass) scout(cq *state.ClusterQueue) {
	if cq.Spec.ReserveAfterNanos == 0 || cq.Spec.StrictFifo {
		return
	}
	for line := newLine(p.state, cq, p.now); !line.empty(); {
		tenant, _, w := line.head()
		switch {
		case !tenant.queue.Selected:
			return
		case p.claimOf(w) != nil:
			line.skip()
		case p.overdue(w) && p.reserveFor(p.nominate(w, nil), false):
			return
		default:
			line.skipShape()
		}
	}
}

// reserveFor makes a reserve for n if it has grounds, and waiting would get it its quota.
// A head takes the place of one that is further back in its line.
func (p *pass) reserveFor(n *nominee, isHead bool) (made bool) {
	ours := func(r *reserve) bool { return r.queue == n.queue }
	if slices.ContainsFunc(p.reserves, func(r *reserve) bool { return ours(r) && r.reached }) {
		return false
	}
	w, target := n.Workload, n
	if !n.viable() {
		target = p.whenUnshielded(w)
	}
	if (target == nil || target == n) && !p.overdue(w) {
		return false
	}
	if target == nil {
		if target = p.soonestPlace(w); target.grade == noFit {
			return false
		}
	}
	p.reserves = append(slices.DeleteFunc(p.reserves, ours), &reserve{target, p.earliestStart(target), isHead})
	return true
}

func (p *pass) reserveOf(w *state.Workload) *reserve {
	if i := slices.IndexFunc(p.reserves, func(r *reserve) bool { return r.Workload == w }); i >= 0 {
		return p.reserves[i]
	}
	return nil
}

// reach notes that a lane has got to w, and reports whether w has a reserve.
func (p *pass) reach(w *state.Workload) bool {
	r := p.reserveOf(w)
	if r != nil {
		r.reached = true
	}
	return r != nil
}

// lift ends a reserve whose workload has been served.
func (p *pass) lift(n *nominee) {
	p.reserves = slices.DeleteFunc(p.reserves, func(r *reserve) bool { return r.Workload == n.Workload })
}

// binds reports whether the reserve keeps w from needing that much of a key.
func (p *pass) binds(r *reserve, w *state.Workload, key quota.Key, need int64) bool {
	cq := w.Queue().ClusterQueue
	switch {
	case r.Workload == w, r.amounts[key] == 0, w.TimeLimit() > 0 && p.now.Add(w.TimeLimit()).Before(r.start):
		return false
	case cq == r.queue:
		return r.reached
	case p.overdue(w) && p.senior(w, r.Workload):
		return false // or two reserves could each keep the other waiting
	}
	return !p.entitled(cq, r.queue, key, need) && (p.entitled(r.queue, cq, key, r.amounts[key]) || !p.isFairer(cq, r.queue, need >= r.amounts[key]))
}

// senior is a total order of overdue workloads in different queues.
func (p *pass) senior(w, other *state.Workload) bool {
	if !p.tree.UsageBased {
		return w.WaitedLonger(other)
	}
	a, b := w.Queue().ClusterQueue.Node, other.Queue().ClusterQueue.Node
	a, b = a.Branch(b), b.Branch(a)
	return cmp.Or(cmp.Compare(p.score(a), p.score(b)), cmp.Compare(a.Height, b.Height), cmp.Compare(a.Name, b.Name)) < 0
}

// entitled reports whether a need is within the quota of cq's side of the tree, which other is not on.
func (p *pass) entitled(cq, other *state.ClusterQueue, key quota.Key, need int64) bool {
	source := p.planned.SourceOf(cq.Node, key, need)
	return source != nil && !other.Node.Within(source)
}

// isFairer reports whether the tree's order of fairness puts one queue's side before the
// other's. Otherwise a queue whose backlog is all overdue would take the whole tree. A
// present share counts only for a job that is no smaller, since a reserve lowers it at once.
func (p *pass) isFairer(cq, other *state.ClusterQueue, noSmaller bool) bool {
	ours, theirs := cq.Node.Branch(other.Node), other.Node.Branch(cq.Node)
	if p.tree.UsageBased {
		return p.score(ours) < p.score(theirs)
	}
	return p.byShare() && noSmaller && p.planned.Share(ours).Compare(p.planned.Share(theirs)) < 0
}

// behindReserve reports whether its own queue's reserve binds w. It may not get past that by preempting.
func (p *pass) behindReserve(w *state.Workload, key quota.Key, need int64) bool {
	return slices.ContainsFunc(p.reserves, func(r *reserve) bool { return r.queue == w.Queue().ClusterQueue && p.binds(r, w, key, need) })
}

// withheld is how much of what w could have of a key is gathered in reserves that bind it.
func (p *pass) withheld(w *state.Workload, key quota.Key, need int64) int64 {
	node, booked := w.Queue().ClusterQueue.Node, p.planned
	for _, r := range p.reserves {
		if p.binds(r, w, key, need) {
			if booked == p.planned {
				booked = booked.Clone()
			}
			booked.Add(r.queue.Node, quota.Amounts{key: min(r.amounts[key], booked.Available(r.queue.Node, key))})
		}
	}
	if booked == p.planned {
		return 0
	}
	return p.planned.Available(node, key) - booked.Available(node, key)
}

// room is how much of a key w can have now.
func (p *pass) room(w *state.Workload, key quota.Key, need int64) int64 {
	node := w.Queue().ClusterQueue.Node
	return min(p.held.Available(node, key), p.planned.Available(node, key)-p.withheld(w, key, need))
}

// withReserves is the room that a preemptor must make, so as to leave the reserves what they have.
func (p *pass) withReserves(w *state.Workload, need quota.Amounts) quota.Amounts {
	if len(p.reserves) == 0 {
		return need
	}
	more := maps.Clone(need)
	for key, amount := range need {
		more[key] += p.withheld(w, key, amount)
	}
	return more
}
