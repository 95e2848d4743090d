package ingest

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/frameworks"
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
