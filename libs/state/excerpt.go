package state

import (
	"cmp"
	"iter"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Excerpt is a snapshot of a part of the state: the ClusterQueues, workloads and LocalQueues
// given, and the definitions that those depend on. Whatever a workload needs of queues that
// are not given is left undefined. It takes no time over the workloads that it leaves out.
// In an excerpt Usher decides, even while the cluster is Kueue's to schedule.
func (s *State) Excerpt(clusterQueues []*ClusterQueue, workloads []*Workload, localQueues []*LocalQueue) *logv1.Snapshot {
	excerpt := s.saveHead()
	wanted := map[Name]bool{}
	keep := func(name Name) {
		if o := s.named.get(name); o != nil && !wanted[name] {
			wanted[name], excerpt.Objects = true, append(excerpt.Objects, o)
		}
	}
	for o := range s.named.all() {
		if name := nameOf(o); name.Namespace == "" && name.Kind != KindNamespace && name.Kind != KindClusterQueue && name.Kind != KindKueue {
			keep(name)
		}
	}
	for _, cq := range clusterQueues {
		keep(Name{Kind: KindClusterQueue, Name: cq.Name})
		excerpt.ClusterQueues = append(excerpt.ClusterQueues, cq.save())
	}
	queues := map[*LocalQueue]bool{}
	keepQueue := func(lq *LocalQueue) {
		if lq != nil && !queues[lq] {
			queues[lq] = true
			keep(Name{KindLocalQueue, lq.Namespace, lq.Name})
			keep(Name{Kind: KindNamespace, Name: lq.Namespace})
			excerpt.LocalQueues = append(excerpt.LocalQueues, lq.save())
		}
	}
	for _, lq := range localQueues {
		keepQueue(lq)
	}
	for _, w := range workloads {
		excerpt.Workloads = append(excerpt.Workloads, w.save())
		if keepQueue(s.QueueNamedBy(w)); w.Reservation != nil {
			keepQueue(w.Reservation.LocalQueue)
		}
		if s.editOf(w) != nil {
			keep(Name{KindWorkload, w.Object.Namespace, w.Fact.WorkloadName})
		}
	}
	slices.SortFunc(excerpt.Objects, func(a, b *logv1.Object) int { return cmp.Compare(a.Uid, b.Uid) })
	return excerpt
}

// Shape returns those that wait with it for exactly the same, or nil.
func (w *Workload) Shape() *Shape { return w.shape }

// QueueNamedBy returns the LocalQueue that w asks for, whether or not it is in line, or nil.
func (s *State) QueueNamedBy(w *Workload) *LocalQueue {
	if w.Waiting() {
		return w.Queue()
	}
	return s.LocalQueue(w.Object.Namespace, w.Fact.Demand.GetQueue())
}

// Returning reports whether it is Held for a reason that ends by itself: a stop or a backoff.
// Another may lie behind that one.
func (s *State) Returning(w *Workload) bool {
	return w.Held != nil && !w.Unreachable &&
		(w.Stopping() || w.StopCause != nil || w.requeueAt().After(s.VouchedAt) || w.retryAt().After(s.VouchedAt))
}

// AllReturning yields, by arrival, the workloads that are Returning.
func (s *State) AllReturning() iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		s.held.all(func(w *Workload) bool { return !s.Returning(w) || yield(w) })
	}
}

// Revised is the last record that changed w, or the definition of a queue that it waits in.
func (s *State) Revised(w *Workload) uint64 {
	if lq := s.QueueNamedBy(w); lq != nil {
		return max(w.revision, lq.revision)
	}
	return w.revision
}

// NamespaceLabels returns a namespace's labels, which never change, or nil.
func (s *State) NamespaceLabels(name string) map[string]string {
	return s.named.get(Name{Kind: KindNamespace, Name: name}).GetCoreNamespace().GetLabels()
}
