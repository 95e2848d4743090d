package scheduler

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// byShares is Kueue's fair-sharing preemption. The preemptor's need is booked
// throughout, so that every share is as it would be with the preemptor running.
func (s *search) byShares() []victim {
	pools := s.pools()
	if len(pools) == 0 {
		return nil
	}
	s.planned.Add(s.queue.Node, s.need)
	defer s.planned.Remove(s.queue.Node, s.need)

	victims, found := s.takeByShare(pools)
	if found {
		victims = s.spare(victims, s.fitsBooked)
	}
	if s.restore(victims); !found || !s.justified(victims) {
		return nil
	}
	return victims
}

func (s *search) fitsBooked() bool {
	s.planned.Remove(s.queue.Node, s.need)
	defer s.planned.Add(s.queue.Node, s.need)
	return s.planned.Fits(s.queue.Node, s.need)
}

// takeByShare removes victims until the preemptor fits, or there are no more.
func (s *search) takeByShare(pools []pool) (victims []victim, found bool) {
	take := func(h *holder, reason string) bool {
		victims = append(victims, victim{h, reason})
		s.planned.Remove(h.queue.Node, h.amounts)
		return s.fitsBooked()
	}
	strategies, entitled := s.state.Policy.ShareStrategies, !s.overQuota(s.queue.Node)
	open, refused := map[*quota.Node]*pool{}, map[*quota.Node]*pool{}
	for i, p := range pools {
		open[p.queue.Node], refused[p.queue.Node] = &pools[i], &pool{queue: p.queue}
	}
	for p := s.richest(s.tree.Root, open); p != nil; p = s.richest(s.tree.Root, open) {
		switch h := p.pop(); {
		case p.queue == s.queue:
			found = take(h, state.PreemptedInQueue)
		case entitled:
			found = take(h, state.PreemptedToReclaim)
		default:
			// The queue keeps its turn until one of its candidates passes.
			for h != nil && !s.fair(h, strategies[0]) {
				refused[p.queue.Node].candidates = append(refused[p.queue.Node].candidates, h)
				if h = nil; len(p.candidates) > 0 {
					h = p.pop()
				}
			}
			found = h != nil && take(h, state.PreemptedForShare)
		}
		if found {
			return victims, true
		}
	}
	if len(strategies) == 1 {
		return victims, false
	}
	// The second strategy evens out less, so it takes at most one from each queue.
	for p := s.richest(s.tree.Root, refused); p != nil; p = s.richest(s.tree.Root, refused) {
		delete(refused, p.queue.Node)
		if h := p.pop(); s.fair(h, strategies[1]) && take(h, state.PreemptedForShare) {
			return victims, true
		}
	}
	return victims, false
}

// richest descends from a node by the largest share, to a queue that has candidates.
// It enters only what borrows, or leads to the preemptor.
func (s *search) richest(node *quota.Node, pools map[*quota.Node]*pool) (best *pool) {
	if p := pools[node]; p != nil && len(p.candidates) > 0 {
		return p
	}
	var bestChild *quota.Node
	var bestShare quota.Share
	for _, child := range node.Children {
		p := s.richest(child, pools)
		if p == nil {
			continue
		}
		share := s.planned.Share(child)
		if share.Zero() && !s.queue.Node.Within(child) {
			continue
		}
		// Of equals, a cohort goes before a queue, and the preemptor's own queue last.
		if best == nil || cmp.Or(bestShare.Compare(share), falseFirst(child.Height == 0, bestChild.Height == 0),
			falseFirst(p.queue == s.queue, best.queue == s.queue), p.candidates[0].compare(best.candidates[0])) < 0 {
			best, bestChild, bestShare = p, child, share
		}
	}
	return best
}

// fair compares the preemptor's and a holder's sides, just under the cohort where they meet.
func (s *search) fair(h *holder, strategy logv1.ShareStrategy) bool {
	theirs := h.queue.Node.Branch(s.queue.Node)
	ours := s.planned.Share(s.queue.Node.Branch(h.queue.Node))
	// Kueue's first strategy lets equal sides preempt each other for ever.
	if ours.Compare(s.planned.Share(theirs)) >= 0 {
		return false
	}
	if strategy == logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL {
		return true
	}
	s.planned.Remove(h.queue.Node, h.amounts)
	defer s.planned.Add(h.queue.Node, h.amounts)
	return ours.Compare(s.planned.Share(theirs)) <= 0
}

// justified checks the final victims again. A victim on the preemptor's own side lowers
// that side's share, which can justify taking another; if the first was then spared,
// the second would be evicted for a share that the preemptor does not have.
func (s *search) justified(victims []victim) bool {
	if !s.overQuota(s.queue.Node) {
		return true
	}
	// The nearest go first, since the preemptor's share at a cohort follows from them.
	ordered := slices.Clone(victims)
	distance := func(v victim) int {
		if v.queue == s.queue {
			return -1
		}
		return s.queue.Node.Branch(v.queue.Node).Height
	}
	slices.SortStableFunc(ordered, func(a, b victim) int { return cmp.Compare(distance(a), distance(b)) })
	defer s.restore(ordered)
	all := true
	for _, v := range ordered {
		all = all && (v.queue == s.queue || slices.ContainsFunc(s.state.Policy.ShareStrategies, func(strategy logv1.ShareStrategy) bool {
			return s.fair(v.holder, strategy)
		}))
		s.planned.Remove(v.queue.Node, v.amounts)
	}
	return all
}
