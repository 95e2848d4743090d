package scheduler_test

import (
	"cmp"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func (r *reference) spent(w *state.Workload) bool {
	return w.Claim == nil && (w.Claimed > w.Queue().ClusterQueue.Tree.Stirred() || r.state.CoolingOff(w))
}

// mayPreempt applies the preemptor's policy for the victim's queue.
func mayPreempt(h, victim *holding) bool {
	policy := h.at.queue.Spec.Preemption.ReclaimWithinCohort
	if victim.at == h.at {
		policy = h.at.queue.Spec.Preemption.WithinClusterQueue
	}
	lower := victim.w.Priority < h.w.Priority
	return map[logv1.PreemptionPolicy]bool{
		logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY:                           true,
		logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY:                lower,
		logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY: lower || victim.w.Priority == h.w.Priority && victim.w.Fact.CreatedUnix > h.w.QueuedUnix,
	}[policy]
}

// immune covers claims too, which are holdings of workloads that still wait.
func immune(h *holding) bool {
	return !h.entrant && (h.w.Reservation == nil || h.w.Gone || h.w.Unreachable)
}

func (r *reference) victimOrder(a, b *holding) int {
	since := func(h *holding) time.Time {
		if h.entrant {
			return r.now
		}
		return h.w.Reservation.Since
	}
	return cmp.Or(cmp.Compare(a.w.Priority, b.w.Priority), since(b).Compare(since(a)), inLine(b.w, a.w))
}

func (r *reference) victimsFor(h *holding) (victims load, grade int) {
	policy := h.at.queue.Spec.Preemption
	contested := r.planned.lacks(h)
	switch {
	case policy.WithinClusterQueue == 0 && policy.ReclaimWithinCohort == 0:
		return nil, nobodyToPreempt
	case len(contested) == 0:
		return nil, preemptsOthers
	case r.spent(h.w), h.w.ParkedSince(h.at.queue.Tree.Freed()):
		return nil, nobodyToPreempt
	}
	candidates := slices.DeleteFunc(slices.Clone(r.planned), func(c *holding) bool {
		return immune(c) || !mayPreempt(h, c) || c.at != h.at && !c.at.over(r.planned, contested) ||
			!slices.ContainsFunc(contested, func(key quota.Key) bool { return c.amounts[key] > 0 })
	})
	slices.SortFunc(candidates, r.victimOrder)
	if r.byShare() {
		victims = r.fairVictims(h, candidates, contested)
	} else {
		victims = r.classicVictims(h, candidates, contested)
	}
	switch {
	case victims == nil:
		return nil, nobodyToPreempt
	case slices.ContainsFunc(victims, func(v *holding) bool { return v.at == h.at }):
		return victims, preemptsOwn
	}
	return victims, preemptsOthers
}

// needed drops, from last to first, each victim without which enough still holds.
func needed(victims load, enough func(victims load) bool) load {
	for _, v := range slices.Backward(slices.Clone(victims)) {
		if enough(victims.without(v)) {
			victims = victims.without(v)
		}
	}
	return victims
}

func (r *reference) classicVictims(h *holding, candidates load, contested []quota.Key) load {
	const outright, byPriority, ownQueue = 0, 1, 2
	kind := func(c *holding) int {
		switch source := r.planned.source(h); {
		case c.at == h.at:
			return ownQueue
		case source != nil && !source.contains(c.at):
			return outright
		}
		return byPriority
	}
	borrowsAllTheWay := func(c *holding, l load) bool {
		n := c.at
		for !n.contains(h.at) && n.over(l, contested) {
			n = n.parent
		}
		return n.contains(h.at)
	}
	candidates = slices.DeleteFunc(candidates, func(c *holding) bool { return !borrowsAllTheWay(c, r.planned) })
	slices.SortStableFunc(candidates, func(a, b *holding) int { return kind(a) - kind(b) })
	if len(candidates) == 0 {
		return nil
	}

	policy := h.at.queue.Spec.Preemption
	attempt := func(mayBorrow bool) (victims load) {
		enough := func(victims load) bool {
			rest := r.planned.without(victims...)
			return rest.fits(h) && (mayBorrow || rest.source(h) == h.at)
		}
		for _, c := range candidates {
			yields := policy.WhileBorrowing && c.w.Priority < h.w.Priority && c.w.Priority <= *cmp.Or(policy.MaxPriorityThreshold, &c.w.Priority)
			if !borrowsAllTheWay(c, r.planned.without(victims...)) || mayBorrow && kind(c) == byPriority && !yields {
				continue
			}
			if victims = victims.with(c); enough(victims) {
				return needed(victims, enough)
			}
		}
		return nil
	}
	full := slices.ContainsFunc(contested, func(key quota.Key) bool { return h.at.used(r.planned, key) >= h.at.subtree(key) })
	order := []bool{true, false}
	if kind(candidates[0]) == ownQueue || !policy.WhileBorrowing && full {
		order = []bool{true}
	} else if !policy.WhileBorrowing && kind(candidates[0]) == byPriority {
		order = []bool{false, true}
	}
	for _, mayBorrow := range order {
		if victims := attempt(mayBorrow); victims != nil {
			return victims
		}
	}
	return nil
}

// fairTo reports whether a strategy lets h take from the victim, in a load that has both.
func fairTo(victim, h *holding, l load, strategy logv1.ShareStrategy) bool {
	ours, theirs := h.at.side(victim.at).share(l), victim.at.side(h.at)
	return compareShares(ours, theirs.share(l)) < 0 &&
		(strategy == logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL || compareShares(ours, theirs.share(l.without(victim))) <= 0)
}

func (r *reference) fairVictims(h *holding, candidates load, contested []quota.Key) (victims load) {
	enough := func(victims load) bool { return r.planned.without(victims...).fits(h) }
	after := func() load { return r.planned.with(h).without(victims...) }
	strategies, entitled := r.state.Policy.ShareStrategies, !h.at.over(after(), contested)

	var refused load
	for !enough(victims) {
		first := r.fromRichest(h.at.root(), h, candidates, after())
		if first == nil {
			break
		}
		for _, c := range slices.DeleteFunc(slices.Clone(candidates), func(c *holding) bool { return c.at != first.at }) {
			if candidates = candidates.without(c); c.at == h.at || entitled || fairTo(c, h, after(), strategies[0]) {
				victims = victims.with(c)
				break
			}
			refused = refused.with(c)
		}
	}
	for len(strategies) > 1 && !enough(victims) {
		c := r.fromRichest(h.at.root(), h, refused, after())
		if c == nil {
			break
		}
		if refused = slices.DeleteFunc(refused, func(other *holding) bool { return other.at == c.at }); fairTo(c, h, after(), strategies[1]) {
			victims = victims.with(c)
		}
	}
	if !enough(victims) {
		return nil
	}
	if victims = needed(victims, enough); !entitled && !stillFair(h, victims, r.planned.with(h), strategies) {
		return nil
	}
	return victims
}

// stillFair takes the final victims one by one, the nearest first, and judges each again.
func stillFair(h *holding, victims, l load, strategies []logv1.ShareStrategy) bool {
	for n := h.at; n != nil; n = n.parent {
		for _, v := range victims {
			if !n.contains(v.at) || !slices.Contains(l, v) {
				continue
			}
			if v.at != h.at && !slices.ContainsFunc(strategies, func(s logv1.ShareStrategy) bool { return fairTo(v, h, l, s) }) {
				return false
			}
			l = l.without(v)
		}
	}
	return true
}

// fromRichest returns the first candidate of the queue that is reached by the largest shares.
func (r *reference) fromRichest(n *site, h *holding, candidates, l load) *holding {
	if i := slices.IndexFunc(candidates, func(c *holding) bool { return c.at == n }); i >= 0 {
		return candidates[i]
	}
	var found load
	under := map[*holding]*site{}
	for _, child := range n.children {
		if c := r.fromRichest(child, h, candidates, l); c != nil && (child.contains(h.at) || child.share(l)[0] > 0) {
			found, under[c] = found.with(c), child
		}
	}
	if found == nil {
		return nil
	}
	return slices.MinFunc(found, func(a, b *holding) int {
		return cmp.Or(compareShares(under[b].share(l), under[a].share(l)), cmp.Compare(number(under[a].queue != nil), number(under[b].queue != nil)),
			cmp.Compare(number(a.at == h.at), number(b.at == h.at)), r.victimOrder(a, b))
	})
}
