package scheduler

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/state"
)

// key sorts the workloads behind a Lineup's front. No two are equal.
type key struct {
	selected bool
	score    float64 // its LocalQueue's, at its turn
	rank     state.Rank
}

func (k key) before(other key) bool {
	if k.selected != other.selected {
		return k.selected
	}
	if order := cmp.Compare(k.score, other.score); order != 0 {
		return order < 0
	}
	return k.rank.Before(other.rank)
}

// run is a shape's workloads from one index up to another, of which those below at are passed.
type run struct {
	shape         *state.Shape
	from, at, end int
	head          *state.Workload // the one at at
	rank          state.Rank      // its
	penalty       *penalty        // nil until it is needed
}

func (r *run) Before(other *run) bool { return r.rank.Before(other.rank) }

// strand is one LocalQueue's part of the line behind the front, and how far a Walker has come in it.
type strand struct {
	lineup     *Lineup
	queue      *state.LocalQueue
	unweighted float64 // its score at weight one, after the front
	runs       []run

	open   minHeap[*run]
	passed int
	owed   []fairshare.Total // the penalties of those passed
	next   key               // that of the first not passed, if one is open
}

func (s *strand) Before(other *strand) bool { return s.next.before(other.next) }

func (l *Lineup) newStrand(t *tenant) *strand {
	s := &strand{lineup: l, queue: t.queue, runs: make([]run, 0, len(t.shapes)), owed: make([]fairshare.Total, len(l.tariff))}
	if l.rest.cq.FairSharing {
		s.unweighted = l.rest.cq.Scale.Score(&t.account, 1)
	}
	for _, c := range t.shapes {
		s.addRuns(c.shape)
	}
	s.reopen()
	return s
}

// addRuns covers what the front has left of a shape. A claimant is unlike the others, so it
// gets a run to itself, or none if it has gone to the front.
func (s *strand) addRuns(shape *state.Shape) {
	indexOf := func(w *state.Workload) int { return s.lineup.below(shape, 0, shape.Len(), w.Rank()) }
	add := func(from, end int) {
		if from < end {
			s.runs = append(s.runs, run{shape: shape, from: from, at: from, end: end})
		}
	}
	from, claimants := s.lineup.moved[shape], s.lineup.claimants[shape]
	slices.SortFunc(claimants, func(a, b *state.Workload) int { return indexOf(a) - indexOf(b) })
	for _, w := range claimants {
		if i := indexOf(w); i >= from {
			if add(from, i); !goesFirst(w) {
				add(i, i+1)
			}
			from = i + 1
		}
	}
	add(from, shape.Len())
}

func (l *Lineup) look(shape *state.Shape, i int) *state.Workload {
	l.unpaid++
	return shape.At(i)
}

// below returns the first index from lo on whose workload does not go before rank, or hi.
func (l *Lineup) below(shape *state.Shape, lo, hi int, rank state.Rank) int {
	return lo + sort.Search(hi-lo, func(i int) bool { return !l.look(shape, lo+i).Rank().Before(rank) })
}

func (s *strand) keyOf(rank state.Rank, owed []fairshare.Total) key {
	k := key{selected: s.queue.Selected, rank: rank}
	if s.lineup.rest.cq.FairSharing {
		k.score = s.lineup.tariff.Score(s.unweighted, owed, s.queue.Spec.Weight)
	}
	return k
}

// charge adds the penalties of n of a run. A negative n takes them back.
func (s *strand) charge(owed []fairshare.Total, r *run, n int) {
	if n == 0 {
		return
	}
	if r.penalty == nil {
		r.penalty = s.lineup.penaltyOf(r.shape)
	}
	for i, amount := range r.penalty.amounts {
		owed[i].Add(amount, n)
	}
}

// pass moves past n of a run, and leaves it to the caller to put the runs in order.
func (s *strand) pass(r *run, n int) {
	s.charge(s.owed, r, n)
	r.at, s.passed = r.at+n, s.passed+n
}

// load reads a run's head, and reports whether it has one.
func (s *strand) load(r *run) bool {
	if r.at < r.end {
		r.head = s.lineup.look(r.shape, r.at)
		r.rank = r.head.Rank()
	}
	return r.at < r.end
}

func (s *strand) reopen() {
	s.open = slices.Grow(s.open[:0], len(s.runs))
	for i := range s.runs {
		if r := &s.runs[i]; s.load(r) {
			s.open = append(s.open, r)
		}
	}
	heap.Init(&s.open)
	s.rekey()
}

func (s *strand) rekey() {
	if len(s.open) > 0 {
		s.next = s.keyOf(s.open[0].rank, s.owed)
	}
}

func (s *strand) step() {
	s.pass(s.open[0], 1)
	s.open.settleTop(s.load(s.open[0]))
	s.rekey()
}

// last is a workload that a strand has stepped back over. The later goes first.
type last struct {
	key
	strand   *strand
	workload *state.Workload
}

func (l last) Before(other last) bool { return other.before(l.key) }

// stepBack undoes the last step. The strand cannot go forward again.
func (s *strand) stepBack() last {
	var in *run
	var w *state.Workload
	for i := range s.runs {
		if r := &s.runs[i]; r.at > r.from {
			if other := s.lineup.look(r.shape, r.at-1); w == nil || state.Precedes(w, other) {
				in, w = r, other
			}
		}
	}
	s.pass(in, -1)
	return last{s.keyOf(w.Rank(), s.owed), s, w}
}

// skipWhile passes those that are ahead. Once that is false of a key, it must be of all later ones.
func (s *strand) skipWhile(ahead func(key) bool) {
	for steps := s.searchCost(); len(s.open) > 0 && ahead(s.next); steps-- {
		if steps == 0 {
			lo, hi := s.bounds()
			s.moveTo(s.search(lo, hi, ahead))
			return
		}
		s.step()
	}
}
