package state

import (
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// A refused start is tried again after a wait that doubles between these bounds.
const (
	firstRetry = 10 * time.Second
	lastRetry  = 10 * time.Minute
)

// Reservation is the quota that a workload holds.
type Reservation struct {
	Admission    *logv1.Admission
	ClusterQueue *ClusterQueue
	LocalQueue   *LocalQueue
	Since        time.Time
	// Pods is how many of each pod set it still holds quota for. It only falls.
	Pods []int32

	// Admitted is when it was allowed to start, and zero while it awaits checks.
	Admitted time.Time
	// Updates is what those checks added to its pods.
	Updates []*logv1.PodSetUpdate
	// Started is when it was first seen to run. Its time limits count from there, so
	// that a slow start costs it nothing.
	Started time.Time
	// Ready says that all its pods are. ReadyChanged is zero until they first were.
	Ready        bool
	ReadyChanged time.Time

	outdated bool
}

// AwaitsChecks reports whether it may not start yet.
func (r *Reservation) AwaitsChecks() bool { return r.Admitted.IsZero() }

// Outdated reports whether it no longer answers what the workload asks for, which is for good.
func (r *Reservation) Outdated() bool { return r.outdated }

// Amounts returns what it holds.
func (r *Reservation) Amounts() quota.Amounts {
	amounts := quota.Amounts{}
	for i, podSet := range r.Admission.PodSets {
		amounts.Add(podSet.Grants, r.Pods[i])
	}
	return amounts
}

// stands reports whether quota that was found for w as of basis is still there for it.
func (s *State) stands(w *Workload, admission *logv1.Admission, basis uint64) bool {
	if w == nil || !w.Waiting() || w.revision > basis || w.Queue().revision > basis {
		return false
	}
	s.replant()
	// Earlier decisions in this record revise the tree too, but the scheduler counted those.
	cq := w.Queue().ClusterQueue
	return cq != nil && cq.Spec != nil && cq.Name == admission.GetClusterQueue() && (cq.Tree.revision <= basis || cq.Tree.revision == s.Sequence)
}

func (s *State) admit(d *logv1.Admitted, basis uint64) bool {
	w := s.workloads[d.Uid]
	if !s.stands(w, d.Admission, basis) || d.Epoch != w.Epoch+1 {
		return false
	}
	s.update(w, func() {
		w.Epoch, w.Stop = d.Epoch, nil
		r := s.reserve(w, d.Admission, d.AwaitsChecks)
		if r.ClusterQueue.FairSharing {
			s.ChargeEntry(&r.LocalQueue.Account, d.Admission)
		}
	})
	return true
}

func (s *State) adopt(e *logv1.Adopted) {
	w := s.workloads[e.Uid]
	if w == nil || w.Gone || e.Epoch <= w.Epoch {
		return
	}
	s.update(w, func() {
		if e.ByKueue {
			s.followKueue(w, e)
		} else {
			s.takeUp(w, e)
		}
	})
	s.stir(w)
}

// takeUp replaces whatever w had with what was found. It charges no entry penalty: that was
// paid when the workload really entered.
func (s *State) takeUp(w *Workload, e *logv1.Adopted) {
	s.release(w)
	w.Epoch, w.Stop = e.Epoch, nil
	w.Ran, w.Timeouts = max(w.Ran, time.Duration(e.RanSeconds)*time.Second), max(w.Timeouts, e.Timeouts)
	if e.StopReason != "" {
		s.stop(w, e.Epoch, Cause{e.StopReason, "It was found stopped in the cluster"})
	}
	if e.Admission == nil {
		return
	}
	r := s.reserve(w, e.Admission, e.AwaitsChecks)
	if e.StartedUnix > 0 && e.StartedUnix <= s.Time.Unix() && !e.AwaitsChecks {
		r.Started = time.Unix(e.StartedUnix, 0).UTC()
	}
}

func (s *State) refuse(e *logv1.StartRefused) {
	w := s.workloads[e.Uid]
	if w == nil || w.Gone || w.Epoch != e.Epoch || w.Reservation == nil || w.Stop != nil || w.Fact.Running || w.Fact.Draining {
		return
	}
	s.stir(w)
	s.update(w, func() {
		s.release(w)
		count := 1
		if w.Refusal != nil {
			count = w.Refusal.Count + 1
		}
		wait := min(firstRetry<<min(count-1, 16), lastRetry)
		w.Refusal = &Refusal{Message: e.Message, Count: count, RetryAt: s.Time.Add(wait)}
	})
}

func (s *State) reserve(w *Workload, admission *logv1.Admission, awaitsChecks bool) *Reservation {
	r := &Reservation{
		Admission:    admission,
		ClusterQueue: s.ensureClusterQueue(admission.ClusterQueue),
		LocalQueue:   s.ensureLocalQueue(w.Object.Namespace, admission.LocalQueue),
		Since:        s.Time,
		Pods:         make([]int32, len(admission.PodSets)),
		outdated:     !answers(admission, w.Fact.Demand),
	}
	if !awaitsChecks {
		r.Admitted = s.Time
	}
	w.Reservation = r
	r.ClusterQueue.holders.add(w)
	r.LocalQueue.holders.add(w)
	// This voids any decision that was made without knowing of the reservation.
	r.ClusterQueue.revise(s.Sequence)
	for i, podSet := range admission.PodSets {
		s.hold(r, i, podSet.Count)
	}
	return r
}

// answers reports whether an admission can have been made for that demand. An adopted
// one may be older than an edit. One for too few pods is left for shrink to find.
func answers(admission *logv1.Admission, demand *logv1.Demand) bool {
	return admission.LocalQueue == demand.GetQueue() &&
		slices.EqualFunc(admission.PodSets, demand.GetPodSets(), func(given *logv1.PodSetAssignment, asked *logv1.PodSet) bool { return given.Count <= asked.Count })
}

// followRun brings a reservation up to date with the latest fact.
func (s *State) followRun(w *Workload) {
	r := w.Reservation
	if r == nil {
		return
	}
	s.shrink(w, r)
	// A job is stamped only once it is cleared. A log from a backup may have lost that decision.
	// Kueue's decision shows only in the start.
	stamped := w.Fact.StampEpoch == w.Epoch
	cleared := stamped && !w.Standalone() || w.ByKueue() && w.Fact.Running && !w.Fact.OnlyReserved
	if r.AwaitsChecks() && w.Stop == nil && cleared {
		r.Admitted = s.Time
		s.touchQueues(r)
	}
	running := w.Fact.Running && (stamped || w.ByKueue()) && !r.AwaitsChecks()
	if running && !w.Fact.OnlyReserved && r.Started.IsZero() && w.Stop == nil {
		r.Started = s.Time
	}
	if ready := running && w.Fact.Ready; ready != r.Ready {
		r.Ready, r.ReadyChanged = ready, s.Time
	}
}

// shrink gives back the quota of pods that have run to completion.
func (s *State) shrink(w *Workload, r *Reservation) {
	needs := func(i int) int32 {
		if podSets := w.Fact.Demand.GetPodSets(); i < len(podSets) && podSets[i].MinCount > 0 {
			return min(w.Pods(i), r.Admission.PodSets[i].Count) // one admitted in part never grows
		}
		return w.Pods(i)
	}
	for i, held := range r.Pods {
		r.outdated = r.outdated || needs(i) > held
	}
	// After an edit, a lower count does not mean that the surplus pods have ended.
	if r.outdated {
		return
	}
	for i, held := range r.Pods {
		if needs(i) < held {
			s.hold(r, i, needs(i))
		}
	}
}

func (s *State) release(w *Workload) {
	r := w.Reservation
	if r == nil {
		return
	}
	switch {
	case w.Stop != nil && w.Stop.Reason == StopOutOfTime:
		w.Ran = 0 // as in Kueue, whoever reactivates it gives it its time again
	case !r.Started.IsZero():
		w.Ran += s.Time.Sub(r.Started)
	}
	if w.Fact.Finished != nil && !r.Started.IsZero() {
		r.ClusterQueue.noteRuntime(s.Time.Sub(r.Started))
		r.LocalQueue.noteRuntime(s.Time.Sub(r.Started))
	}
	for i := range r.Pods {
		s.hold(r, i, 0)
	}
	w.Reservation = nil
	r.ClusterQueue.holders.remove(w)
	r.LocalQueue.holders.remove(w)
	s.pruneClusterQueue(r.ClusterQueue)
	s.pruneLocalQueue(r.LocalQueue)
}

// hold sets how many pods of one pod set r pays for. All usage moves through here.
func (s *State) hold(r *Reservation, podSet int, pods int32) {
	change, grants := pods-r.Pods[podSet], r.Admission.PodSets[podSet].Grants
	r.Pods[podSet] = pods
	if change < 0 {
		r.ClusterQueue.freed = s.Sequence
	}
	s.book(&r.ClusterQueue.Ledger, grants, change)
	s.book(&r.LocalQueue.Ledger, grants, change)
	s.touchQueues(r)
}

func (s *State) touchQueues(r *Reservation) {
	r.ClusterQueue.Changed = s.Sequence
	s.touch(r.LocalQueue)
}
