package frameworks

import (
	"crypto/sha1"
	"encoding/hex"
	"strconv"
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
func DescribeJob(job *batchv1.Job) *logv1.Workload {
	stamp, template := StampOf(job), OwnTemplate(job)
	fact := &logv1.Workload{
		Framework:    BatchJob,
		WorkloadName: WorkloadName(job),
		CreatedUnix:  job.CreationTimestamp.Unix(),
		Demand:       &logv1.Demand{Queue: job.Labels[QueueLabel]},
		StampEpoch:   stamp.Epoch,
		Running:      !Suspended(job),
		Draining:     Suspended(job) && HasPods(job),
	}
	addPodSet(fact, string(kueue.DefaultPodSetName), PodCount(job), template)
	if pods := reclaimablePods(job); pods > 0 {
		fact.Reclaimable = []int32{pods}
	}

	if class := job.Labels[PriorityClassLabel]; class != "" {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: class}
	} else if class := template.Spec.PriorityClassName; class != "" {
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

// OwnTemplate returns a shallow copy of the pod template as its owner wrote it.
func OwnTemplate(job *batchv1.Job) *corev1.PodTemplateSpec {
	template := job.Spec.Template
	StampOf(job).Restore(&template)
	return &template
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

// PodCount returns how many pods the Job runs at once.
func PodCount(job *batchv1.Job) int32 {
	parallelism := ptr.Deref(job.Spec.Parallelism, 1)
	return min(parallelism, ptr.Deref(job.Spec.Completions, parallelism))
}

// reclaimablePods is how far PodCount exceeds the completions still to come.
func reclaimablePods(job *batchv1.Job) int32 {
	count := PodCount(job)
	if count <= 1 {
		return 0 // the Job is about to finish, and that will free it
	}
	done := job.Status.Succeeded + countIndexes(ptr.Deref(job.Status.FailedIndexes, ""))
	left := max(0, ptr.Deref(job.Spec.Completions, count)-done)
	return max(0, count-left)
}

// countIndexes counts a list such as "1,3-5", which the API server has validated.
func countIndexes(list string) int32 {
	var count int32
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr == nil && lastErr == nil {
			count += int32(last - first + 1)
		}
	}
	return count
}
