package state

import (
	"unique"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Shape is the waiting workloads of one LocalQueue that need exactly the same, at
// one priority. If the first cannot start, none can, so a pass need not look at the others.
type Shape struct {
	// Key is equal for equal needs, across queues too.
	Key string
	// Floor is, for each resource, the most that one pod set needs at the least size that it allows.
	Floor     []Need
	workloads workloadSet
	queue     *LocalQueue
	needs     needs // under which State.shapes has it, if it does
}

// Need is an amount of a resource.
type Need struct {
	Resource string
	Amount   int64
}

// AtLeast raises the amount of a resource in a list, or adds it.
func AtLeast(needs []Need, resource string, amount int64) []Need {
	for i := range needs {
		if needs[i].Resource == resource {
			needs[i].Amount = max(needs[i].Amount, amount)
			return needs
		}
	}
	return append(needs, Need{resource, amount})
}

func floorOf(w *Workload) (floor []Need) {
	for i, podSet := range w.Fact.Demand.GetPodSets() {
		pods := w.Pods(i)
		if podSet.MinCount > 0 {
			pods = min(pods, podSet.MinCount)
		}
		for _, request := range w.Requests(i) {
			// With one copy of each name, a pass over many shapes finds it in the processor's cache.
			floor = AtLeast(floor, unique.Make(request.Resource).Value(), request.Amount*int64(pods))
		}
	}
	return floor
}

// Cursor returns a cursor on the first of its workloads in base order.
func (sh *Shape) Cursor() btree.IterG[*Workload] {
	cursor := sh.workloads.Iter()
	cursor.First()
	return cursor
}

// First returns the first of its workloads in base order.
func (sh *Shape) First() *Workload {
	w, _ := sh.workloads.Min()
	return w
}

// At returns its ith workload in base order, in logarithmic time.
func (sh *Shape) At(i int) *Workload {
	w, _ := sh.workloads.GetAt(i)
	return w
}

// Len counts its workloads.
func (sh *Shape) Len() int { return sh.workloads.Len() }

func (s *State) enqueue(w *Workload) {
	shape := s.shapeFor(w)
	shape.workloads.Load(w) // which is quick for one that goes last, as most do
	w.shape = shape
	shape.queue.waiting++
	s.touch(shape.queue)
}

func (s *State) dequeue(w *Workload) {
	lq, shape := w.Queue(), w.shape
	if lq == nil {
		return
	}
	if shape.First() == w {
		shape.workloads.PopMin()
	} else {
		shape.workloads.Delete(w)
	}
	if shape.Len() == 0 {
		lq.shapes.Delete(shape.Key)
		delete(s.shapes, shape.needs)
	}
	lq.waiting--
	w.shape = nil
	s.touch(lq)
	s.pruneLocalQueue(lq)
}

// needs settles the queue and shape of a workload that has no charges or reclaimable pods.
type needs struct {
	namespace                     string
	demand                        *logv1.Demand
	priority, maxExecutionSeconds int32
}

// shapeFor finds or makes w's shape. Equal demands are usually one message, which saves
// working out the key.
func (s *State) shapeFor(w *Workload) *Shape {
	plain := w.Fact.Demand != nil && len(w.Fact.Charges)+len(w.Fact.Reclaimable) == 0
	n := needs{w.Object.Namespace, w.Fact.Demand, w.Priority, w.Fact.MaxExecutionSeconds}
	if shape := s.shapes[n]; plain && shape != nil {
		return shape
	}
	lq, key := s.ensureLocalQueue(w.Object.Namespace, w.Fact.Demand.GetQueue()), shapeKey(w)
	shape, found := lq.shapes.Get(key)
	if !found {
		shape = &Shape{Key: key, Floor: floorOf(w), workloads: *newWorkloadSet(Precedes), queue: lq}
		lq.shapes.Set(key, shape)
	}
	if plain {
		delete(s.shapes, shape.needs)
		s.shapes[n], shape.needs = shape, n
	}
	return shape
}

func shapeKey(w *Workload) string {
	needs := &logv1.Workload{
		Demand: &logv1.Demand{PodSets: w.Fact.Demand.GetPodSets()}, Reclaimable: w.Fact.Reclaimable, Charges: w.Fact.Charges,
		Priority: &logv1.Workload_PriorityValue{PriorityValue: w.Priority}, MaxExecutionSeconds: w.Fact.MaxExecutionSeconds,
	}
	key, err := proto.MarshalOptions{Deterministic: true}.Marshal(needs)
	if err != nil {
		panic(err) // these messages were unmarshalled a moment ago
	}
	return string(key)
}
