package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Reasons for a stop. The first three are Kueue's.
const (
	StopDeactivated     = "Deactivated"
	StopClusterQueue    = "ClusterQueueStopped"
	StopLocalQueue      = "LocalQueueStopped"
	StopWorkloadDeleted = "WorkloadDeleted"
	StopSpecChanged     = "SpecChanged"
	StopSuspended       = "Suspended"
	StopNotAdmitted     = "NotAdmitted"
)

// Kueue's reasons for having no quota.
const (
	ReasonPending      = "Pending"
	ReasonInadmissible = "Inadmissible"
)

// Workload is a job, or a Workload object that stands alone, and what was decided
// about it. It waits in line, holds a Reservation, is Held, or has finished.
type Workload struct {
	Object *logv1.Object
	Fact   *logv1.Workload
	// Gone says that the object was deleted, and only its pods keep it here.
	Gone bool

	// Priority is the one that it is ordered by. ClassPriority is what its class
	// gives it, which an edit of its Workload object can override.
	Priority, ClassPriority int32
	// Class is the priority class that it resolved to, if any.
	Class Name

	// Epoch counts the starts and stops decided. The object's stamp follows it.
	Epoch       uint64
	Reservation *Reservation
	// Stop is set if the latest epoch is a stop.
	Stop *Stop
	// Evictions counts the stops that took quota from it, by reason.
	Evictions map[string]int32
	// Refusal is set from a refused start until one succeeds or its demand changes.
	Refusal *Refusal

	// Held is why it stays out of line although it has no quota, or nil.
	Held *Cause
	// StopCause is why it must be stopped, or nil. The scheduler does that.
	StopCause *Cause

	arrival  uint64
	revision uint64
	line     *LocalQueue // with shape, set while it waits
	shape    *Shape
}

// Stop is a decided eviction.
type Stop struct {
	Cause
	Time time.Time
	// Done says that a fact has shown the stop's epoch and no pods.
	Done bool
}

// Refusal is the API server's answer to the last start.
type Refusal struct {
	Message string
	Count   int
	RetryAt time.Time
}

// Waiting reports whether it is in its LocalQueue's line.
func (w *Workload) Waiting() bool { return w.line != nil }

// Stopping reports whether a stop has been decided and is not yet complete.
func (w *Workload) Stopping() bool { return w.Stop != nil && !w.Stop.Done }

// Standalone reports whether it is a Workload object rather than a job.
func (w *Workload) Standalone() bool { return w.Fact.Framework == "" }

// Pods returns how many pods of its ith pod set it still needs.
func (w *Workload) Pods(i int) int32 {
	podSets := w.Fact.Demand.GetPodSets()
	switch {
	case i >= len(podSets):
		return 0
	case i >= len(w.Fact.Reclaimable):
		return podSets[i].Count
	}
	return max(0, podSets[i].Count-w.Fact.Reclaimable[i])
}

// Precedes is the base order: higher priority, then older. Kubernetes keeps
// creation times to the second, so arrival in the log breaks the ties.
func Precedes(a, b *Workload) bool {
	return cmp.Or(
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(a.Fact.CreatedUnix, b.Fact.CreatedUnix),
		cmp.Compare(a.arrival, b.arrival),
	) < 0
}

func arrivedBefore(a, b *Workload) bool { return a.arrival < b.arrival }

func retriesBefore(a, b *Workload) bool {
	return cmp.Or(a.Refusal.RetryAt.Compare(b.Refusal.RetryAt), cmp.Compare(a.arrival, b.arrival)) < 0
}

type workloadSet = btree.BTreeG[*Workload]

