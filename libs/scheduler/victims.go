package scheduler

import (
	"cmp"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const never = logv1.PreemptionPolicy_PREEMPTION_POLICY_UNSPECIFIED

// holder is a workload that has quota and is not about to give it back.
type holder struct {
	*state.Workload
	queue   *state.ClusterQueue
	amounts quota.Amounts
	since   time.Time
	score   float64 // its LocalQueue's, under admission fair sharing
	// shield is when its minimum runtime ends, or zero if it has.
	shield time.Time
	// entrant says that this pass admitted it.
	entrant bool
}

// victim is a holder and Kueue's reason for preempting it.
type victim struct {
	*holder
	reason string
}

// holdersOf returns a queue's holders in the order in which they would be preempted.
func (p *pass) holdersOf(cq *state.ClusterQueue) []*holder {
	holders, known := p.holders[cq]
	if known {
		return holders
	}
	scores := map[*state.LocalQueue]float64{}
	add := func(h *holder, lq *state.LocalQueue) {
		if _, known := scores[lq]; !known && cq.FairSharing {
			weight := 1.0
			if lq.Spec != nil {
				weight = lq.Spec.Weight
			}
			scores[lq] = cq.Scale.Score(new(lq.Account.At(p.now, p.state.Aging)), weight)
		}
		h.queue, h.score = cq, scores[lq]
		holders = append(holders, h)
	}
	for w := range cq.Holders() {
		if r := w.Reservation; !w.Leaving() {
			h := &holder{Workload: w, amounts: r.Amounts(), since: r.Since}
			if p.state.Protected(w) {
				h.shield = r.ProtectedUntil()
			}
			add(h, r.LocalQueue)
		}
	}
	for _, n := range p.entrants {
		if n.queue == cq {
			h := &holder{Workload: n.Workload, amounts: n.amounts, since: p.now, entrant: true}
			if cq.Spec.MinRuntimeNanos > 0 && len(cq.Checks(n.admission)) == 0 {
				h.shield = p.now.Add(time.Duration(cq.Spec.MinRuntimeNanos))
			}
			add(h, n.Queue())
		}
	}
	slices.SortFunc(holders, func(a, b *holder) int { return cmp.Or(cmp.Compare(b.score, a.score), a.compare(b)) })
	if p.holders == nil {
		p.holders = map[*state.ClusterQueue][]*holder{}
	}
	p.holders[cq] = holders
	return holders
}

// stoppable reports whether a stop would reach it. Nothing is left to suspend of one that was deleted.
func stoppable(w *state.Workload) bool { return !w.Gone && !w.Unreachable }

// compare puts first the one that loses least: the lower priority, then the shorter run.
func (h *holder) compare(other *holder) int {
	return cmp.Or(cmp.Compare(h.Priority, other.Priority), other.since.Compare(h.since),
		falseFirst(state.Precedes(h.Workload, other.Workload), state.Precedes(other.Workload, h.Workload)))
}

// spent reports whether w may not preempt because it has done so before. Kueue's
// policies can chase one another round a tree: this ends that in a quiet tree, and
// slows it ever more in a busy one. A claim that has turned out too small may still grow.
func (p *pass) spent(w *state.Workload) bool {
	return w.Claim == nil && (w.Claimed > p.stirred || p.state.CoolingOff(w))
}

// parked reports whether w has looked for victims since quota was last freed. So an
// admission never gives those whom it passed a reason to undo it.
func (p *pass) parked(w *state.Workload) bool { return w.ParkedSince(p.freed) }

func preempts(cq *state.ClusterQueue) bool {
	return cq.Spec.Preemption.GetWithinClusterQueue() != never || cq.Spec.Preemption.GetReclaimWithinCohort() != never
}

// search is one attempt to make room for a preemptor.
type search struct {
	*pass
	preemptor *state.Workload
	queue     *state.ClusterQueue
	need      quota.Amounts
	contested []quota.Key // those of need that it is short of
}

func (p *pass) newSearch(w *state.Workload, need quota.Amounts) *search {
	cq := w.Queue().ClusterQueue
	return &search{pass: p, preemptor: w, queue: cq, need: need, contested: p.contested(cq, need)}
}

// findVictims returns who must go for w to get what it needs. There are none, with a
// grade of reclaims, if it need only wait for those that are leaving anyway.
func (p *pass) findVictims(w *state.Workload, need quota.Amounts) ([]victim, grade) {
	if !preempts(w.Queue().ClusterQueue) {
		return nil, noVictims
	}
	s := p.newSearch(w, p.withReserves(w, need))
	var victims []victim
	switch {
	case len(s.contested) == 0:
		return nil, reclaims
	case p.spent(w), p.parked(w):
	case p.byShare():
		victims = s.byShares()
	default:
		victims = s.byPriority()
	}
	switch {
	case len(victims) == 0:
		return nil, noVictims
	case slices.ContainsFunc(victims, func(v victim) bool { return v.queue == s.queue }):
		return victims, displaces
	}
	return victims, reclaims
}

// whenUnshielded returns what a blocked workload could do once its victims have had
// their minimum runtime, or nil if that is not what blocks it.
func (p *pass) whenUnshielded(w *state.Workload) *nominee {
	if !p.shields || !preempts(w.Queue().ClusterQueue) {
		return nil
	}
	p.unshielded = true
	n := p.nominate(w, nil)
	p.unshielded = false
	if !n.viable() || !slices.ContainsFunc(n.victims, func(v victim) bool { return !v.shield.IsZero() }) {
		return nil
	}
	return n
}

func (p *pass) contested(cq *state.ClusterQueue, need quota.Amounts) (keys []quota.Key) {
	for key, amount := range need {
		if amount > p.planned.Available(cq.Node, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// pool is the candidates in one ClusterQueue that are yet to be tried, in order.
type pool struct {
	queue      *state.ClusterQueue
	candidates []*holder
}

func (p *pool) pop() *holder {
	h := p.candidates[0]
	p.candidates = p.candidates[1:]
	return h
}

// pools returns whom the preemptor's policies let it take contested quota from: its
// own queue, and those that borrow some of it.
func (s *search) pools() (pools []pool) {
	for _, cq := range s.tree.Queues {
		policy := s.queue.Spec.Preemption.GetWithinClusterQueue()
		if cq != s.queue {
			policy = s.queue.Spec.Preemption.GetReclaimWithinCohort()
		}
		if policy == never || cq != s.queue && !s.overQuota(cq.Node) {
			continue
		}
		var candidates []*holder
		for _, h := range s.holdersOf(cq) {
			if stoppable(h.Workload) && (h.shield.IsZero() || s.unshielded) && s.outranks(h, policy) && slices.ContainsFunc(s.contested, func(key quota.Key) bool { return h.amounts[key] > 0 }) {
				candidates = append(candidates, h)
			}
		}
		if len(candidates) > 0 {
			pools = append(pools, pool{cq, candidates})
		}
	}
	return pools
}

func (s *search) outranks(h *holder, policy logv1.PreemptionPolicy) bool {
	w := s.preemptor
	switch policy {
	case logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY:
		return true
	case logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY:
		return w.Priority > h.Priority || w.Priority == h.Priority && w.QueuedUnix < h.Fact.CreatedUnix
	}
	return w.Priority > h.Priority
}

func (s *search) overQuota(node *quota.Node) bool {
	return slices.ContainsFunc(s.contested, func(key quota.Key) bool { return s.planned.Borrows(node, key, 0) })
}

// spare puts back, from the last but one to the first, each removed victim without
// which the preemptor still fits. It returns the rest, which stay removed.
func (s *search) spare(victims []victim, fits func() bool) []victim {
	for i := len(victims) - 2; i >= 0; i-- {
		if s.restore(victims[i : i+1]); fits() {
			victims = slices.Delete(victims, i, i+1)
		} else {
			s.remove(victims[i : i+1])
		}
	}
	return victims
}

func (p *pass) remove(victims []victim) {
	for _, v := range victims {
		p.planned.Remove(v.queue.Node, v.amounts)
	}
}

func (p *pass) restore(victims []victim) {
	for _, v := range victims {
		p.planned.Add(v.queue.Node, v.amounts)
	}
}
