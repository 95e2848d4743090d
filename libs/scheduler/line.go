package scheduler

import (
	"container/heap"
	"time"

	"github.com/tidwall/btree"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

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
