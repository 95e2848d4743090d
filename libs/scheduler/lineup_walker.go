package scheduler

import (
	"container/heap"
	"slices"

	"usher.dev/usher/libs/state"
)

// Walker goes forward through the workloads that some LocalQueues have in a Lineup.
type Walker struct {
	lineup *Lineup
	wanted func(*state.LocalQueue) bool

	front   []*state.Workload
	at      int                       // in front
	inFront map[*state.LocalQueue]int // how many of each it has passed there
	passed  int

	// These are nil until it leaves the front.
	strands []*strand
	byQueue map[*state.LocalQueue]*strand
	open    minHeap[*strand]
}

// Walk starts at the head of the line. If wanted is nil, all LocalQueues are.
func (l *Lineup) Walk(wanted func(*state.LocalQueue) bool) *Walker {
	if wanted == nil {
		wanted = func(*state.LocalQueue) bool { return true }
	}
	front := slices.DeleteFunc(slices.Clone(l.front), func(w *state.Workload) bool { return !wanted(w.Queue()) })
	return &Walker{lineup: l, wanted: wanted, front: front, inFront: map[*state.LocalQueue]int{}}
}

// Nearest returns, in order, up to n workloads of the wanted LocalQueues that are next ahead of w, which is of one.
func (l *Lineup) Nearest(w *state.Workload, n int, wanted func(*state.LocalQueue) bool) []*state.Workload {
	k := l.Walk(wanted)
	k.SkipTo(w)
	// Each step back takes the greatest of the strands' last keys.
	var nearest []*state.Workload
	var lasts minHeap[last]
	for _, s := range k.strands {
		if s.passed > 0 {
			lasts = append(lasts, s.stepBack())
		}
	}
	for heap.Init(&lasts); len(nearest) < n && len(lasts) > 0; {
		s := lasts[0].strand
		nearest = append(nearest, lasts[0].workload)
		more := s.passed > 0
		if more {
			lasts[0] = s.stepBack()
		}
		lasts.settleTop(more)
	}
	slices.Reverse(nearest)
	return append(k.front[max(0, k.at-(n-len(nearest))):k.at], nearest...)
}

// Passed counts those that it has left behind.
func (k *Walker) Passed() int { return k.passed }

// PassedOf counts those of one LocalQueue.
func (k *Walker) PassedOf(lq *state.LocalQueue) int {
	if s := k.byQueue[lq]; s != nil {
		return k.inFront[lq] + s.passed
	}
	return k.inFront[lq]
}

// Groups yields those that it has passed, as the last of a group and its size. A group is
// of one shape, and a claimant is alone in its own.
func (k *Walker) Groups(yield func(last *state.Workload, size int) bool) {
	for _, w := range k.front[:k.at] {
		if !yield(w, 1) {
			return
		}
	}
	for _, s := range k.strands {
		for _, r := range s.runs {
			if r.at > r.from && !yield(k.lineup.look(r.shape, r.at-1), r.at-r.from) {
				return
			}
		}
	}
}

// Rest yields those that are left, and passes each after it has yielded it.
func (k *Walker) Rest(yield func(*state.Workload) bool) {
	for ; k.at < len(k.front); k.passFront(1) {
		if !yield(k.front[k.at]) {
			return
		}
	}
	for k.leaveFront(); k.goesOn(); k.moveTop((*strand).step) {
		if !yield(k.open[0].open[0].head) {
			return
		}
	}
}

// Skip passes the next n, or all that are left.
func (k *Walker) Skip(n int) {
	goal := k.passed + n
	if k.passFront(min(n, len(k.front)-k.at)); k.passed == goal {
		return
	}
	k.leaveFront()
	for k.approach(goal); k.passed < goal && k.goesOn(); {
		k.moveTop((*strand).step)
	}
}

// SkipTo passes all who are ahead of w, which must be among those left.
func (k *Walker) SkipTo(w *state.Workload) {
	if i := slices.Index(k.front[k.at:], w); i >= 0 {
		k.passFront(i)
		return
	}
	k.passFront(len(k.front) - k.at)
	k.leaveFront()
	own, rank := k.byQueue[w.Queue()], w.Rank()
	for k.goesOn() && k.open[0].next.rank != rank {
		k.moveTop(func(s *strand) {
			if s == own {
				s.skipWhile(func(other key) bool { return other.rank.Before(rank) })
			} else {
				s.skipWhile(func(other key) bool { return other.before(own.next) })
			}
		})
	}
}

// Omit passes each LocalQueue's workloads up to and including a rank, if it has one, wherever they stand behind
// the front. It is for a listing that goes on from an earlier state of the line. Passed is then no position.
func (k *Walker) Omit(upTo func(*state.LocalQueue) (state.Rank, bool)) {
	k.leaveFront()
	for _, s := range k.open {
		if rank, found := upTo(s.queue); found && !k.lineup.spent() {
			s.skipWhile(func(other key) bool { return !rank.Before(other.rank) })
		}
	}
	k.reopen()
}

func (k *Walker) passFront(n int) {
	for _, w := range k.front[k.at:][:n] {
		k.inFront[w.Queue()]++
	}
	k.at, k.passed = k.at+n, k.passed+n
}

func (k *Walker) leaveFront() {
	if k.byQueue != nil {
		return
	}
	k.byQueue = map[*state.LocalQueue]*strand{}
	for _, t := range k.lineup.rest.tenants {
		if k.wanted(t.queue) && !k.lineup.spent() {
			k.byQueue[t.queue] = k.lineup.newStrand(t)
			k.strands = append(k.strands, k.byQueue[t.queue])
		}
	}
	k.reopen()
}

func (k *Walker) reopen() {
	k.open = slices.DeleteFunc(slices.Clone(k.strands), func(s *strand) bool { return len(s.open) == 0 })
	heap.Init(&k.open)
}

func (k *Walker) goesOn() bool { return len(k.open) > 0 && !k.lineup.spent() }

func (k *Walker) moveTop(move func(*strand)) {
	s := k.open[0]
	before := s.passed
	move(s)
	k.passed += s.passed - before
	k.open.settleTop(len(s.open) > 0)
}
