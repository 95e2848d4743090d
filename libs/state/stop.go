package state

import (
	"fmt"
	"strings"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kueue's reasons for a stop.
const (
	StopDeactivated  = "Deactivated"
	StopClusterQueue = "ClusterQueueStopped"
	StopLocalQueue   = "LocalQueueStopped"
	StopPreempted    = "Preempted"
	StopNotReady     = "PodsReadyTimeout"
	StopCheckRetry   = "AdmissionCheck"

	// DeactivatedDueTo begins each reason for which Usher itself deactivates a workload.
	DeactivatedDueTo = "DeactivatedDueTo"
	StopRejected     = DeactivatedDueTo + "AdmissionCheck"
	StopNeverReady   = DeactivatedDueTo + "RequeuingLimitExceeded"
	StopOutOfTime    = DeactivatedDueTo + "MaximumExecutionTimeExceeded"
)

// Usher's own.
const (
	StopWorkloadDeleted = "WorkloadDeleted"
	StopSpecChanged     = "SpecChanged"
	StopSuspended       = "Suspended"
	StopNotAdmitted     = "NotAdmitted"
)

// SplitStopReason returns a reason as Kueue's statistics and metrics count it.
func SplitStopReason(full string) (reason, underlyingCause string) {
	if cause, found := strings.CutPrefix(full, DeactivatedDueTo); found {
		return StopDeactivated, cause
	}
	return full, ""
}

// Kueue's reasons for a preemption.
const (
	PreemptedInQueue        = "InClusterQueue"
	PreemptedToReclaim      = "InCohortReclamation"
	PreemptedForShare       = "InCohortFairSharing"
	PreemptedWhileBorrowing = "InCohortReclaimWhileBorrowing"
)

// From its second preemption on, a workload waits before the next, for a time that
// doubles between these bounds.
const (
	firstCoolOff = time.Minute
	lastCoolOff  = time.Hour
)

// streak is how often a workload has preempted, and when it may again.
type streak struct {
	claims int32
	cools  time.Time
}

func (w *Workload) coolsAt() time.Time {
	if w.streak == nil {
		return time.Time{}
	}
	return w.streak.cools
}

var preemptionGrounds = map[string]string{
	PreemptedInQueue:        "which goes before it in their ClusterQueue",
	PreemptedToReclaim:      "whose ClusterQueue is taking back quota that was borrowed",
	PreemptedForShare:       "whose ClusterQueue has a smaller share of the cohort",
	PreemptedWhileBorrowing: "which has a higher priority for borrowed quota",
}

// Stop is a decided eviction.
type Stop struct {
	Cause
	Time time.Time
	// Done says that a fact has shown the stop's epoch and no pods.
	Done bool
	// RequeueAt is when it may go back in line, if that is not at once.
	RequeueAt time.Time
	// Deactivating says that its Workload object is yet to be made inactive. From
	// then on that object says whether it is.
	Deactivating bool
	// PreemptionReason and Preemptor, a UID, are set if a decision preempted it.
	PreemptionReason, Preemptor string
}

func (s *State) evict(d *logv1.Evicted, basis uint64) bool {
	// A change to its queues revises a workload that holds quota, so this covers both.
	w := s.workloads[d.Uid]
	if w == nil || w.revision > basis || d.Epoch != w.Epoch+1 {
		return false
	}
	s.stir(w) // unlike a preemption, it has its cause outside Usher
	s.update(w, func() {
		var wait time.Duration
		switch d.Reason {
		case StopNotReady:
			w.Timeouts++
			wait = backoff(s.Policy.GetPodsReady(), w.Timeouts)
		case StopCheckRetry:
			for _, verdict := range s.Verdicts(w) {
				wait = max(wait, time.Duration(verdict.RequeueAfterSeconds)*time.Second)
			}
		}
		if s.stop(w, d.Epoch, Cause{d.Reason, d.Message}); wait > 0 {
			w.Stop.RequeueAt = s.Time.Add(wait)
		}
	})
	return true
}

func (s *State) preempt(d *logv1.Preempted, basis uint64) bool {
	w := s.workloads[d.Uid]
	if !s.stands(w, d.Claim, basis) {
		return false
	}
	for _, victim := range d.Victims {
		v := s.workloads[victim.Uid]
		if v == nil || v.Reservation == nil || v.revision > basis || victim.Epoch != v.Epoch+1 {
			s.touch(w.Queue()) // what changed the victim may not call for another pass
			return false
		}
	}
	for _, victim := range d.Victims {
		v := s.workloads[victim.Uid]
		s.update(v, func() {
			s.stop(v, victim.Epoch, Cause{StopPreempted, fmt.Sprintf("Preempted for %s, %s", w.NamedTo(v), preemptionGrounds[victim.Reason])})
			v.Stop.PreemptionReason, v.Stop.Preemptor = victim.Reason, d.Uid
		})
	}
	s.update(w, func() {
		if w.streak == nil {
			w.streak = &streak{}
		}
		if w.Claim == nil {
			w.streak.claims++
		}
		if w.Claim, w.Claimed = d.Claim, s.Sequence; w.streak.claims > 1 {
			w.streak.cools = s.Time.Add(min(firstCoolOff<<min(w.streak.claims-2, 16), lastCoolOff))
		}
	})
	w.Queue().ClusterQueue.revise(s.Sequence)
	return true
}

func (s *State) unclaim(d *logv1.Unclaimed, basis uint64) bool {
	w := s.workloads[d.Uid]
	if w == nil || w.Claim == nil || w.revision > basis {
		return false
	}
	s.update(w, func() { w.Claim = nil })
	return true
}

// stop must be called within an update.
func (s *State) stop(w *Workload, epoch uint64, cause Cause) {
	deactivating := strings.HasPrefix(cause.Reason, DeactivatedDueTo) || w.Stop != nil && w.Stop.Deactivating
	w.Epoch, w.Stop = epoch, &Stop{Cause: cause, Time: s.Time, Deactivating: deactivating}
	if w.Reservation != nil {
		if w.Evictions == nil {
			w.Evictions = map[string]int32{}
		}
		w.Evictions[cause.Reason]++
		s.free(w)
	}
}

// followStop notes how far the cluster has carried out a stop. It depends on the
// latest fact alone, so an eviction completes even if no further event arrives.
func (s *State) followStop(w *Workload, edit *logv1.WorkloadEdit) {
	stop, fact := w.Stop, w.Fact
	if stop == nil {
		return
	}
	stamped := fact.StampEpoch >= w.Epoch
	stop.Done = stop.Done || (stamped || w.ByKueue()) && !fact.Running && !fact.Draining
	if w.Standalone() && stamped || edit.GetDeactivatedEpoch() >= w.Epoch {
		stop.Deactivating = false
	}
	if w.inactive(edit) {
		w.Timeouts, stop.RequeueAt = 0, time.Time{}
	}
}

func (w *Workload) inactive(edit *logv1.WorkloadEdit) bool {
	return w.Fact.Inactive || edit.GetInactive() || w.Stop != nil && w.Stop.Deactivating
}

func (s *State) whyStop(w *Workload, edit *logv1.WorkloadEdit, verdicts []*logv1.Verdict) *Cause {
	fact, r := w.Fact, w.Reservation
	// Hold lets what runs go on, and cancels what has not begun.
	evicts := func(policy logv1.StopPolicy) bool {
		return policy == logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN || policy == logv1.StopPolicy_STOP_POLICY_HOLD && r.AwaitsChecks()
	}
	switch {
	case w.Stopping(), w.Unreachable, r == nil && !fact.Running:
		return nil
	case r == nil, r.AwaitsChecks() && fact.Running && !w.Standalone():
		return &Cause{StopNotAdmitted, "It was running without an admission"}
	case w.inactive(edit):
		return &Cause{StopDeactivated, "The workload is deactivated"}
	case edit.GetDeleting():
		return &Cause{StopWorkloadDeleted, "Its Workload was deleted"}
	case evicts(r.ClusterQueue.Spec.GetStopPolicy()):
		return &Cause{StopClusterQueue, "The ClusterQueue is stopped"}
	case evicts(r.LocalQueue.Spec.GetStopPolicy()):
		return &Cause{StopLocalQueue, "The LocalQueue is stopped"}
	case r.outdated:
		return &Cause{StopSpecChanged, "Its queue or pods changed after it was admitted"}
	case !w.Standalone() && !fact.Running && fact.StampEpoch == w.Epoch:
		// While suspended its template can be edited, so it must be admitted afresh.
		return &Cause{StopSuspended, "It was suspended after it was started"}
	}
	if cause := whyChecksFail(verdicts); cause != nil {
		return cause
	}
	if s.awaitsHeartbeat(w) {
		return nil
	}
	return s.whyTimedOut(w)
}
