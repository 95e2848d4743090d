// Package webhook answers the API server's admission reviews, and says how to register for them.
//
// It holds the rules for Kueue's own kinds, beyond what their CRDs enforce, and leaves jobs to a JobReviewer.
// The rules see only the request, so they keep working while Usher's stores are down.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/kube"
)

const (
	jobsPath     = "/jobs"
	mutatePath   = "/mutate"
	validatePath = "/validate"

	// A review holds two objects of up to 3 MiB each, which grow when they are encoded as JSON.
	maxReviewBytes = 16 << 20
)

// A verdict lets a request through, perhaps changed.
type verdict struct {
	patch    []byte
	warnings []string
}

// A reviewer judges one request. An error denies it; the verdict's warnings are passed on all the same.
type reviewer func(context.Context, *admissionv1.AdmissionRequest) (verdict, error)

// Handler serves every webhook that Configurations registers.
func Handler(jobs JobReviewer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+jobsPath, reviewer(jobs.review))
	mux.Handle("POST "+mutatePath, reviewer(mutate))
	mux.Handle("POST "+validatePath, reviewer(validate))
	return mux
}

func (judge reviewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	review, err := readReview(http.MaxBytesReader(w, r.Body, maxReviewBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the review is larger than %d bytes", maxReviewBytes), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	result, err := judge(r.Context(), review.Request)
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: err == nil, Warnings: result.warnings}
	if err != nil {
		response.Result = denial(review.Request, err)
	} else if result.patch != nil {
		response.Patch, response.PatchType = result.patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	// A failed write means that the API server has gone, and it fails the request itself.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

func readReview(body io.Reader) (*admissionv1.AdmissionReview, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("reading the review: %w", err)
	}
	var review admissionv1.AdmissionReview
	if err := kube.Unmarshal(data, &review); err != nil {
		return nil, fmt.Errorf("the body is not an AdmissionReview in JSON: %w", err)
	}
	if review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") || review.Request == nil {
		return nil, errors.New("the body must be an admission.k8s.io/v1 AdmissionReview with a request")
	}
	return &review, nil
}

// denial words an error as the API server words its own, so that kubectl lists the fields at fault.
func denial(request *admissionv1.AdmissionRequest, err error) *metav1.Status {
	if faults := fieldErrors(err); faults != nil {
		err = apierrors.NewInvalid(schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}, request.Name, faults)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &status.ErrStatus
	}
	return &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error(),
	}
}

// fieldErrors returns the field errors that err consists of, or nil if there is anything else in it.
func fieldErrors(err error) field.ErrorList {
	parts := []error{err}
	if aggregate, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		parts = aggregate.Errors()
	}
	var faults field.ErrorList
	for _, part := range parts {
		fault, ok := errors.AsType[*field.Error](part)
		if !ok {
			return nil
		}
		faults = append(faults, fault)
	}
	return faults
}

// decode reads the objects of a request. The old one is nil on create.
func decode[T any](request *admissionv1.AdmissionRequest) (old, object *T, err error) {
	if request.Operation == admissionv1.Update {
		if old, err = decodeObject[T](request.OldObject.Raw); err != nil {
			return nil, nil, err
		}
	}
	object, err = decodeObject[T](request.Object.Raw)
	return old, object, err
}

func decodeObject[T any](raw []byte) (*T, error) {
	object := new(T)
	if kube.Unmarshal(raw, object) == nil {
		return object, nil
	}
	// The slower decoder words its errors as users know them from Kubernetes.
	object = new(T)
	if err := json.Unmarshal(raw, object); err != nil {
		return nil, apierrors.NewBadRequest("the object cannot be read: " + err.Error())
	}
	return object, nil
}

func unexpectedKind(request *admissionv1.AdmissionRequest) error {
	return apierrors.NewBadRequest(fmt.Sprintf("this webhook does not review %s; its configuration is not the one that Usher installs", request.Kind.String()))
}
