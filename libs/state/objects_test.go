package state

import (
	"testing"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func gone(uid, version string) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid, Version: version}}}
}

func TestVersionsCompareAsNumbers(t *testing.T) {
	rising := []string{"9", "10", "11", "100", "18446744073709551615", "18446744073709551616"}
	for i, low := range rising {
		for _, high := range rising[i+1:] {
			if CompareVersions(low, high) >= 0 || CompareVersions(high, low) <= 0 || CompareVersions(low, low) != 0 {
				t.Errorf("%s should come before %s", low, high)
			}
		}
	}
}

func TestOnlyAWithdrawnObjectCanReturn(t *testing.T) {
	s := New()
	inTurn := func(turn uint32, e *logv1.Event) *logv1.Event {
		if o := e.GetObserved(); o != nil {
			o.Turn = turn
		} else {
			e.GetGone().Turn = turn
		}
		return e
	}
	for _, step := range []struct {
		name    string
		event   *logv1.Event
		present bool
	}{
		{"observed", observed(flavorAt("1")), true},
		{"withdrawn at 3", gone("f", "3"), false},
		{"a late fact", observed(flavorAt("2")), false},
		{"a later version", observed(flavorAt("4")), true},
		{"the withdrawal again", gone("f", "3"), true},
		{"withdrawn with no new version", inTurn(1, gone("f", "4")), false},
		{"the fact before that again", observed(flavorAt("4")), false},
		{"back with no new version", inTurn(2, observed(flavorAt("4"))), true},
		{"that withdrawal again", inTurn(1, gone("f", "4")), true},
		{"deleted", gone("f", ""), false},
		{"a withdrawal after the deletion", gone("f", "5"), false},
		{"any version after the deletion", observed(flavorAt("99")), false},
	} {
		if apply(t, s, record(noon, step.event)); (s.Flavor("spot") != nil) != step.present {
			t.Fatalf("%s: present should be %v", step.name, step.present)
		}
	}
}

func TestDeletedObjectsLeaveNothingBehind(t *testing.T) {
	s := New()
	apply(t, s, record(noon,
		observed(&logv1.Object{Uid: "q", Name: "a", Version: "1", Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: "main"}}}),
		observed(&logv1.Object{Uid: "j", Version: "2", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{Demand: &logv1.Demand{Queue: "typo"}}}}),
		gone("q", ""), gone("j", ""),
	))
	apply(t, s, record(noon.Add(tombstoneLife)))
	if s.IsNews(&logv1.Object{Uid: "j", Version: "3"}) {
		t.Error("the deletion was forgotten too soon")
	}
	apply(t, s, record(noon.Add(tombstoneLife+time.Second)))
	for name, size := range map[string]int{
		"objects": len(s.objects), "names": len(s.named), "workloads": len(s.workloads),
		"ClusterQueues": s.clusterQueues.Len(), "LocalQueues": s.localQueues.Len(),
		"tombstones": len(s.tombstones.byUID) + len(s.tombstones.oldest),
	} {
		if size != 0 {
			t.Errorf("%d %s remain", size, name)
		}
	}
}

func TestAMissingClusterQueueSaysSo(t *testing.T) {
	s := New()
	apply(t, s, record(noon, observed(&logv1.Object{
		Uid: "q", Namespace: "ns", Name: "a", Version: "1", Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: "main"}},
	})))
	placeholder := s.LocalQueue("ns", "a").ClusterQueue
	if placeholder.Inactive == nil || placeholder.Inactive.Reason != "ClusterQueueDoesNotExist" {
		t.Errorf("Inactive is %v", placeholder.Inactive)
	}
	if ignored := placeholder.Ignored(); ignored != nil || s.ClusterQueue("main") != nil {
		t.Errorf("it passes for a defined queue, and ignores %q", ignored)
	}
}

func TestAWorkloadObjectCanChangeRole(t *testing.T) {
	s := New()
	object := func(version string, o *logv1.Object) *logv1.Event {
		o.Uid, o.Name, o.Version = "w", "job-j", version
		return observed(o)
	}
	alone := func() *logv1.Object { return &logv1.Object{Kind: &logv1.Object_Workload{Workload: &logv1.Workload{}}} }
	apply(t, s, record(noon, object("1", alone()), observed(&logv1.Object{
		Uid: "j", Version: "2", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{Framework: "batch/job", WorkloadName: "job-j"}},
	})))

	apply(t, s, record(noon, object("3", &logv1.Object{Kind: &logv1.Object_WorkloadEdit{WorkloadEdit: &logv1.WorkloadEdit{JobUid: "j", Inactive: true}}})))
	if s.Workload("w") != nil || s.Workload("j").Waiting() {
		t.Error("as an edit it should deactivate the job, and be no workload itself")
	}
	apply(t, s, record(noon, object("4", alone())))
	if s.Workload("w") == nil || !s.Workload("j").Waiting() {
		t.Error("on its own again it should be a workload, and leave the job alone")
	}
}

func TestADeletedQueueIsForgottenWithItsUsage(t *testing.T) {
	s := New()
	inherited := &logv1.UsageAdopted{Namespace: "team", Name: "old", Consumed: map[string]float64{"cpu": 1}}
	apply(t, s, record(noon, &logv1.Event{Kind: &logv1.Event_UsageAdopted{UsageAdopted: inherited}}))

	// A billionth lies between 2⁻²⁹ and 2⁻³⁰.
	for _, c := range []struct {
		halfLives int
		kept      bool
	}{{29, true}, {30, false}} {
		apply(t, s, record(noon.Add(time.Duration(c.halfLives)*s.Aging.HalfLife)))
		if kept := s.LocalQueue("team", "old") != nil; kept != c.kept {
			t.Errorf("after %d half-lives kept = %v, want %v", c.halfLives, kept, c.kept)
		}
	}
}
