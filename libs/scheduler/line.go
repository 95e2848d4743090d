package scheduler

import (
	"container/heap"
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Line yields a ClusterQueue's pending workloads in the order in which they would
// be admitted if there were room for all, coming entry penalties included. Those
// that have preempted come first, as they do in a pass.
func Line(s *state.State, cq *state.ClusterQueue, now time.Time) iter.Seq[*state.Workload] {
	return func(yield func(*state.Workload) bool) {
		line := newLine(s, cq, now)
		for w := range s.Claimants() {
			if w.Queue().ClusterQueue == cq && admits(w.Queue()) {
				if !yield(w) {
					return
				}
				line.charge(slices.IndexFunc(line.tenants, func(t *tenant) bool { return t.queue == w.Queue() }), w.Claim)
				heap.Init(&line.tenants)
			}
		}
		admissions := map[*state.Shape]*logv1.Admission{}
		for !line.empty() {
			t, shape, w := line.head()
			if w.Claim != nil && admits(t.queue) {
				line.skip()
				continue
			}
			if !yield(w) {
				return
			}
			if admissions[shape] == nil && cq.FairSharing && cq.Inactive == nil {
				admissions[shape] = (&pass{state: s}).givenAlone(w)
			}
			line.take(admissions[shape])
		}
	}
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

// line merges the sorted shapes of each LocalQueue, and those queues by score. It
// is built for one pass, so no heap ever holds a key that has changed under it.
type line struct {
	cq      *state.ClusterQueue
	state   *state.State
	tenants minHeap[*tenant]
}

// tenant is a LocalQueue as one pass sees it.
type tenant struct {
	queue   *state.LocalQueue
	account fairshare.Account // a copy, which takes the pass's entry penalties
	score   float64           // zero without fair sharing
	shapes  minHeap[*cursor]
}

type cursor struct {
	shape *state.Shape
	btree.IterG[*state.Workload]
}

func (c *cursor) Before(other *cursor) bool { return state.Precedes(c.Item(), other.Item()) }

func (t *tenant) Before(other *tenant) bool {
	switch {
	case t.queue.Selected != other.queue.Selected:
		return t.queue.Selected
	case t.score != other.score:
		return t.score < other.score
	}
	return t.shapes[0].Before(other.shapes[0])
}

func newLine(s *state.State, cq *state.ClusterQueue, now time.Time) *line {
	// An account cannot be read as of a time before its last change.
	if now.Before(s.Time) {
		now = s.Time
	}
	l := &line{cq: cq, state: s}
	for lq := range cq.LocalQueues() {
		if lq.Pending() == 0 {
			continue
		}
		t := &tenant{queue: lq}
		for shape := range lq.Shapes() {
			t.shapes = append(t.shapes, &cursor{shape, shape.Cursor()})
		}
		heap.Init(&t.shapes)
		if cq.FairSharing {
			t.account = lq.Account.At(now, s.Aging)
			t.score = cq.Scale.Score(&t.account, lq.Spec.Weight)
		}
		l.tenants = append(l.tenants, t)
	}
	heap.Init(&l.tenants)
	return l
}

func (l *line) empty() bool { return len(l.tenants) == 0 }

func (l *line) head() (*tenant, *state.Shape, *state.Workload) {
	t := l.tenants[0]
	return t, t.shapes[0].shape, t.shapes[0].Item()
}

// take moves past the head as admitted.
func (l *line) take(admission *logv1.Admission) {
	l.charge(0, admission)
	l.skip()
}

// charge leaves it to the caller to move the tenant to its new place.
func (l *line) charge(tenant int, admission *logv1.Admission) {
	if t := l.tenants[tenant]; l.cq.FairSharing {
		l.state.ChargeEntry(&t.account, admission)
		t.score = l.cq.Scale.Score(&t.account, t.queue.Spec.Weight)
	}
}

// skip moves past the head alone.
func (l *line) skip() {
	t := l.tenants[0]
	t.shapes.settleTop(t.shapes[0].Next())
	l.tenants.settleTop(len(t.shapes) > 0)
}

// skipShape moves past the head and all like it in its LocalQueue.
func (l *line) skipShape() {
	t := l.tenants[0]
	t.shapes.settleTop(false)
	l.tenants.settleTop(len(t.shapes) > 0)
}

type minHeap[T interface{ Before(T) bool }] []T

// settleTop moves the changed top item to its place, or drops it.
func (h *minHeap[T]) settleTop(keep bool) {
	if keep {
		heap.Fix(h, 0)
	} else {
		heap.Pop(h)
	}
}

func (h *minHeap[T]) Len() int           { return len(*h) }
func (h *minHeap[T]) Less(i, j int) bool { return (*h)[i].Before((*h)[j]) }
func (h *minHeap[T]) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *minHeap[T]) Push(item any)      { *h = append(*h, item.(T)) }
func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	*h = (*h)[:last]
	return item
}
