package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unique"

	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kueue's reasons for having no quota.
const (
	ReasonPending      = "Pending"
	ReasonInadmissible = "Inadmissible"
)

// Workload is a job, or a Workload object that stands alone, and what was decided
// about it. It waits in line, holds a Reservation, is Held, or has finished. There may be a
// million, so a field is worth its size in megabytes.
type Workload struct {
	Object *logv1.Object
	Fact   *logv1.Workload
	// Gone says that the object was deleted, and only its pods keep it here.
	Gone bool
	// Unreachable says that its framework is not available: Usher can neither start nor
	// stop it, and Fact may be out of date.
	Unreachable bool
	// Timeouts counts the evictions for pods that were not ready, since it was last inactive.
	Timeouts int32

	// Priority is the one that it is ordered by. ClassPriority is what its class
	// gives it, which an edit of its Workload object can override.
	Priority, ClassPriority int32
	class                   unique.Handle[Name]

	// QueuedUnix is the time that it is ordered by: its creation, or an eviction that
	// sent it to the back.
	QueuedUnix int64

	// Epoch counts the starts and stops decided. The object's stamp follows it.
	Epoch uint64
	// KueueEpoch is the last of them that was Kueue's doing. An earlier stamp says nothing of the object.
	KueueEpoch  uint64
	Reservation *Reservation
	// Stop is set if the latest epoch is a stop.
	Stop *Stop
	// Evictions counts the stops that took quota from it, by reason.
	Evictions map[string]int32
	// Refusal is set from a refused start until one succeeds or its demand changes.
	Refusal *Refusal
	// Ran is how long its past runs took.
	Ran time.Duration

	// Claim is what is held for it while its victims stop. It has one only in line.
	Claim *logv1.Admission
	// Claimed is the sequence of its latest preemption of others.
	Claimed uint64
	streak  *streak // nil until it has preempted

	// Held is why it stays out of line although it has no quota, or nil.
	Held *Cause
	// StopCause is why it must be stopped, or nil. The scheduler does that.
	StopCause *Cause

	arrival  uint64
	revision uint64
	deadline *time.Time
	shape    *Shape // set while it waits
}

// Refusal is the API server's answer to the last start.
type Refusal struct {
	Message string
	Count   int
	RetryAt time.Time
}

// Waiting reports whether it is in its LocalQueue's line.
func (w *Workload) Waiting() bool { return w.shape != nil }

// Stopping reports whether a stop has been decided and is not yet complete.
func (w *Workload) Stopping() bool { return w.Stop != nil && !w.Stop.Done }

// Leaving reports whether it holds quota that it is about to give back. The pods of
// one that was deleted before its stop landed may run for ever, and so may
// those of one that is unreachable.
func (w *Workload) Leaving() bool {
	if w.Unreachable || w.Gone && w.Fact.StampEpoch < w.Epoch {
		return false
	}
	return w.Reservation != nil && (w.Stop != nil || w.StopCause != nil)
}

// Queue returns the LocalQueue in whose line it waits, or nil.
func (w *Workload) Queue() *LocalQueue {
	if w.shape == nil {
		return nil
	}
	return w.shape.queue
}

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

// Requests returns what one pod of its ith pod set counts against quota.
func (w *Workload) Requests(i int) []*logv1.Request {
	if i < len(w.Fact.Charges) {
		return w.Fact.Charges[i].Requests
	}
	return w.Fact.Demand.PodSets[i].Requests
}

// TotalRequests returns how many pods it still needs, and what they count together, by resource.
func (w *Workload) TotalRequests() (pods int32, totals map[string]int64) {
	totals = map[string]int64{}
	for i := range w.Fact.Demand.GetPodSets() {
		pods += w.Pods(i)
		for _, request := range w.Requests(i) {
			totals[request.Resource] += request.Amount * int64(w.Pods(i))
		}
	}
	return pods, totals
}

// Rank is a place in the base order: higher priority, then older. Kubernetes keeps
// creation times to the second, so arrival in the log breaks the ties.
type Rank struct {
	Priority   int32
	QueuedUnix int64
	Arrival    uint64
}

// Rank returns its place.
func (w *Workload) Rank() Rank { return Rank{w.Priority, w.QueuedUnix, w.arrival} }

