package state

import (
	"slices"
	"time"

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

	outdated bool // it no longer answers what the workload asks for
}

func (s *State) admit(d *logv1.Admitted, basis uint64) bool {
	w := s.workloads[d.Uid]
	if w == nil || !w.Waiting() || w.revision > basis || d.Epoch != w.Epoch+1 {
		return false
	}
	lq, cq := w.line, w.line.ClusterQueue
	// Earlier admissions in this record revise the ClusterQueue too, but the
	// scheduler counted those.
	if cq == nil || cq.Name != d.Admission.GetClusterQueue() || lq.revision > basis || cq.revision > basis && cq.revision != s.Sequence {
		return false
	}
	s.update(w, func() {
		w.Epoch, w.Stop = d.Epoch, nil
		s.reserve(w, d.Admission)
		if !cq.FairSharing {
			return
		}
		for _, podSet := range d.Admission.PodSets {
			for _, grant := range podSet.Grants {
				w.Reservation.LocalQueue.Account.ChargeEntry(grant.Resource, grant.PerPod*int64(podSet.Count), s.Aging)
			}
		}
	})
	return true
}

func (s *State) evict(d *logv1.Evicted, basis uint64) bool {
	// A change to its queues revises a workload that holds quota, so this covers both.
	w := s.workloads[d.Uid]
	if w == nil || w.revision > basis || d.Epoch != w.Epoch+1 {
		return false
	}
	s.update(w, func() {
		w.Epoch, w.Stop = d.Epoch, &Stop{Cause: Cause{d.Reason, d.Message}, Time: s.Time}
		if w.Reservation != nil {
			if w.Evictions == nil {
				w.Evictions = map[string]int32{}
			}
			w.Evictions[d.Reason]++
		}
	})
	return true
}

// adopt charges no entry penalty: that was paid when the workload really entered.
func (s *State) adopt(e *logv1.Adopted) {
	w := s.workloads[e.Uid]
	if w == nil || w.Gone || e.Epoch <= w.Epoch {
		return
	}
	s.update(w, func() {
		s.release(w)
		w.Epoch, w.Stop = e.Epoch, nil
		if e.StopReason != "" {
			w.Stop = &Stop{Cause: Cause{e.StopReason, "It was found stopped in the cluster"}, Time: s.Time}
		}
		if e.Admission != nil {
			s.reserve(w, e.Admission)
		}
	})
}

func (s *State) refuse(e *logv1.StartRefused) {
	w := s.workloads[e.Uid]
	if w == nil || w.Gone || w.Epoch != e.Epoch || w.Reservation == nil || w.Stop != nil || w.Fact.Running || w.Fact.Draining {
		return
	}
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

func (s *State) reserve(w *Workload, admission *logv1.Admission) {
	r := &Reservation{
		Admission:    admission,
		ClusterQueue: s.ensureClusterQueue(admission.ClusterQueue),
		LocalQueue:   s.ensureLocalQueue(w.Object.Namespace, admission.LocalQueue),
		Since:        s.Time,
		Pods:         make([]int32, len(admission.PodSets)),
		outdated:     !answers(admission, w.Fact.Demand),
	}
	w.Reservation = r
	r.ClusterQueue.holders.Set(w)
	r.LocalQueue.holders.Set(w)
	// This voids any decision that was made without knowing of the reservation.
	r.ClusterQueue.revision = s.Sequence
	for i, podSet := range admission.PodSets {
		s.hold(r, i, podSet.Count)
	}
}

// answers reports whether an admission can have been made for that demand. An adopted
// one may be older than an edit. One for too few pods is left for shrink to find.
func answers(admission *logv1.Admission, demand *logv1.Demand) bool {
	return admission.LocalQueue == demand.GetQueue() &&
		slices.EqualFunc(admission.PodSets, demand.GetPodSets(), func(given *logv1.PodSetAssignment, asked *logv1.PodSet) bool { return given.Count <= asked.Count })
}

// shrink gives back the quota of pods that have run to completion.
func (s *State) shrink(w *Workload) {
	r := w.Reservation
	if r == nil {
		return
	}
	for i, held := range r.Pods {
		r.outdated = r.outdated || w.Pods(i) > held
	}
	// After an edit, a lower count does not mean that the surplus pods have ended.
	if r.outdated {
		return
	}
	for i, held := range r.Pods {
		if w.Pods(i) < held {
			s.hold(r, i, w.Pods(i))
		}
	}
}

func (s *State) release(w *Workload) {
	r := w.Reservation
	if r == nil {
		return
	}
	for i := range r.Pods {
		s.hold(r, i, 0)
	}
	w.Reservation = nil
	r.ClusterQueue.holders.Delete(w)
	r.LocalQueue.holders.Delete(w)
	s.pruneClusterQueue(r.ClusterQueue)
	s.pruneLocalQueue(r.LocalQueue)
}

// hold sets how many pods of one pod set r pays for. All usage moves through here.
func (s *State) hold(r *Reservation, podSet int, pods int32) {
	change, grants := pods-r.Pods[podSet], r.Admission.PodSets[podSet].Grants
	r.Pods[podSet] = pods
	r.ClusterQueue.Usage.Add(grants, change)
	r.LocalQueue.Usage.Add(grants, change)
	r.LocalQueue.Account.Settle(s.Time, s.Aging)
	for _, grant := range grants {
		r.LocalQueue.Account.Reserve(grant.Resource, grant.PerPod*int64(change))
	}
	r.ClusterQueue.Changed = s.Sequence
	s.touch(r.LocalQueue)
}
