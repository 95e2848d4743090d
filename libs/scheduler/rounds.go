package scheduler

import (
	"maps"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// firstCall returns the StrictFIFO lanes whose heads were blocked when quota was freed.
// Kueue tries those in every cycle and wakes all others a second later, so they are
// served first. A tree that has opted in to Usher's own fairness does not follow that.
func (p *pass) firstCall(lanes []*lane) (first []*lane) {
	if p.tree.UsageBased || slices.ContainsFunc(p.tree.Queues, (*state.ClusterQueue).Reserves) {
		return nil
	}
	for _, l := range lanes {
		if l.cq.Spec.StrictFifo && !l.empty() {
			if _, _, head := l.head(); head.InLineBefore(p.freed) {
				first = append(first, l)
			}
		}
	}
	return first
}

// play runs one round, as Kueue runs a cycle: every ClusterQueue puts up its head,
// and the heads are served in the tree's order. It reports whether to play another.
func (p *pass) play(lanes []*lane, yield func(*logv1.Event) bool) (again bool) {
	heads, again := p.putUp(lanes)
	var crowdedOut []*nominee
	p.keepers = nil
	for len(heads) > 0 {
		n := p.first(heads)
		if own := p.ownWorkBefore(n, heads); own != nil {
			n = own
		}
		heads = slices.DeleteFunc(heads, func(other *nominee) bool { return other == n })
		switch {
		case !n.viable():
			if p.keep(n) {
				p.keepers = append(p.keepers, n)
			}
			again = n.lane.passOver(n) || again
		case !p.stillFits(n):
			crowdedOut = append(crowdedOut, n)
		case len(n.victims) > 0:
			// The next pass sees the victims leaving, and its own entrants as holders.
			if !slices.ContainsFunc(n.victims, func(v victim) bool { return v.entrant }) {
				yield(preempted(n))
			}
			p.ended = true
			return false
		case n.grade != fits:
			again = true
			p.book(n) // it needs only what is being given back anyway
		default:
			if again, p.ended = true, !yield(p.admit(n)); p.ended {
				return false
			}
			if p.tree.UsageBased {
				heads = nil // it goes on while its usage is the lowest
			}
		}
	}
	for _, n := range p.keepers {
		p.planned.Remove(n.queue.Node, n.amounts)
	}
	if !again {
		// The same heads would keep the same quota in every round, so these must do without it.
		for _, n := range crowdedOut {
			again = true
			n.lane.barred = append(n.lane.barred, n.lacks...)
		}
	}
	return again
}

// ownWorkBefore serves a tree that shares by usage. If n would borrow, it returns work
// that fits its own quota, and stands behind a head that has just lost to n.
func (p *pass) ownWorkBefore(n *nominee, heads []*nominee) *nominee {
	if !p.tree.UsageBased || n.level == 0 || !n.viable() {
		return nil
	}
	for _, head := range heads {
		if head != n && !head.queue.Spec.StrictFifo {
			if own := head.lane.ownWork(); own != nil {
				return own
			}
		}
	}
	return nil
}

// putUp nominates each lane's head, and reports whether any lane moved on instead.
func (p *pass) putUp(lanes []*lane) (heads []*nominee, moved bool) {
	for _, l := range lanes {
		if l.cq.Spec.ReserveAfterNanos > 0 || p.shields || p.tree.UsageBased {
			l.advance()
		}
	}
	var nominees []*nominee
	for _, l := range lanes {
		if n := l.nominate(); n != nil {
			nominees = append(nominees, n)
		}
	}
	// What a blocked head keeps matters only if another could take it.
	contested := len(nominees) > 1 && slices.ContainsFunc(nominees, (*nominee).viable)
	for _, n := range nominees {
		l := n.lane
		if n.sifted && contested {
			n = l.present(p.nominate(n.Workload, l.barred))
		}
		switch {
		case n.grade > noFit:
			heads = append(heads, n)
		case l.cq.Spec.StrictFifo:
			l.closed = true
		default:
			moved = l.passOver(n)
		}
	}
	return heads, moved
}

// keep books, for this round, what a blocked head could use, unless its queue can take
// back whatever is borrowed meanwhile. It cuts n's amounts down to what it booked.
func (p *pass) keep(n *nominee) bool {
	if n.queue.Spec.Preemption.GetReclaimWithinCohort() == logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY {
		return false
	}
	if !maps.Equal(p.withReserves(n.Workload, n.amounts), n.amounts) {
		return false // it waits for a reserve, which must not wait for it
	}
	node, kept := n.queue.Node, quota.Amounts{}
	for key, amount := range n.amounts {
		most := node.Quota(key)
		if n.level > 0 {
			most = node.Ceiling(key)
		}
		kept[key] = max(0, min(amount, most-p.planned.Of(node, key)))
	}
	n.amounts = kept
	p.planned.Add(node, kept)
	return true
}

// stillFits checks a nominee against what the round has booked since it was put up,
// and notes what it lacks.
func (p *pass) stillFits(n *nominee) bool {
	need := p.withReserves(n.Workload, n.amounts)
	p.remove(n.victims)
	defer p.restore(n.victims)
	for key, amount := range n.amounts {
		if need[key] > p.planned.Available(n.queue.Node, key) || n.grade == fits && amount > p.held.Available(n.queue.Node, key) {
			n.lacks = append(n.lacks, key)
		}
	}
	return len(n.lacks) == 0
}
