package ingest

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// resizeFaults keeps the size of a running Job that can be admitted in part as it was started.
func resizeFaults(old, job *batchv1.Job) (faults field.ErrorList) {
	if frameworks.Suspended(old) {
		return nil
	}
	if _, found := old.Annotations[frameworks.MinParallelismAnnotation]; found && !ptr.Equal(old.Spec.Parallelism, job.Spec.Parallelism) {
		faults = append(faults, field.Forbidden(field.NewPath("spec", "parallelism"),
			"with "+frameworks.MinParallelismAnnotation+" it can change only while the Job is suspended"))
	}
	was, _ := strconv.ParseBool(old.Annotations[frameworks.CompletionsFollowAnnotation])
	if is, _ := strconv.ParseBool(job.Annotations[frameworks.CompletionsFollowAnnotation]); is != was && !frameworks.Suspended(job) {
		faults = append(faults, field.Forbidden(annotationsPath.Key(frameworks.CompletionsFollowAnnotation), "can change only while the Job is suspended"))
	}
	return faults
}

// inheritSize gives a Job that Kueue admitted in part the demand that it will have once
// it is stamped. Otherwise the stamp would look like an edit, and stop it.
func (t *Term) inheritSize(job frameworks.Batch, fact *logv1.Workload) {
	if fact.StampEpoch > 0 || !fact.Running {
		return
	}
	w := t.workloadOf(job, fact)
	if admission := frameworks.AdmissionInStatus(w); len(admission.GetPodSets()) == 1 {
		if stamp := frameworks.InheritedStamp(job.Job, 0, admission, w.Spec.PodSets[0].Count); stamp.Shrunk() {
			stamped := frameworks.DescribeStamped(job.Job, stamp)
			fact.Demand, fact.Reclaimable = stamped.Demand, stamped.Reclaimable
		}
	}
}
