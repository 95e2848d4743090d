package handback_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/handback"
)

func job(suspended bool, stamp frameworks.Stamp) frameworks.Job {
	j := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: "job"}, Spec: batchv1.JobSpec{Suspend: &suspended}}
	if stamp.Epoch > 0 {
		j.Annotations = map[string]string{frameworks.StampAnnotation: stamp.String()}
		j.Spec.Template.Labels = map[string]string{frameworks.PodOwnerLabel: "job"}
	}
	return frameworks.Batch{Job: j}
}

// workload holds a CPU of that flavor, if there is one, and has those conditions true.
func workload(flavor kueue.ResourceFlavorReference, conditions ...string) *kueue.Workload {
	w := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{UID: "job", Controller: new(true)}}},
		Spec:       kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Name: "main", Count: 1}}},
	}
	if flavor != "" {
		w.Status.Admission = &kueue.Admission{ClusterQueue: "pool", PodSetAssignments: []kueue.PodSetAssignment{{
			Name: "main", Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{"cpu": flavor},
			ResourceUsage: corev1.ResourceList{"cpu": resource.MustParse("1")},
		}}}
	}
	for _, condition := range conditions {
		w.Status.Conditions = append(w.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	}
	return w
}

func TestAJobLagsIfKueueWouldDisturbIt(t *testing.T) {
	started := frameworks.Stamp{Epoch: 1, ClusterQueue: "pool", PodSets: []frameworks.StampedPodSet{
		{Name: "main", Count: 1, Grants: map[string]frameworks.StampedGrant{"cpu": {Flavor: "spot", PerPod: 1000}}},
	}}
	stopping := started
	stopping.Epoch, stopping.Stopped = 2, "Preempted"
	running, stopped := job(false, started), job(true, frameworks.Stamp{Epoch: 2, Stopped: "Preempted"})
	admitted, deleted := workload("spot", kueue.WorkloadAdmitted), workload("spot", kueue.WorkloadAdmitted)
	deleted.DeletionTimestamp = new(metav1.Now())

	for name, c := range map[string]struct {
		job      frameworks.Job
		workload *kueue.Workload
		why      string
	}{
		"never stamped":     {job(false, frameworks.Stamp{}), &kueue.Workload{}, ""},
		"start written":     {running, admitted, ""},
		"stop written":      {stopped, workload(""), ""},
		"no Workload":       {running, &kueue.Workload{}, "It runs, and has no Workload"},
		"Workload deleted":  {running, deleted, "It runs, and has no Workload"},
		"start not written": {running, workload(""), "It runs, and its Workload is not admitted"},
		"still evicted":     {running, workload("spot", kueue.WorkloadAdmitted, kueue.WorkloadEvicted), "It runs, and its Workload is not admitted"},
		"another flavor":    {running, workload("on-demand", kueue.WorkloadAdmitted), "It runs, and its Workload shows an earlier admission"},
		"not yet restored":  {job(true, stopping), workload(""), "Usher is still stopping it"},
		"stop not written":  {stopped, admitted, "It is suspended, and its Workload shows an admission"},
	} {
		why := ""
		for _, lag := range handback.Lags([]frameworks.Job{c.job}, nil, []*kueue.Workload{c.workload}) {
			why += lag.Why
		}
		if why != c.why {
			t.Errorf("%s: got %q, want %q", name, why, c.why)
		}
	}
}

func TestAPodLagsUntilItsWorkloadIsAdmitted(t *testing.T) {
	stamp := frameworks.Stamp{Epoch: 1, ClusterQueue: "pool", PodSets: []frameworks.StampedPodSet{
		{Name: "main", Count: 1, Grants: map[string]frameworks.StampedGrant{"cpu": {Flavor: "spot", PerPod: 1000}}},
	}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{frameworks.StampAnnotation: stamp.String(), frameworks.WorkloadAnnotation: "train"}}}
	admitted := workload("spot", kueue.WorkloadAdmitted)
	if lags := handback.Lags(nil, []*corev1.Pod{pod}, []*kueue.Workload{admitted}); len(lags) != 1 || lags[0].Why != "It runs, and has no Workload" {
		t.Errorf("beside a Workload of another name, got %v", lags)
	}
	admitted.Name = "train"
	if lags := handback.Lags(nil, []*corev1.Pod{pod}, []*kueue.Workload{admitted}); lags != nil {
		t.Errorf("got %v", lags)
	}
}