func newWorkloadSet(less func(a, b *Workload) bool) *workloadSet {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

// update is the only way to change a workload. It takes w out of every index,
// whose keys the change may alter, and then derives its place anew.
func (s *State) update(w *Workload, change func()) {
	s.unindex(w)
	change()

	fact, edit := w.Fact, s.editOf(w)
	if w.Stopping() && fact.StampEpoch >= w.Epoch && !fact.Running && !fact.Draining {
		w.Stop.Done = true
	}
	if fact.Finished != nil || w.Stop != nil && w.Stop.Done {
		s.release(w)
	}
	s.shrink(w)
	unresolved := s.resolvePriority(w, edit)

	w.Held, w.StopCause = nil, nil
	if fact.Finished != nil || w.Gone {
		return
	}
	if w.StopCause = s.whyStop(w, edit); w.StopCause != nil {
		s.unjustified.Set(w)
	}
	if w.Reservation != nil {
		return
	}
	if w.Refusal != nil && w.Refusal.RetryAt.After(s.Time) {
		s.backingOff.Set(w)
	}
	if w.Held = cmp.Or(s.whyHeld(w, edit), unresolved); w.Held == nil {
		s.enqueue(w)
	}
}

func (s *State) unindex(w *Workload) {
	s.dequeue(w)
	s.unjustified.Delete(w)
	if w.Refusal != nil {
		s.backingOff.Delete(w)
	}
	w.revision = s.Sequence
	s.effects.Workloads = append(s.effects.Workloads, w)
}

// updateAll looks at every workload, so it is for rare changes only.
func (s *State) updateAll(affected func(*Workload) bool) {
	var found []*Workload
	for _, w := range s.workloads {
		if affected(w) {
			found = append(found, w)
		}
	}
	slices.SortFunc(found, func(a, b *Workload) int { return cmp.Compare(a.arrival, b.arrival) })
	for _, w := range found {
		s.update(w, func() {})
	}
}

// reviewHolders lets a queue's new stop policy reach the workloads that it runs.
func (s *State) reviewHolders(l *Ledger) {
	for _, w := range l.holders.Items() {
		s.update(w, func() {})
	}
}

func (s *State) observeWorkload(o *logv1.Object) {
	fact := o.GetWorkload()
	w := s.workloads[o.Uid]
	if w == nil {
		s.arrivals++
		w = &Workload{Object: o, Fact: fact, arrival: s.arrivals}
		s.workloads[o.Uid] = w
	}
	s.update(w, func() {
		changed := !proto.Equal(w.Fact.Demand, fact.Demand)
		if changed && w.Reservation != nil {
			w.Reservation.outdated = true
		}
		if changed || fact.Running {
			w.Refusal = nil
		}
		w.Object, w.Fact = o, fact
	})
}

func (s *State) removeWorkload(w *Workload) {
	s.unindex(w)
	s.release(w)
	delete(s.workloads, w.Object.Uid)
}

// editOf returns what has been edited on a job's Workload object, or nil.
func (s *State) editOf(w *Workload) *logv1.WorkloadEdit {
	edit := s.named[Name{KindWorkload, w.Object.Namespace, w.Fact.WorkloadName}].GetWorkloadEdit()
	if edit.GetJobUid() != w.Object.Uid {
		return nil
	}
	return edit
}

// resolvePriority returns a cause if w names a class that it has never found. A
// class that is deleted later leaves its value behind, as it does in a Pod.
func (s *State) resolvePriority(w *Workload, edit *logv1.WorkloadEdit) (unresolved *Cause) {
	var class Name
	switch p := w.Fact.Priority.(type) {
	case *logv1.Workload_WorkloadPriorityClass:
		class = Name{Kind: KindWorkloadPriorityClass, Name: p.WorkloadPriorityClass}
	case *logv1.Workload_PodPriorityClass:
		class = Name{Kind: KindPodPriorityClass, Name: p.PodPriorityClass}
	case nil:
		class = Name{Kind: KindPodPriorityClass, Name: s.podDefault}
	}
	switch o := s.named[class]; {
	case class.Name == "":
		w.Class, w.ClassPriority = Name{}, w.Fact.GetPriorityValue()
	case o != nil:
		w.Class, w.ClassPriority = class, cmp.Or(o.GetWorkloadPriorityClass(), o.GetPodPriorityClass()).Value
	case class != w.Class:
		w.Class, w.ClassPriority = Name{}, 0
		unresolved = &Cause{ReasonInadmissible, fmt.Sprintf("%s %s does not exist", class.Kind, class.Name)}
	}
	w.Priority = w.ClassPriority
	if edit != nil && edit.Priority != nil {
		w.Priority = *edit.Priority
	}
	return unresolved
}

func (s *State) whyHeld(w *Workload, edit *logv1.WorkloadEdit) *Cause {
	switch fact := w.Fact; {
	case fact.Inactive || edit.GetInactive():
		return &Cause{ReasonPending, "The workload is deactivated"}
	case edit.GetDeleting():
		return &Cause{ReasonPending, "The Workload is being deleted"}
	case fact.Running || w.Stopping():
		return &Cause{ReasonPending, "The workload must stop before it can be admitted"}
	case fact.Blocked != nil:
		return &Cause{fact.Blocked.Reason, fact.Blocked.Message}
	case fact.WantsTopology && !s.Policy.GetTopologyOnQuotaAlone():
		return &Cause{ReasonInadmissible, "Topology-aware placement is not supported (see --topology-on-quota-alone)"}
	case w.Refusal != nil && w.Refusal.RetryAt.After(s.Time):
		return &Cause{"FailedToStart", fmt.Sprintf("The API server refused the start, which will be tried again after %s: %s",
			w.Refusal.RetryAt.Format(time.RFC3339), w.Refusal.Message)}
	}
	return nil
}

func (s *State) whyStop(w *Workload, edit *logv1.WorkloadEdit) *Cause {
	const drain = logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN
	switch fact, r := w.Fact, w.Reservation; {
	case w.Stopping(), r == nil && !fact.Running:
		return nil
	case r == nil:
		return &Cause{StopNotAdmitted, "It was running without an admission"}
	case fact.Inactive || edit.GetInactive():
		return &Cause{StopDeactivated, "The workload is deactivated"}
	case edit.GetDeleting():
		return &Cause{StopWorkloadDeleted, "Its Workload was deleted"}
	case r.ClusterQueue.Spec.GetStopPolicy() == drain:
		return &Cause{StopClusterQueue, "The ClusterQueue is stopped"}
	case r.LocalQueue.Spec.GetStopPolicy() == drain:
		return &Cause{StopLocalQueue, "The LocalQueue is stopped"}
	case r.outdated:
		return &Cause{StopSpecChanged, "Its queue or pods changed after it was admitted"}
	case !w.Standalone() && !fact.Running && fact.StampEpoch == w.Epoch:
		// While suspended its template can be edited, so it must be admitted afresh.
		return &Cause{StopSuspended, "It was suspended after it was started"}
	}
	return nil
}
