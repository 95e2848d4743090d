package webhook

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"usher.dev/usher/libs/kube"
)

// A JobReviewer judges the creation or update of a job by that user, and may edit job in place. On create, old is nil.
// Both are a *batchv1.Job, a *corev1.Pod or, for any other kind, an *unstructured.Unstructured.
// An error denies the request; field errors and API statuses reach the user in their usual form.
// It also sees writes to a Job's status that change its metadata; on those, edits to the spec are dropped.
// It is called again if a later webhook changes the job, and for dry runs, so it must be idempotent and change nothing else.
type JobReviewer func(ctx context.Context, user authenticationv1.UserInfo, old, job metav1.Object) (warnings []string, err error)

func (judge JobReviewer) review(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	switch schema.GroupVersionKind(request.Kind) {
	case batchv1.SchemeGroupVersion.WithKind("Job"):
		return reviewAs[batchv1.Job](ctx, judge, request)
	case corev1.SchemeGroupVersion.WithKind("Pod"):
		return reviewAs[corev1.Pod](ctx, judge, request)
	}
	return reviewAs[unstructured.Unstructured](ctx, judge, request)
}

func reviewAs[T any, PT interface {
	*T
	kube.Object
}](ctx context.Context, judge JobReviewer, request *admissionv1.AdmissionRequest) (verdict, error) {
	decodedOld, decoded, err := decode[T](request)
	if err != nil {
		return verdict{}, err
	}
	var old metav1.Object
	if decodedOld != nil {
		old = PT(decodedOld)
	}
	job := PT(decoded)
	if job.GetNamespace() == "" {
		job.SetNamespace(request.Namespace)
	}
	edited := job.DeepCopyObject().(PT)
	warnings, err := judge(ctx, request.UserInfo, old, edited)
	if err != nil {
		return verdict{warnings: warnings}, err
	}
	patch, err := patchFor(request.Object.Raw, job, edited)
	return verdict{patch: patch, warnings: warnings}, err
}
