package scheduler

import (
	"container/heap"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// frontLength is how many, beside the claimants, are put in order with a pass's own arithmetic.
	frontLength = 128
	// placeWork is the work of finding flavors for a shape, where a look at a workload is one.
	placeWork = 20
)

// Line yields a ClusterQueue's pending workloads in the order in which they would
// be admitted if there were room for all, coming entry penalties included. Those
// that have preempted come first, as they do in a pass.
func Line(s *state.State, cq *state.ClusterQueue, now time.Time) iter.Seq[*state.Workload] {
	return func(yield func(*state.Workload) bool) { NewLineup(s, cq, now, nil).Walk(nil).Rest(yield) }
}

// Lineup is a Line in which any place can be found without passing all who are ahead of it.
// It is valid until the state next changes, and no decision depends on it.
//
// A pass rounds a score after each entry penalty, so its order can be had only step by step.
// The front of the line is found that way. Behind it a LocalQueue's penalties are added up
// exactly and rounded once, which can change the order only where scores agree in all but
// their last bits. There, these hold:
//
//   - A LocalQueue's workloads stand in base order.
//   - A workload's key depends only on how many of each shape its LocalQueue has ahead of it.
//   - No penalty is negative, so keys rise along a LocalQueue, and the line is sorted by key.
type Lineup struct {
	front []*state.Workload
	// rest is a pass's line, moved past the front. It is not moved again.
	rest      *line
	moved     map[*state.Shape]int // how far rest has come in each
	claimants map[*state.Shape][]*state.Workload

	tariff    fairshare.Tariff
	rates     map[quota.Key]int // indexes of tariff
	penalties map[string]*penalty

	afford func(work int) bool
	unpaid int
	random rand.PCG
}

// penalty is what each workload of a shape adds to its LocalQueue's score.
type penalty struct {
	admission *logv1.Admission
	amounts   []int64 // by rate
}

// NewLineup costs about as much as the queue has shapes. If afford is not nil, it is told of all
// further work, in workloads looked at. Once it refuses, walkers end early and their answers are wrong.
func NewLineup(s *state.State, cq *state.ClusterQueue, now time.Time, afford func(work int) bool) *Lineup {
	return newLineup(s, cq, now, afford, frontLength)
}

func newLineup(s *state.State, cq *state.ClusterQueue, now time.Time, afford func(int) bool, frontLength int) *Lineup {
	line := newLine(s, cq, now)
	l := &Lineup{
		rest: line, moved: map[*state.Shape]int{}, afford: afford,
		claimants: map[*state.Shape][]*state.Workload{}, rates: map[quota.Key]int{}, penalties: map[string]*penalty{},
	}
	if cq.FairSharing {
		for _, key := range cq.Nominal.Keys() {
			l.rates[key], l.tariff = len(l.tariff), append(l.tariff, cq.Scale.Rate(key.Resource, s.Price(key.Flavor), s.Aging))
		}
	}
	for w := range s.Claimants() {
		if w.Queue().ClusterQueue != cq {
			continue
		}
		if l.claimants[w.Shape()] = append(l.claimants[w.Shape()], w); goesFirst(w) {
			l.front = append(l.front, w)
			line.charge(slices.IndexFunc(line.tenants, func(t *tenant) bool { return t.queue == w.Queue() }), w.Claim)
		}
	}
	heap.Init(&line.tenants)
	for end := len(l.front) + frontLength; len(l.front) < end && !line.empty(); {
		_, shape, w := line.head()
		if l.moved[shape]++; goesFirst(w) {
			line.skip()
		} else {
			l.front = append(l.front, w)
			line.take(l.penaltyOf(shape).admission)
		}
	}
	l.unpaid += len(l.front)
	return l
}

func goesFirst(w *state.Workload) bool { return w.Claim != nil && admits(w.Queue()) }

// spent settles the work done so far, and reports whether it was too much.
func (l *Lineup) spent() bool {
	work := l.unpaid
	l.unpaid = 0
	return l.afford != nil && !l.afford(work)
}

// pick returns a number below n for a search to split at. It affects only how soon the search ends.
func (l *Lineup) pick(n int) int { return int(l.random.Uint64() % uint64(n)) }

var noPenalty = &penalty{}

func (l *Lineup) penaltyOf(shape *state.Shape) *penalty {
	if cq := l.rest.cq; !cq.FairSharing || cq.Inactive != nil {
		return noPenalty
	}
	p := l.penalties[shape.Key]
	if p == nil {
		p = &penalty{(&pass{state: l.rest.state}).givenAlone(shape.First()), make([]int64, len(l.tariff))}
		for _, podSet := range p.admission.PodSets {
			for _, grant := range podSet.Grants {
				p.amounts[l.rates[quota.Key{Flavor: grant.Flavor, Resource: grant.Resource}]] += grant.PerPod * int64(podSet.Count)
			}
		}
		l.penalties[shape.Key] = p
		l.unpaid += placeWork
	}
	return p
}

// givenAlone is what w would get if nothing else ran. That is nothing if it can never
// fit: it is tried in its turn, and costs its LocalQueue no penalty.
func (p *pass) givenAlone(w *state.Workload) *logv1.Admission {
	a := p.placer(w, w.Queue().ClusterQueue.Tree.NewUsage())
	whole, least := counts(w), a.counts
	for _, size := range [][]int32{whole, least} {
		a.counts = size
		if n := a.assign(); n.grade == fits {
			return n.admission
		}
	}
	return &logv1.Admission{}
}
