package webhook

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A JobReviewer judges the creation or update of a Job, and may edit job in place. On create, old is nil.
// An error denies the request; field errors and API statuses reach the user in their usual form.
// It also sees writes to the status that change labels or annotations; on those, edits to the spec are dropped.
// It is called again if a later webhook changes the Job, and for dry runs, so it must be idempotent and change nothing else.
type JobReviewer func(ctx context.Context, old, job *batchv1.Job) (warnings []string, err error)

func (judge JobReviewer) review(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	if schema.GroupVersionKind(request.Kind) != batchv1.SchemeGroupVersion.WithKind("Job") {
		return verdict{}, unexpectedKind(request)
	}
	old, job, err := decode[batchv1.Job](request)
	if err != nil {
		return verdict{}, err
	}
	if job.Namespace == "" {
		job.Namespace = request.Namespace
	}
	edited := job.DeepCopy()
	warnings, err := judge(ctx, old, edited)
	if err != nil {
		return verdict{warnings: warnings}, err
	}
	patch, err := patchFor(request.Object.Raw, job, edited)
	return verdict{patch: patch, warnings: warnings}, err
}
