package frameworks

import (
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var (
	labelsPath            = field.NewPath("metadata", "labels")
	minParallelismPath    = field.NewPath("metadata", "annotations").Key(MinParallelismAnnotation)
	completionsFollowPath = field.NewPath("metadata", "annotations").Key(CompletionsFollowAnnotation)
)

// CreationFaults returns why a managed job may not be created.
func CreationFaults(job Job) field.ErrorList { return ValueFaults(Batch{&batchv1.Job{}}, job) }

// LabelFaults checks the values of Kueue's labels, where they differ from the old ones.
func LabelFaults(old, labels map[string]string) (faults field.ErrorList) {
	if queue := labels[QueueLabel]; queue != "" && queue != old[QueueLabel] {
		for _, problem := range validation.IsDNS1123Subdomain(queue) {
			faults = append(faults, field.Invalid(labelsPath.Key(QueueLabel), queue, problem))
		}
	}
	if limit, found := labels[MaxExecTimeLabel]; found && limit != old[MaxExecTimeLabel] {
		if seconds, err := strconv.ParseInt(limit, 10, 32); err != nil || seconds <= 0 {
			faults = append(faults, field.Invalid(labelsPath.Key(MaxExecTimeLabel), limit, "must be a positive whole number of seconds"))
		}
	}
	return faults
}

// ValueFaults checks only values that are new, so that a job from before the
// webhook can still be updated and deleted.
func ValueFaults(old, job Job) field.ErrorList {
	faults := LabelFaults(old.GetLabels(), job.GetLabels())
	switch job := job.(type) {
	case Batch:
		return append(faults, sizeFaults(old.(Batch).Job, job.Job)...)
	case *Custom:
		was, updated := old.(*Custom)
		if refusal := job.Reading().Refusal; refusal != "" && (!updated || refusal != was.Reading().Refusal) {
			faults = append(faults, field.Forbidden(field.NewPath("spec"), refusal))
		}
		// What its start added could not be found, to take it out again.
		if defect := job.Reading().Defect; defect != "" && updated && was.Reading().Defect == "" && StampOf(job).HasAdmission() {
			faults = append(faults, field.Forbidden(field.NewPath("spec"), "while it holds quota its pods must stay readable: "+defect))
		}
	}
	return faults
}

// sizeFaults checks what a Job says about partial admission, if that is new.
func sizeFaults(old, job *batchv1.Job) (faults field.ErrorList) {
	own := OwnSpec(job)
	parallelism := ptr.Deref(own.Parallelism, 1)
	if least, found := job.Annotations[MinParallelismAnnotation]; found && least != old.Annotations[MinParallelismAnnotation] {
		if pods, err := strconv.ParseInt(least, 10, 32); err != nil || pods <= 0 || pods >= int64(parallelism) {
			faults = append(faults, field.Invalid(minParallelismPath, least,
				fmt.Sprintf("must be a whole number above 0 and below spec.parallelism, which is %d", parallelism)))
		}
	}
	text, found := job.Annotations[CompletionsFollowAnnotation]
	if !found || text == old.Annotations[CompletionsFollowAnnotation] && ptr.Equal(old.Spec.Parallelism, job.Spec.Parallelism) {
		return faults
	}
	switch follow, err := strconv.ParseBool(text); {
	case err != nil:
		faults = append(faults, field.Invalid(completionsFollowPath, text, "must be true or false"))
	case !follow:
	case ptr.Deref(own.CompletionMode, "") != batchv1.IndexedCompletion:
		faults = append(faults, field.Invalid(completionsFollowPath, text, "can be true only if spec.completionMode is Indexed"))
	case ptr.Deref(own.Completions, 1) != parallelism:
		faults = append(faults, field.Invalid(completionsFollowPath, text, "can be true only if spec.completions equals spec.parallelism"))
	}
	return faults
}
