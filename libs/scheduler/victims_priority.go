package scheduler

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// rank is the order in which classic preemption turns to a ClusterQueue.
type rank int

const (
	// disadvantaged is another queue, when the preemptor's side of the tree has quota
	// for the whole request.
	disadvantaged rank = iota
	peer
	own
)

type rankedPool struct {
	pool
	rank rank
}

// byPriority is Kueue's classic preemption. It tries with and without borrowing,
// since more of a peer's workloads may be taken if the preemptor then borrows nothing.
func (s *search) byPriority() []victim {
	var pools []rankedPool
	best := own
	source := s.planned.Source(s.queue.Node, s.need)
	for _, p := range s.pools() {
		r := peer
		switch {
		case p.queue == s.queue:
			r = own
		case !s.borrowsUpTo(p.queue.Node):
			continue
		case source != nil && !p.queue.Node.Within(source):
			r = disadvantaged
		}
		pools, best = append(pools, rankedPool{p, r}), min(best, r)
	}
	full := slices.ContainsFunc(s.contested, func(key quota.Key) bool { return s.planned.Borrows(s.queue.Node, key, 1) })

	attempts := []bool{true, false}
	switch mayBorrow := s.queue.Spec.Preemption.WhileBorrowing; {
	case best == own, !mayBorrow && full:
		attempts = []bool{true}
	case !mayBorrow && best == peer:
		attempts = []bool{false, true}
	}
	for _, borrowing := range attempts {
		if victims := s.attempt(slices.Clone(pools), borrowing); victims != nil {
			return victims
		}
	}
	return nil
}

// borrowsUpTo reports whether a queue, and each cohort above it that the preemptor is
// not in, is over its quota.
func (s *search) borrowsUpTo(node *quota.Node) bool {
	for ; !s.queue.Node.Within(node); node = node.Parent {
		if !s.overQuota(node) {
			return false
		}
	}
	return true
}

func (s *search) attempt(pools []rankedPool, borrowing bool) (victims []victim) {
	fits := func() bool {
		return s.planned.Fits(s.queue.Node, s.need) && (borrowing || s.planned.Source(s.queue.Node, s.need) == s.queue.Node)
	}
	for {
		pools = slices.DeleteFunc(pools, func(p rankedPool) bool { return len(p.candidates) == 0 || !s.borrowsUpTo(p.queue.Node) })
		if len(pools) == 0 {
			s.restore(victims)
			return nil
		}
		next := &pools[0]
		for i := range pools {
			if p := &pools[i]; cmp.Or(cmp.Compare(p.rank, next.rank), p.candidates[0].compare(next.candidates[0])) < 0 {
				next = p
			}
		}
		v := victim{next.pop(), state.PreemptedToReclaim}
		switch {
		case next.rank == own:
			v.reason = state.PreemptedInQueue
		case next.rank == peer && s.yieldsToBorrower(v.holder):
			v.reason = state.PreemptedWhileBorrowing
		case next.rank == peer && borrowing:
			continue
		}
		victims = append(victims, v)
		if s.planned.Remove(v.queue.Node, v.amounts); fits() {
			victims = s.spare(victims, fits)
			s.restore(victims)
			return victims
		}
	}
}

// yieldsToBorrower applies borrowWithinCohort.
func (s *search) yieldsToBorrower(h *holder) bool {
	policy := s.queue.Spec.Preemption
	return policy.WhileBorrowing && h.Priority < s.preemptor.Priority && (policy.MaxPriorityThreshold == nil || h.Priority <= *policy.MaxPriorityThreshold)
}
