package frameworks

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// BatchJob is Kueue's name for the framework of batch/v1 Jobs.
const BatchJob = "batch/job"

const multiKueueController = "kueue.x-k8s.io/multikueue"

// Batch is a batch/v1 Job. It has Go code, and no definition, because it alone can be admitted in part.
type Batch struct{ *batchv1.Job }

// GroupVersionKind implements Job. A typed client leaves the object's own empty.
func (Batch) GroupVersionKind() schema.GroupVersionKind {
	return batchv1.SchemeGroupVersion.WithKind("Job")
}

// Describe implements Job.
func (b Batch) Describe() *logv1.Workload { return DescribeJob(b.Job) }

// Templates implements Job.
func (b Batch) Templates() []corev1.PodTemplateSpec {
	return []corev1.PodTemplateSpec{OwnSpec(b.Job).Template}
}

// Suspended implements Job.
func (b Batch) Suspended() bool { return Suspended(b.Job) }

// Suspend implements Job.
func (b Batch) Suspend() { b.Spec.Suspend = new(true) }

// Restore implements Job.
func (b Batch) Restore() { StampOf(b).Restore(&b.Spec) }

// KeepPlacement is like a Custom's. The template of a running Job cannot change, so the API
// server would refuse an update that only lacked what its start had added.
func (b Batch) KeepPlacement(old Batch) {
	if old.Suspended() || equality.Semantic.DeepEqual(b.Spec.Template, old.Spec.Template) {
		return
	}
	for _, podSet := range StampOf(b).PodSets {
		podSet.Injected.undo(&b.Spec.Template)
		podSet.Injected.redo(&b.Spec.Template, &old.Spec.Template)
	}
}

// DescribeJob returns the fact about a Job.
func DescribeJob(job *batchv1.Job) *logv1.Workload { return DescribeStamped(job, StampOf(job)) }

// DescribeStamped returns what the fact about a Job would be if it had that stamp.
func DescribeStamped(job *batchv1.Job, stamp Stamp) *logv1.Workload {
	own := job.Spec
	stamp.Restore(&own)
	fact := newFact(Batch{job}, stamp, own.Template.Spec.PriorityClassName)
	fact.Draining, fact.Ready = !fact.Running && HasPods(job), fact.Running && podsReady(job)

	least := minPods(job, PodCount(&own))
	if stamp.outgrownBy(job) {
		least = 0 // back at its full size it would have its old demand, and keep a part of the quota
	}
	AddPodSet(fact, string(kueue.DefaultPodSetName), PodCount(&own), least, &own.Template)
	if pods := reclaimablePods(job, stamp, &own); pods > 0 {
		fact.Reclaimable = []int32{pods}
	}

	if ptr.Deref(job.Spec.ManagedBy, "") == multiKueueController {
		Block(fact, "%s: remove spec.managedBy", MultiKueue)
	}
	ReadMetadata(fact, Batch{job})

	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			fact.Finished = outcome(kueue.WorkloadFinishedReasonSucceeded, condition.Message)
		case condition.Type == batchv1.JobFailed:
			fact.Finished = outcome(kueue.WorkloadFinishedReasonFailed, condition.Message)
		}
	}
	return fact
}

// OwnSpec returns a shallow copy of the Job's spec as its owner wrote it.
func OwnSpec(job *batchv1.Job) *batchv1.JobSpec {
	spec := job.Spec
	StampOf(job).Restore(&spec)
	return &spec
}

// Suspended reports whether the Job may not create pods.
func Suspended(job *batchv1.Job) bool { return ptr.Deref(job.Spec.Suspend, false) }

// HasPods reports whether any of the Job's pods are active or terminating.
func HasPods(job *batchv1.Job) bool {
	return job.Status.Active > 0 || ptr.Deref(job.Status.Terminating, 0) > 0
}

// podsReady counts an index that has failed for good as ready, since nothing will replace it.
func podsReady(job *batchv1.Job) bool {
	pods := ptr.Deref(job.Status.Ready, 0) + donePods(job)
	if uncounted := job.Status.UncountedTerminatedPods; uncounted != nil {
		pods += int32(len(uncounted.Succeeded))
	}
	return pods >= PodCount(&job.Spec)
}
