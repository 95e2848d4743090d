package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// reference is the slow scheduler for one tree. It shares no code with the real one,
// keeps no totals, and undoes nothing: each "what if" is a new list of holdings.
// It knows workloads of one pod set, queues of one resource group, and no reserves or minimum runtimes.
type reference struct {
	*cluster
	queues        []*site
	held, planned load
	waiting       map[*site][]*state.Workload // in order
	barred        map[*state.Workload][]quota.Key
	needsLoan     map[string]bool
	accounts      map[*site]*fairshare.Account
	decided       []string
	preempted     bool
}

// Grades, from worst to best.
const (
	outOfReach = iota
	nobodyToPreempt
	preemptsOwn
	preemptsOthers
	hasRoom
)

// bid is what a head asks for, and what it would take.
type bid struct {
	*holding
	grade, level int
	victims      load
}

func referencePass(c *cluster) (decided []string) {
	queues := sitesOf(c)
	for len(queues) > 0 {
		r := &reference{cluster: c, waiting: map[*site][]*state.Workload{}, barred: map[*state.Workload][]quota.Key{}, accounts: map[*site]*fairshare.Account{}, needsLoan: map[string]bool{}}
		root := queues[0].root()
		r.queues = slices.DeleteFunc(slices.Clone(queues), func(n *site) bool { return n.root() != root })
		queues = slices.DeleteFunc(queues, root.contains)
		r.pass()
		decided = append(decided, r.decided...)
	}
	return decided
}

func holdings(queues []*site) (held, staying load) {
	for _, n := range queues {
		for w := range n.queue.Holders() {
			if held = held.with(&holding{w: w, at: n, amounts: w.Reservation.Amounts()}); !w.Leaving() {
				staying = staying.with(held[len(held)-1])
			}
		}
	}
	return held, staying
}

// claims returns those that still hold, oldest first. Where two conflict, the newer does.
func claims(s *state.State, queues []*site, planned load) (held load) {
	for _, w := range slices.Backward(slices.Collect(s.Claimants())) {
		for _, n := range queues {
			h := &holding{w: w, at: n, amounts: quota.Granted(w.Claim)}
			if n.queue == w.Queue().ClusterQueue && n.queue.Inactive == nil && planned.with(held...).fits(h) {
				held = held.with(h)
			}
		}
	}
	slices.Reverse(held)
	return held
}

func (r *reference) pass() {
	r.held, r.planned = holdings(r.queues)
	open := claims(r.state, r.queues, r.planned)
	r.planned = r.planned.with(open...)
	for _, claim := range open {
		taken := r.held
		if len(r.victimsOf(claim)) > 0 {
			for _, other := range open.without(claim) {
				taken = taken.with(r.freedFor(other))
			}
		}
		if taken.fits(claim) {
			r.held, open = r.held.with(claim), open.without(claim)
			r.decided = append(r.decided, describeGrant(claim.w.Object.Uid, claim.amounts, nil))
		}
	}
	if r.decided != nil {
		return
	}
	for _, n := range r.queues {
		r.accounts[n] = new(n.queue.Account.At(r.now, r.state.Aging))
		if lq := r.state.LocalQueue(defaultNamespace, n.queue.Name); n.queue.Inactive == nil {
			r.waiting[n] = slices.SortedFunc(lq.Waiting(), inLine)
		}
	}
	blocked := slices.DeleteFunc(slices.Clone(r.queues), func(n *site) bool {
		return r.byUsage() || !n.queue.Spec.StrictFifo || len(r.waiting[n]) == 0 || !r.waiting[n][0].InLineBefore(n.queue.Tree.Freed())
	})
	for _, phase := range [][]*site{blocked, r.queues} {
		for again := true; again && !r.preempted; {
			again = r.round(phase)
		}
	}
}

func (r *reference) victimsOf(claim *holding) load {
	return slices.DeleteFunc(slices.Clone(r.held), func(h *holding) bool {
		return h.w.Stop == nil || !h.w.Leaving() || h.w.Stop.Preemptor != claim.w.Object.Uid
	})
}

