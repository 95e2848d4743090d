package queuesync

import (
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// setSpec writes into a job's Workload all that follows from the job and the log. It
// leaves alone what someone has edited, a priority or active: those come back as facts.
func setSpec(w *kueue.Workload, job frameworks.Runnable, p *plan) {
	projected, found := frameworks.ProjectionOf(w)
	if !found || ptr.Deref(w.Spec.Priority, 0) == projected.Priority {
		w.Spec.Priority = &p.classPriority
	}
	projected.JobUID, projected.Priority = string(job.GetUID()), p.classPriority

	// Under an admission the epoch moves only if the job has been let start, when no
	// verdict can start it any more. It then gains a check, or comes from Kueue.
	if p.stop == nil && len(p.checks) > 0 && (w.Status.Admission == nil || !p.awaitsChecks) {
		projected.Epoch = p.epoch
	}
	// After the stamp, or a rebuilt log could give this epoch to another stop.
	if p.deactivated() && projected.DeactivatedEpoch < p.epoch && frameworks.StampOf(job).Epoch == p.epoch {
		projected.DeactivatedEpoch, projected.DeactivatedGeneration = p.epoch, 0
		if p.stop.Deactivating && ptr.Deref(w.Spec.Active, true) {
			w.Spec.Active, projected.DeactivatedGeneration = new(false), w.Generation+1
		}
	}
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, frameworks.ProjectedAnnotation, projected.String())
	if pods, isGroup := job.(*podgroup.View); isGroup {
		pods.Tie(&w.ObjectMeta)
	} else {
		metav1.SetMetaDataLabel(&w.ObjectMeta, frameworks.JobUIDLabel, string(job.GetUID()))
	}
	setPriorityClass(w, p.class)
	if w.Status.Admission == nil {
		setDemand(w, job, p)
	}
}

func projectedEpoch(w *kueue.Workload) uint64 {
	projected, _ := frameworks.ProjectionOf(w)
	return projected.Epoch
}

func setPriorityClass(w *kueue.Workload, name state.Name) {
	var class *kueue.PriorityClassRef
	switch name.Kind {
	case state.KindWorkloadPriorityClass:
		class = kueue.NewWorkloadPriorityClassRef(name.Name)
	case state.KindPodPriorityClass:
		class = kueue.NewPodPriorityClassRef(name.Name)
	}
	// Under an admission, only the name of a WorkloadPriorityClass may change.
	old := w.Spec.PriorityClassRef
	if w.Status.Admission == nil || old != nil && old.Kind == kueue.WorkloadPriorityClassKind && class != nil && class.Kind == old.Kind {
		w.Spec.PriorityClassRef = class
	}
}

// setDemand writes what an admission freezes.
func setDemand(w *kueue.Workload, job frameworks.Runnable, p *plan) {
	fact := job.Describe()
	w.Spec.QueueName = kueue.LocalQueueName(fact.Demand.Queue)
	// A check may judge any part of the pods, so it must not see what a tenant wrote in their place.
	if p.reserved() && p.awaitsChecks || !proto.Equal(frameworks.DescribeWorkload(w).Demand, fact.Demand) {
		w.Spec.PodSets = podSetsOf(job, fact.Demand)
	}
	if p.admission != nil {
		w.Spec.QueueName = kueue.LocalQueueName(p.admission.LocalQueue)
	}
	w.Spec.MaximumExecutionTimeSeconds = nil
	if fact.MaxExecutionSeconds > 0 {
		w.Spec.MaximumExecutionTimeSeconds = &fact.MaxExecutionSeconds
	}
}

// podSetsOf gives a job whose pods cannot be read one empty pod set, since a Workload
// must have one, and is where the job's owner looks for the reason.
func podSetsOf(job frameworks.Runnable, demand *logv1.Demand) (podSets []kueue.PodSet) {
	for i, template := range job.Templates() {
		asked := demand.PodSets[i]
		podSet := kueue.PodSet{Name: kueue.PodSetReference(asked.Name), Count: asked.Count, Template: *template.DeepCopy()}
		if asked.MinCount > 0 {
			podSet.MinCount = &asked.MinCount
		}
		podSets = append(podSets, podSet)
	}
	if podSets == nil {
		empty := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{}}}
		return []kueue.PodSet{{Name: kueue.DefaultPodSetName, Template: empty}}
	}
	return podSets
}
