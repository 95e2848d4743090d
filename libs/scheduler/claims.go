package scheduler

import (
	"maps"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// bookClaims holds quota for those that have preempted. A claim that a change of
// definitions has spoilt is passed over, and its workload stands in line like any other.
// The newest is booked first, or a spoilt one would revive on what a later one freed.
func (p *pass) bookClaims() {
	for _, w := range slices.Backward(slices.Collect(p.state.Claimants())) {
		if !admits(w.Queue()) || w.Queue().ClusterQueue.Tree != p.tree {
			continue
		}
		if n := p.place(w, p.planned, w.Claim); n.grade == fits {
			p.book(n)
		} else {
			p.spoilt = append(p.spoilt, w)
		}
	}
	slices.Reverse(p.claims) // the oldest is still served first
}

func admits(lq *state.LocalQueue) bool {
	return lq.ClusterQueue != nil && lq.ClusterQueue.Inactive == nil && lq.Selected && !lq.Stopped()
}

// book holds quota for a workload that will fit once the leaving have left.
func (p *pass) book(n *nominee) {
	p.planned.Add(n.queue.Node, n.amounts)
	p.claims = append(p.claims, n)
	p.lift(n)
}

func (p *pass) claimOf(w *state.Workload) *nominee {
	if i := slices.IndexFunc(p.claims, func(n *nominee) bool { return n.Workload == w }); i >= 0 {
		return p.claims[i]
	}
	return nil
}

// grantClaims admits the claimants that have room. One that still has victims may not
// count on what the others' have freed. It reports whether there were any.
func (p *pass) grantClaims(yield func(*logv1.Event) bool) (granted bool) {
	open := slices.Clone(p.claims)
	due := p.stillToBeFreed()
	unmet := map[*nominee]quota.Amounts{}
	for _, n := range p.claims {
		unmet[n] = beyond(n.amounts, due[n.Object.Uid])
	}
	for _, n := range p.claims {
		room := p.held
		if !room.Fits(n.queue.Node, n.amounts) {
			continue // and less will not do either
		}
		if due[n.Object.Uid] != nil {
			room = room.Clone()
			for _, other := range open {
				if other != n {
					room.Add(other.queue.Node, unmet[other])
				}
			}
		}
		if room.Fits(n.queue.Node, n.amounts) {
			p.held.Add(n.queue.Node, n.amounts)
			open = slices.DeleteFunc(open, func(other *nominee) bool { return other == n })
			if granted = true; !yield(admitted(n)) {
				break
			}
		}
	}
	return granted
}

// stillToBeFreed sums what victims hold, by their preemptor's UID.
func (p *pass) stillToBeFreed() map[string]quota.Amounts {
	due := map[string]quota.Amounts{}
	for _, cq := range p.tree.Queues {
		for w := range cq.Leaving() {
			if w.Stop == nil || w.Stop.Preemptor == "" {
				continue
			}
			sum := w.Reservation.Amounts()
			for key, amount := range due[w.Stop.Preemptor] {
				sum[key] += amount
			}
			due[w.Stop.Preemptor] = sum
		}
	}
	return due
}

// beyond returns the part of amounts that exceeds less.
func beyond(amounts, less quota.Amounts) quota.Amounts {
	rest := maps.Clone(amounts)
	for key, amount := range rest {
		rest[key] = max(0, amount-less[key])
	}
	return rest
}

// elsewhere nominates a claimant for quota that has come free beside its claim, or
// returns nil. A queue that prefers preempting has chosen already.
func (p *pass) elsewhere(w *state.Workload, barred []quota.Key) *nominee {
	// Its size is looked at first, since nominating it would seek victims, for every claimant in every pass.
	if cq := w.Queue().ClusterQueue; w.Claim == nil || prefersPreempting(cq) || exceeds(w.Shape(), p.freeIn(cq)) {
		return nil
	}
	if n := p.nominateAt(w, nil, barred); n.grade == fits {
		return n
	}
	return nil
}

func unclaimed(w *state.Workload) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Unclaimed{Unclaimed: &logv1.Unclaimed{Uid: w.Object.Uid}}}
}