// freedFor is the part of a claim that its victims do not hold.
func (r *reference) freedFor(claim *holding) *holding {
	freed := &holding{at: claim.at, amounts: quota.Amounts{}}
	for key, amount := range claim.amounts {
		for _, victim := range r.victimsOf(claim) {
			amount -= victim.amounts[key]
		}
		freed.amounts[key] = max(0, amount)
	}
	return freed
}

func inLine(a, b *state.Workload) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.QueuedUnix, b.QueuedUnix))
}

func (r *reference) byUsage() bool { return r.queues[0].root().byUsage }
func (r *reference) byShare() bool { return len(r.state.Policy.ShareStrategies) > 0 && !r.byUsage() }

// tryOf returns nil for one that has quota set aside, unless it has preempted for want
// of room and there now is some.
func (r *reference) tryOf(w *state.Workload, n *site) *bid {
	if !slices.ContainsFunc(r.planned, func(h *holding) bool { return h.w == w }) {
		return r.bidOf(w, n)
	}
	if f := n.queue.Spec.Fungibility; w.Claim != nil && !f.SettleForPreemption && !f.PreferPreemption {
		if b := r.bidFor(w, n, w.Pods(0), r.barred[w]); b.grade == hasRoom {
			return b
		}
	}
	return nil
}

// head returns the queue's bid, or nil.
func (r *reference) head(n *site) *bid {
	for len(r.waiting[n]) > 0 {
		if b := r.tryOf(r.waiting[n][0], n); b != nil {
			return b
		}
		if r.waiting[n] = r.waiting[n][1:]; n.queue.Spec.StrictFifo {
			r.waiting[n] = nil
		}
	}
	return nil
}

func asks(w *state.Workload) string {
	return fmt.Sprint(w.Fact.Demand, w.Priority, w.Fact.MaxExecutionSeconds)
}

// passOver drops a head and all that ask for the same, unless it only had its preemption already.
func (r *reference) passOver(b *bid) bool {
	if b.at.queue.Spec.StrictFifo {
		return false
	}
	r.waiting[b.at] = slices.DeleteFunc(r.waiting[b.at], func(w *state.Workload) bool { return w == b.w || asks(w) == asks(b.w) && !r.spent(b.w) })
	return true
}

func (r *reference) round(queues []*site) (again bool) {
	var bids, crowdedOut []*bid
	for _, n := range queues {
		b := r.head(n)
		for r.byUsage() && b != nil && b.grade <= nobodyToPreempt && r.passOver(b) {
			b = r.head(n)
		}
		switch {
		case b == nil:
		case b.grade > outOfReach:
			bids = append(bids, b)
		case r.passOver(b):
			again = true
		default:
			r.waiting[n] = nil
		}
	}
	var kept load
	lacks := map[*bid][]quota.Key{}
	for len(bids) > 0 {
		booked := r.planned.with(kept...)
		b := r.next(r.queues[0].root(), bids, booked)
		if r.byUsage() && b.level > 0 && b.grade > nobodyToPreempt {
			midRound := *r
			midRound.planned, midRound.barred = booked, nil
			b = cmp.Or(midRound.ownWork(bids, b), b)
		}
		bids = slices.DeleteFunc(bids, func(other *bid) bool { return other == b })
		for key, amount := range b.amounts {
			if amount > b.at.available(booked.without(b.victims...), key) || b.grade == hasRoom && amount > b.at.available(r.held, key) {
				lacks[b] = append(lacks[b], key)
			}
		}
		switch {
		case b.grade == nobodyToPreempt:
			kept, again = kept.with(keeps(b, booked)), r.passOver(b) || again
		case lacks[b] != nil:
			crowdedOut = append(crowdedOut, b)
		case slices.ContainsFunc(b.victims, func(h *holding) bool { return h.entrant }):
			r.preempted = true
			return false
		case len(b.victims) > 0:
			var uids []string
			for _, victim := range b.victims {
				uids = append(uids, victim.w.Object.Uid)
			}
			r.decided, r.preempted = append(r.decided, describeGrant(b.w.Object.Uid, b.amounts, uids)), true
			return false
		case b.grade < hasRoom:
			r.planned, again = r.planned.with(b.holding), true
		default:
			r.admit(b)
			if again = true; r.byUsage() {
				bids = nil
			}
		}
	}
	if !again {
		for _, b := range crowdedOut {
			r.barred[b.w] = append(r.barred[b.w], lacks[b]...)
		}
	}
	return again || crowdedOut != nil
}