// Before reports whether a goes first.
func (a Rank) Before(b Rank) bool {
	switch {
	case a.Priority != b.Priority:
		return a.Priority > b.Priority
	case a.QueuedUnix != b.QueuedUnix:
		return a.QueuedUnix < b.QueuedUnix
	}
	return a.Arrival < b.Arrival
}

// Precedes is the base order.
func Precedes(a, b *Workload) bool { return a.Rank().Before(b.Rank()) }

// WaitingSince is when it came, or was last stopped.
func (w *Workload) WaitingSince() time.Time {
	if w.Stop != nil {
		return w.Stop.Time
	}
	return time.Unix(w.Fact.CreatedUnix, 0)
}

// WaitedLonger leaves ties to arrival in the log.
func (w *Workload) WaitedLonger(other *Workload) bool {
	return cmp.Or(w.WaitingSince().Compare(other.WaitingSince()), cmp.Compare(w.arrival, other.arrival)) < 0
}

func claimedBefore(a, b *Workload) bool {
	return cmp.Or(cmp.Compare(a.Claimed, b.Claimed), cmp.Compare(a.arrival, b.arrival)) < 0
}

// update is the only way to change a workload. It takes w out of every index,
// whose keys the change may alter, and then derives its place anew.
func (s *State) update(w *Workload, change func()) {
	if w.Claim != nil || w.Leaving() {
		s.free(w) // in case it loses its claim, or will not leave after all
	}
	s.unindex(w)
	change()

	w.Unreachable = !s.Available(w.Fact.Framework)
	edit := s.editOf(w)
	s.followStop(w, edit)
	if w.Fact.Finished != nil || w.Stop != nil && w.Stop.Done {
		s.release(w)
	}
	s.followRun(w)
	priority := w.Priority
	unresolved := s.resolvePriority(w, edit)
	w.QueuedUnix = s.queuedUnix(w)

	w.Held, w.StopCause = nil, nil
	if w.Fact.Finished == nil && !w.Gone {
		s.index(w, edit, unresolved)
	}
	if w.Priority != priority {
		s.stir(w)
	}
	if w.Reservation != nil && w.Priority < priority {
		s.free(w)
	}
	if w.Leaving() {
		w.Reservation.ClusterQueue.leaving.add(w)
	}
	if w.Unreachable && w.Reservation != nil {
		w.Reservation.ClusterQueue.unreachable.add(w)
	}
	if !w.Waiting() {
		w.Claim = nil
	} else if w.Claim != nil {
		s.claimants.Set(w)
	}
}

func (s *State) index(w *Workload, edit *logv1.WorkloadEdit, unresolved *Cause) {
	verdicts := s.Verdicts(w)
	if w.StopCause = s.whyStop(w, edit, verdicts); w.StopCause != nil {
		s.unjustified.add(w)
	}
	s.schedule(w)
	switch r := w.Reservation; {
	case r == nil:
		if w.Held = cmp.Or(s.whyHeld(w, edit), unresolved); w.Held == nil {
			s.enqueue(w)
		} else {
			s.held.add(w)
		}
	case w.Leaving(), w.Unreachable:
	default:
		if r.AwaitsChecks() && allReady(verdicts) {
			s.checked.add(w)
		}
		if (r.AwaitsChecks() || !r.Ready) && s.Policy.GetPodsReady().GetBlockAdmission() {
			s.unready.add(w)
		}
	}
}

func (s *State) unindex(w *Workload) {
	s.dequeue(w)
	if w.Held != nil {
		s.held.remove(w)
	}
	if w.StopCause != nil {
		s.unjustified.remove(w)
	}
	if w.Claim != nil {
		s.claimants.Delete(w)
	}
	if w.deadline != nil {
		s.timed.Delete(w)
	}
	if w.Reservation != nil {
		s.checked.remove(w)
		s.unready.remove(w)
		w.Reservation.ClusterQueue.leaving.remove(w)
		w.Reservation.ClusterQueue.unreachable.remove(w)
	}
	w.revision, w.deadline = s.Sequence, nil
	s.effects.Workloads = append(s.effects.Workloads, w)
}

func (s *State) queuedUnix(w *Workload) int64 {
	if stop := w.Stop; stop != nil && (stop.Reason == StopCheckRetry || stop.Reason == StopNotReady && !s.Policy.GetPodsReady().GetRequeueByCreation()) {
		return stop.Time.Unix()
	}
	return w.Fact.CreatedUnix
}

