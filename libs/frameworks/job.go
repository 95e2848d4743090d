package frameworks

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// BatchJob is Kueue's name for the framework of batch/v1 Jobs.
const BatchJob = "batch/job"

const multiKueueController = "kueue.x-k8s.io/multikueue"

// DescribeJob returns the fact about a Job. Starting and stopping the Job leave
// its demand as it was.
func DescribeJob(job *batchv1.Job) *logv1.Workload { return DescribeStamped(job, StampOf(job)) }

// DescribeStamped returns what the fact about a Job would be if it had that stamp.
func DescribeStamped(job *batchv1.Job, stamp Stamp) *logv1.Workload {
	own := job.Spec
	stamp.Restore(&own)
	fact := &logv1.Workload{
		Framework:    BatchJob,
		WorkloadName: WorkloadName(job),
		CreatedUnix:  job.CreationTimestamp.Unix(),
		Demand:       &logv1.Demand{Queue: job.Labels[QueueLabel]},
		StampEpoch:   stamp.Epoch,
		Running:      !Suspended(job),
		Draining:     Suspended(job) && HasPods(job),
		Ready:        !Suspended(job) && podsReady(job),

		MaxExecutionSeconds: positive(job.Labels[MaxExecTimeLabel]),
	}
	least := minPods(job, PodCount(&own))
	if stamp.outgrownBy(job) {
		least = 0 // back at its full size it would have its old demand, and keep a part of the quota
	}
	addPodSet(fact, string(kueue.DefaultPodSetName), PodCount(&own), least, &own.Template)
	if pods := reclaimablePods(job, stamp, &own); pods > 0 {
		fact.Reclaimable = []int32{pods}
	}

	if class := job.Labels[PriorityClassLabel]; class != "" {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: class}
	} else if class := own.Template.Spec.PriorityClassName; class != "" {
		fact.Priority = &logv1.Workload_PodPriorityClass{PodPriorityClass: class}
	}

	if job.Labels[PrebuiltWorkloadLabel] != "" || job.Annotations[PrebuiltWorkloadLabel] != "" {
		block(fact, "Prebuilt Workloads are not supported: remove %s", PrebuiltWorkloadLabel)
	}
	if ptr.Deref(job.Spec.ManagedBy, "") == multiKueueController {
		block(fact, "MultiKueue is not supported: remove spec.managedBy")
	}
	readAnnotations(fact, job.Annotations)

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

// WorkloadName returns the name that Kueue gives the Job's Workload. A Job's own
// name is short enough that it never needs cutting.
func WorkloadName(job *batchv1.Job) string {
	hash := sha1.Sum([]byte(strings.Join([]string{"Job", batchv1.GroupName, job.Name, string(job.UID)}, "\n")))
	return "job-" + job.Name + "-" + hex.EncodeToString(hash[:])[:5]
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
