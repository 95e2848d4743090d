package state

import "github.com/tidwall/btree"

// workloadSet is workloads in an order of its own.
type workloadSet = btree.BTreeG[*Workload]

func newWorkloadSet(less func(a, b *Workload) bool) *workloadSet {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

// roster is workloads by arrival. It keeps that number beside each, so that a search need not
// fetch them from memory. The zero value is empty.
type roster struct{ byArrival btree.Map[uint64, *Workload] }

func (r *roster) add(w *Workload)    { r.byArrival.Set(w.arrival, w) }
func (r *roster) remove(w *Workload) { r.byArrival.Delete(w.arrival) }
func (r *roster) len() int           { return r.byArrival.Len() }

func (r *roster) has(w *Workload) bool {
	_, found := r.byArrival.Get(w.arrival)
	return found
}

// first returns nil if it is empty.
func (r *roster) first() *Workload {
	_, w, _ := r.byArrival.Min()
	return w
}

func (r *roster) all(yield func(*Workload) bool) {
	r.byArrival.Scan(func(_ uint64, w *Workload) bool { return yield(w) })
}