// updateAll looks at every workload, so it is for rare changes only.
func (s *State) updateAll(affected func(*Workload) bool) {
	for _, w := range s.find(affected) {
		s.update(w, func() {})
	}
}

// find returns the affected workloads by arrival.
func (s *State) find(affected func(*Workload) bool) []*Workload {
	type entry struct {
		arrival uint64 // a copy, so that sorting fetches no workload
		*Workload
	}
	var entries []entry
	for _, w := range s.workloads {
		if affected(w) {
			entries = append(entries, entry{w.arrival, w})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.arrival, b.arrival) })
	found := make([]*Workload, len(entries))
	for i, e := range entries {
		found[i] = e.Workload
	}
	return found
}

// reviewHolders lets a queue's new stop policy reach the workloads that it runs.
func (s *State) reviewHolders(l *Ledger) {
	for _, w := range slices.Collect(l.Holders()) {
		s.update(w, func() {})
	}
}

func (s *State) observeWorkload(o *logv1.Object) {
	fact := o.GetWorkload()
	w, known := s.workloads[o.Uid]
	if !known {
		s.arrivals++
		w = &Workload{Object: o, Fact: fact, arrival: s.arrivals}
		s.addWorkload(w)
	}
	if fact.Finished != nil {
		s.stir(w)
	}
	changed := w.Fact.Demand != fact.Demand && !proto.Equal(w.Fact.Demand, fact.Demand)
	// It may have been let in because it was to end soon.
	extended := w.Fact.MaxExecutionSeconds > 0 && (fact.MaxExecutionSeconds == 0 || fact.MaxExecutionSeconds > w.Fact.MaxExecutionSeconds)
	s.update(w, func() {
		if r := w.Reservation; r != nil && s.Defers() {
			r.outdated = !answers(r.Admission, fact.Demand) // Kueue evicts for the edits that it minds
		} else if r != nil && (changed || extended) {
			r.outdated = true
		}
		if changed || fact.Running {
			w.Refusal, w.Claim = nil, nil
		}
		s.replaceFact(w, o)
	})
	if !known || changed {
		s.stir(w)
	}
}

func (s *State) removeWorkload(w *Workload) {
	s.stir(w)
	s.free(w)
	s.unindex(w)
	s.release(w)
	delete(s.workloads, w.Object.Uid)
	s.directory.remove(w)
	s.podGroups.Delete(w)
}

// editOf returns what has been edited on a job's Workload object, or nil.
func (s *State) editOf(w *Workload) *logv1.WorkloadEdit {
	edit := s.named.get(Name{KindWorkload, w.Object.Namespace, w.Fact.WorkloadName}).GetWorkloadEdit()
	if edit.GetJobUid() != w.Object.Uid {
		return nil
	}
	return edit
}

func (s *State) whyHeld(w *Workload, edit *logv1.WorkloadEdit) *Cause {
	switch fact := w.Fact; {
	case w.inactive(edit):
		return &Cause{ReasonPending, "The workload is deactivated"}
	case edit.GetDeleting():
		return &Cause{ReasonPending, "The Workload is being deleted"}
	case w.Unreachable:
		return whyUnavailable(fact.Framework, s.Framework(fact.Framework))
	case fact.Running || w.Stopping():
		return &Cause{ReasonPending, "The workload must stop before it can be admitted"}
	case fact.Blocked != nil:
		return &Cause{fact.Blocked.Reason, fact.Blocked.Message}
	case fact.WantsTopology && !s.Policy.GetTopologyOnQuotaAlone():
		return &Cause{ReasonInadmissible, "Topology-aware placement is not supported (see --topology-on-quota-alone)"}
	case w.requeueAt().After(s.VouchedAt):
		return &Cause{ReasonPending, fmt.Sprintf("%s. It goes back in line at %s", w.Stop.Message, w.Stop.RequeueAt.Format(time.RFC3339))}
	case w.retryAt().After(s.VouchedAt):
		return &Cause{"FailedToStart", fmt.Sprintf("The API server refused the start, which will be tried again after %s: %s",
			w.Refusal.RetryAt.Format(time.RFC3339), w.Refusal.Message)}
	}
	return nil
}
