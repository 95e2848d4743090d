package queuesync

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestOnlyAStampTooLongForTheStatusTakesAPatch(t *testing.T) {
	w, p := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{UID: "w", ResourceVersion: "1"}}, startPlan(1)
	p.fact = frameworks.DescribeWorkload(w)
	if s := standaloneStep(w, p); s != nil {
		t.Fatalf("a short stamp takes %v", s.patch)
	}
	for i := range 1000 {
		p.admission.PodSets[0].Grants = append(p.admission.PodSets[0].Grants, &logv1.Grant{Resource: fmt.Sprint("example.com/device", i), Flavor: "any"})
	}
	stamped, err := patch(standaloneStep(w, p), w)
	if err != nil || !frameworks.StampOf(stamped).Started() {
		t.Errorf("a long stamp was not written: %v", err)
	}
}

func TestAStopYieldsToAStartThatItMissedAndToNoOtherEdit(t *testing.T) {
	waiting := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{UID: "w", ResourceVersion: "1"}}
	started := waiting.DeepCopy()
	started.ResourceVersion = "2"
	started.Status.Conditions = []metav1.Condition{{Type: frameworks.StampCondition, Message: startStamp(startPlan(1)).String()}}
	if _, err := patch(standaloneStep(waiting, stopPlan()), started); err == nil {
		t.Error("it applied, and its stamp would forget the quota that is still held")
	}
	edited := started.DeepCopy()
	edited.ResourceVersion = "3"
	stopped, err := patch(standaloneStep(started, stopPlan()), edited)
	if err != nil {
		t.Fatalf("an edit dodged the stop: %v", err)
	}
	if stamp := frameworks.StampOf(stopped); stamp.Epoch != 2 || stamp.Started() || !stamp.HasAdmission() {
		t.Errorf("the stamp is %s", stamp)
	}
}