// ownWork returns the first that needs no loan in the queue of a bid that has lost. It
// looks at each once in a pass.
func (r *reference) ownWork(bids []*bid, winner *bid) *bid {
	for _, lost := range bids {
		for _, w := range r.waiting[lost.at] {
			if lost == winner || lost.at.queue.Spec.StrictFifo || r.needsLoan[asks(w)] {
				continue
			}
			b := r.tryOf(w, lost.at)
			if b != nil && b.grade == hasRoom && b.level == 0 {
				return b
			}
			r.needsLoan[asks(w)] = b != nil
		}
	}
	return nil
}

func (r *reference) admit(b *bid) {
	b.entrant, r.waiting[b.at] = true, slices.DeleteFunc(r.waiting[b.at], func(w *state.Workload) bool { return w == b.w })
	r.held, r.planned = r.held.with(b.holding), r.planned.with(b.holding)
	for key, amount := range b.amounts {
		r.accounts[b.at].ChargeEntry(key.Resource, amount, r.state.Price(key.Flavor), r.state.Aging)
	}
	r.decided = append(r.decided, describeGrant(b.w.Object.Uid, b.amounts, nil))
}

// keeps is what a blocked head keeps from those after it in the round.
func keeps(b *bid, booked load) *holding {
	kept := &holding{w: b.w, at: b.at, amounts: quota.Amounts{}}
	for key, amount := range b.amounts {
		most := b.at.subtree(key)
		if b.level > 0 {
			most = b.at.ceiling(key)
		}
		if b.at.queue.Spec.Preemption.ReclaimWithinCohort != logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY {
			kept.amounts[key] = max(0, min(amount, most-b.at.used(booked, key)))
		}
	}
	return kept
}

// next returns the bid under n that is served first.
func (r *reference) next(n *site, bids []*bid, booked load) *bid {
	if n.queue != nil || !r.byShare() && !r.byUsage() {
		return slices.MinFunc(bids, func(a, b *bid) int { return cmp.Or(a.level-b.level, inLine(a.w, b.w)) })
	}
	var winners []*bid
	standing := map[*bid][]float64{}
	for _, child := range n.children {
		if under := slices.DeleteFunc(slices.Clone(bids), func(b *bid) bool { return !child.contains(b.at) }); len(under) > 0 {
			b := r.next(child, under, booked)
			borrows, share := number(child.over(booked.with(b.holding), b.amounts.Keys())), child.share(booked.with(b.holding))
			winners, standing[b] = append(winners, b), []float64{borrows, share[0], share[1]}
			if r.byUsage() {
				standing[b] = []float64{number(b.level > 0), borrows, math.Inf(1)}
				if child.weight > 0 {
					standing[b][2] = r.pastUsage(child) / child.weight
				}
			}
		}
	}
	return slices.MinFunc(winners, func(a, b *bid) int { return cmp.Or(slices.Compare(standing[a], standing[b]), inLine(a.w, b.w)) })
}

func number(b bool) float64 { return map[bool]float64{true: 1}[b] }

func (r *reference) pastUsage(n *site) (total float64) {
	if n.queue != nil {
		return n.queue.Scale.Score(r.accounts[n], 1)
	}
	for _, child := range n.children {
		total += r.pastUsage(child)
	}
	return total
}

