package scheduler

import (
	"math/bits"
	"slices"
	"sort"

	"usher.dev/usher/libs/state"
)

// This file finds a place behind a Lineup's front by halving. What it spares is looks at workloads,
// each of which misses the processor's cache. Its invariants:
//
//   - The place sought lies between lo and hi in every run, and a search only narrows those.
//   - Which workloads it looks at decides how soon it ends, never where.

// cut is an index in each of a strand's runs, such that all below go before all the others.
type cut []int

func (c cut) sum() (total int) {
	for _, index := range c {
		total += index
	}
	return total
}

// searchCost is how many steps are worth trying before a search, which looks into every run.
// So where nearly every workload has its own shape, there is none.
func (s *strand) searchCost() int { return 2 * len(s.runs) }

// bounds returns where it is, and its end.
func (s *strand) bounds() (lo, hi cut) {
	lo, hi = make(cut, len(s.runs)), make(cut, len(s.runs))
	for i, r := range s.runs {
		lo[i], hi[i] = r.at, r.end
	}
	return lo, hi
}

func (s *strand) moveTo(c cut) {
	for i := range s.runs {
		s.pass(&s.runs[i], c[i]-s.runs[i].at)
	}
	s.reopen()
}

// interval is what a search has left of a run, and the workload in the middle of that.
type interval struct {
	lo, middle, hi int
	rank           state.Rank
}

// middleOf returns the roundest index from lo up to hi, or lo if there is none. That halves as well as
// the mean, and makes one search after another look at the same few, which are then in the cache.
func middleOf(lo, hi int) int {
	if hi-lo < 2 {
		return lo
	}
	shift := bits.Len(uint(max(lo-1, 0)^(hi-1))) - 1
	return (hi - 1) >> shift << shift
}

// search returns the cut that ends those who are ahead, which must lie between two others.
//
// It takes the score that the LocalQueue would have after all below the middles. The earliest of the
// middles has no more than that at its turn, so it is ahead if it would be with that score. If not,
// the latest is not ahead, since it has no less. Either way one look halves an interval. The latest can have
// less only if it precedes one that was found to be ahead, and then so does the earliest, which settles it.
func (s *strand) search(lo, hi cut, ahead func(key) bool) cut {
	found, owed, left := slices.Clone(lo), slices.Clone(s.owed), make([]interval, len(lo))
	open := make([]int, 0, len(lo)) // the runs that have any left, by the rank of their middles
	narrow := func(run, lo, hi int) {
		v, middle := &left[run], middleOf(lo, hi)
		s.charge(owed, &s.runs[run], middle-v.middle)
		if v.lo, v.middle, v.hi = lo, middle, hi; lo == hi {
			found[run] = lo
			return
		}
		v.rank = s.lineup.look(s.runs[run].shape, middle).Rank()
		open = slices.Insert(open, sort.Search(len(open), func(i int) bool { return v.rank.Before(left[open[i]].rank) }), run)
	}
	for run := range s.runs {
		left[run].middle = s.runs[run].at
		narrow(run, lo[run], hi[run])
	}
	var furthest state.Rank // of those found to be ahead, if there are some
	for some := false; len(open) > 0; {
		earliest, latest := open[0], open[len(open)-1]
		rank := left[earliest].rank
		if known := some && rank.Before(furthest); known || ahead(s.keyOf(rank, owed)) {
			if !known {
				furthest, some = rank, true
			}
			open = slices.Delete(open, 0, 1)
			narrow(earliest, left[earliest].middle+1, left[earliest].hi)
		} else {
			open = open[:len(open)-1]
			narrow(latest, left[latest].lo, left[latest].middle)
		}
	}
	return found
}

// pivot takes the run that has the nth of those between two cuts, and returns the key of its middle one.
func (s *strand) pivot(lo, hi cut, nth int) key {
	in := 0
	for ; nth >= hi[in]-lo[in]; in++ {
		nth -= hi[in] - lo[in]
	}
	rank, owed := s.lineup.look(s.runs[in].shape, (lo[in]+hi[in])/2).Rank(), slices.Clone(s.owed)
	for i := range s.runs {
		r := &s.runs[i]
		s.charge(owed, r, s.lineup.below(r.shape, lo[i], hi[i], rank)-r.at)
	}
	return s.keyOf(rank, owed)
}

// approach searches for a place from which it is quicker to step until goal are passed.
func (k *Walker) approach(goal int) {
	near := 0
	for _, s := range k.open {
		near += 2 * s.searchCost()
	}
	if goal-k.passed <= near {
		return
	}
	lo, hi := make([]cut, len(k.open)), make([]cut, len(k.open))
	for i, s := range k.open {
		lo[i], hi[i] = s.bounds()
	}
	// From here on, places are counted as sums of indexes.
	start := sumAll(lo)
	goal = min(start+goal-k.passed, sumAll(hi))
	for goal-sumAll(lo) > near {
		in, nth := 0, k.lineup.pick(sumAll(hi)-sumAll(lo))
		for ; nth >= hi[in].sum()-lo[in].sum(); in++ {
			nth -= hi[in].sum() - lo[in].sum()
		}
		pivot, middle := k.open[in].pivot(lo[in], hi[in], nth), make([]cut, len(k.open))
		for i, s := range k.open {
			if k.lineup.spent() {
				return
			}
			middle[i] = s.search(lo[i], hi[i], func(other key) bool { return other.before(pivot) })
		}
		if sumAll(middle) <= goal {
			lo = middle
		} else {
			hi = middle
		}
	}
	for i, s := range k.open {
		s.moveTo(lo[i])
	}
	k.passed += sumAll(lo) - start
	k.reopen()
}

func sumAll(cuts []cut) (total int) {
	for _, c := range cuts {
		total += c.sum()
	}
	return total
}
