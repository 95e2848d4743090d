package state

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func armadaResource(namespace, version string, created int64) *logv1.Event {
	return observed(&logv1.Object{
		Uid: namespace, Namespace: namespace, Name: "ml", Version: version,
		Kind: &logv1.Object_ArmadaQueue{ArmadaQueue: &logv1.ArmadaQueue{CreatedUnix: created}},
	})
}

func armadaReport(owner *logv1.ArmadaOwnership, message string) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_ArmadaReported{ArmadaReported: &logv1.ArmadaReported{
		Standing: &logv1.ArmadaStanding{Name: "ml", Ownership: owner}, Changes: []*logv1.ArmadaChange{{Message: message}},
	}}}
}

func TestAnArmadaQueueOutlastsASnapshotAndItsResources(t *testing.T) {
	s := New()
	apply(t, s, record(noon, armadaResource("a", "3", 2), armadaResource("b", "10", 1), armadaResource("c", "9", 1)))
	for i := range recentArmadaChanges + 2 {
		apply(t, s, record(noon, armadaReport(&logv1.ArmadaOwnership{Uid: "b"}, fmt.Sprint(i))))
	}
	restored, err := Restore(s.Snapshot())
	if err != nil || !proto.Equal(restored.Snapshot(), s.Snapshot()) {
		t.Fatalf("the snapshot of its snapshot differs: %v", err)
	}
	for _, s := range []*State{s, restored} {
		kept := s.ArmadaQueue("ml")
		apply(t, s, record(noon, gone("a", "20"), gone("b", "21"), gone("c", "22")))
		if q := s.ArmadaQueue("ml"); len(q.Resources) > 0 || q.Standing.GetOwnership().GetUid() != "b" {
			t.Errorf("until queue-sync has let it go, it should have an owner and no resources: %v", q)
		}
		apply(t, s, record(noon, armadaReport(nil, "released")))
		if left := slices.Collect(s.ArmadaQueues()); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}

		var order string
		for _, r := range kept.Resources {
			order += r.Namespace
		}
		if order != "cba" || len(kept.Recent) != recentArmadaChanges || kept.Recent[0].Change.Message != "2" || kept.Recent[0].Sequence != 4 {
			t.Errorf("got the order %s, and the changes %v", order, kept.Recent)
		}
	}
}
