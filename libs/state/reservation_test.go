package state

import (
	"fmt"
	"testing"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// awaiting returns a job that holds quota at epoch 1, awaits checks, and may run for a minute.
func awaiting(t *testing.T) (w *Workload, observe func(*logv1.Workload)) {
	t.Helper()
	s := New()
	observe = func(fact *logv1.Workload) {
		fact.Framework, fact.Demand = "batch/job", &logv1.Demand{Queue: "main", PodSets: []*logv1.PodSet{{Count: 1}}}
		apply(t, s, record(noon, observed(&logv1.Object{Uid: "j", Version: fmt.Sprint(s.Sequence + 1), Kind: &logv1.Object_Workload{Workload: fact}})))
	}
	observe(&logv1.Workload{MaxExecutionSeconds: 60})
	apply(t, s, record(noon, &logv1.Event{Kind: &logv1.Event_Adopted{Adopted: &logv1.Adopted{
		Uid: "j", Epoch: 1, AwaitsChecks: true, Admission: &logv1.Admission{ClusterQueue: "gpus", LocalQueue: "main", PodSets: []*logv1.PodSetAssignment{{Count: 1}}},
	}}}))
	return s.Workload("j"), observe
}

func TestOnlyItsStampShowsThatAJobWasCleared(t *testing.T) {
	for epoch, stopped := range []bool{true, false} {
		w, observe := awaiting(t)
		observe(&logv1.Workload{MaxExecutionSeconds: 60, Running: true, StampEpoch: uint64(epoch)})
		if (w.StopCause != nil) != stopped || w.Reservation.AwaitsChecks() != stopped {
			t.Errorf("running with stamp %d: stopped for %v, admitted at %v", epoch, w.StopCause, w.Reservation.Admitted)
		}
	}
}

func TestALongerTimeLimitNeedsANewAdmission(t *testing.T) {
	for seconds, stopped := range map[int32]bool{30: false, 60: false, 61: true, 0: true} {
		w, observe := awaiting(t)
		if observe(&logv1.Workload{MaxExecutionSeconds: seconds}); (w.StopCause != nil) != stopped {
			t.Errorf("from 60 to %d seconds: stopped for %v", seconds, w.StopCause)
		}
	}
}