func (r *reference) bidOf(w *state.Workload, n *site) *bid {
	podSet := w.Fact.Demand.PodSets[0]
	b := r.bidFor(w, n, podSet.Count, r.barred[w])
	if b.grade <= nobodyToPreempt && podSet.MinCount > 0 {
		sizes := int(podSet.Count - podSet.MinCount + 1)
		if fewer := sort.Search(sizes, func(i int) bool { return r.bidFor(w, n, podSet.Count-int32(i), r.barred[w]).grade > nobodyToPreempt }); fewer < sizes {
			return r.bidFor(w, n, podSet.Count-int32(fewer), r.barred[w])
		}
	}
	return b
}

// bidFor chooses a flavor for that many pods.
func (r *reference) bidFor(w *state.Workload, n *site, pods int32, barred []quota.Key) *bid {
	fungibility := n.queue.Spec.Fungibility
	worse := func(a, b *bid) int {
		if fungibility.PreferPreemption && min(a.grade, b.grade) > nobodyToPreempt {
			return cmp.Or(a.level-b.level, b.grade-a.grade)
		}
		return cmp.Or(b.grade-a.grade, a.level-b.level)
	}
	var options []*bid
	whole := map[*bid]*bid{}
	for _, flavor := range n.groups[0].Flavors {
		var parts []*bid
		b := &bid{holding: &holding{w: w, at: n, amounts: quota.Amounts{}}, grade: hasRoom}
		for _, request := range w.Requests(0) {
			key := quota.Key{Flavor: flavor.Flavor, Resource: request.Resource}
			part := r.grade(&holding{w: w, at: n, amounts: quota.Amounts{key: request.Amount * int64(pods)}}, key)
			if slices.Contains(barred, key) {
				part.grade = outOfReach
			}
			parts, b.grade, b.level = append(parts, part), min(b.grade, part.grade), max(b.level, part.level)
			maps.Copy(b.amounts, part.amounts)
		}
		worst := slices.MaxFunc(parts, worse)
		whole[worst], options = b, append(options, worst)
		if (worst.grade == hasRoom || worst.grade > nobodyToPreempt && fungibility.SettleForPreemption) && (worst.level == 0 || !fungibility.AvoidBorrowing) {
			options = []*bid{worst}
			break
		}
	}
	b := whole[slices.MinFunc(options, worse)]
	if b.grade == outOfReach || b.grade == hasRoom {
		return b
	}
	hoped := b.grade > nobodyToPreempt && (fungibility.SettleForPreemption || fungibility.PreferPreemption)
	if b.victims, b.grade = r.victimsFor(b.holding); hoped && b.grade == nobodyToPreempt {
		if other := r.bidFor(w, n, pods, slices.Concat(barred, r.planned.lacks(b.holding))); other.grade > nobodyToPreempt {
			return other
		}
	}
	return b
}

// grade judges a holding of one key.
func (r *reference) grade(h *holding, key quota.Key) *bid {
	policy, source := h.at.queue.Spec.Preemption, r.planned.source(h)
	entitled := h.amounts[key] <= h.at.subtree(key) || source != nil && source.parent != nil
	switch {
	case !load(nil).fits(h):
	case r.held.fits(h) && r.planned.fits(h):
		return &bid{holding: h, grade: hasRoom, level: r.planned.level(h)}
	case entitled, policy.WhileBorrowing, r.byShare() && policy.ReclaimWithinCohort != 0:
		victims, grade := r.victimsFor(h)
		return &bid{holding: h, grade: grade, level: r.planned.without(victims...).level(h)}
	}
	return &bid{holding: h}
}

// describeGrant describes an admission, or with victims a preemption.
func describeGrant(uid string, amounts quota.Amounts, victims []string) string {
	return fmt.Sprint(uid, " ", amounts, " ", slices.Sorted(slices.Values(victims)))
}
