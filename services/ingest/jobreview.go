package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/frameworks"
)

// reviewAny implements webhook.JobReviewer.
func (r jobRules) reviewAny(ctx context.Context, user authenticationv1.UserInfo, oldObject, object metav1.Object) (warnings []string, err error) {
	if frameworks.OffLimits(&r.settings, object.GetNamespace()) {
		return nil, nil
	}
	switch object := object.(type) {
	case *corev1.Pod:
		old, _ := oldObject.(*corev1.Pod)
		return r.reviewPod(ctx, user, old, object)
	case *unstructured.Unstructured:
		if old, _ := oldObject.(*unstructured.Unstructured); r.settings.Gates(frameworks.NameOf(object.GroupVersionKind().GroupKind())) {
			return r.reviewServing(ctx, old, object)
		}
	}
	return r.review(ctx, user.Username, oldObject, object)
}

// review is for a job that can be suspended.
func (r jobRules) review(ctx context.Context, user string, oldObject, object metav1.Object) (warnings []string, err error) {
	began := time.Now()
	job, misfit := r.read(object)
	if job == nil {
		return nil, errors.New("the webhook is registered for this kind, and Usher's configuration does not enable it")
	}
	namespaceLabels, err := r.labelsOf(ctx, job.GetNamespace())
	if err != nil {
		return nil, err
	}
	old, _ := r.read(oldObject)
	if old == nil {
		defer func() { r.beginTrace(ctx, began, job, namespaceLabels, err) }()
		warnings, err = r.reviewCreate(ctx, user, job, namespaceLabels)
	} else {
		keepTrace(old, job)
		warnings, err = r.reviewUpdate(ctx, user, old, job, namespaceLabels)
	}
	if misfit != "" && r.manages(job, namespaceLabels) && (old == nil || !proto.Equal(podsOf(old), podsOf(job))) {
		return nil, fmt.Errorf("it cannot be queued in version %s, where %s", job.GroupVersionKind().Version, misfit)
	}
	return warnings, err
}

// read returns nil for nil, and for a kind that is not enabled.
func (r jobRules) read(object metav1.Object) (job frameworks.Job, misfit string) {
	switch object := object.(type) {
	case *batchv1.Job:
		return frameworks.Batch{Job: object}, ""
	case *unstructured.Unstructured:
		if custom, misfit := r.jobs.Read(object); custom != nil {
			return custom, misfit
		}
	}
	return nil, ""
}

func (r jobRules) reviewCreate(ctx context.Context, user string, job frameworks.Job, namespaceLabels labels.Set) (warnings []string, err error) {
	if warnings, err = r.markNew(ctx, user, job, namespaceLabels); err != nil {
		return nil, err
	}
	if r.isPart(job, namespaceLabels) {
		// Its pods keep what its owner's start gave them, but a stamp that came along is not its own.
		setAnnotation(job, frameworks.StampAnnotation, "")
		return nil, r.reviewPart(ctx, user, nil, job)
	}
	// Unmanaged jobs too, or a stamp could be planted first and the label added later.
	job.Restore()
	warnings = append(warnings, guardStamp("", job)...)
	if r.applyDefaultQueue(job, namespaceLabels); !r.manages(job, namespaceLabels) {
		return warnings, nil
	}
	job.Suspend()
	if faults := frameworks.CreationFaults(job); len(faults) > 0 {
		return warnings, faults.ToAggregate()
	}
	return append(warnings, frameworks.Warnings(job.Describe(), job.GroupVersionKind().Kind)...), nil
}

func (r jobRules) reviewUpdate(ctx context.Context, user string, old, job frameworks.Job, namespaceLabels labels.Set) (warnings []string, err error) {
	warnings = guardStamp(old.GetAnnotations()[frameworks.StampAnnotation], job)
	r.keepMark(old, job)
	wasManaged := r.manages(old, namespaceLabels)
	switch {
	case wasManaged:
	case r.isPart(job, namespaceLabels):
		return nil, r.reviewPart(ctx, user, old, job)
	case r.isPart(old, namespaceLabels):
		// It has left its owner, and begins as a new job would. The garbage collector must not be refused.
		if r.applyDefaultQueue(job, namespaceLabels); r.manages(job, namespaceLabels) {
			job.Suspend()
		}
		return warnings, nil
	}
	managed := r.manages(job, namespaceLabels)
	if !managed && !wasManaged {
		return warnings, nil
	}
	if faults := append(frameworks.ValueFaults(old, job), changeFaults(old, job, r.takesDefaultQueue(job, namespaceLabels))...); len(faults) > 0 {
		return warnings, faults.ToAggregate()
	}
	switch job := job.(type) {
	case frameworks.Batch:
		job.KeepPlacement(old.(frameworks.Batch))
	case *frameworks.Custom:
		job.KeepPlacement(old.(*frameworks.Custom))
	}
	switch kind := job.GroupVersionKind().Kind; {
	case !managed:
	case job.Suspended():
		job.Suspend() // in every field, if its kind has several
	case old.Suspended():
		job.Suspend()
		warnings = append(warnings, "suspend: the "+kind+" stays suspended; Usher starts it when it is admitted")
	case !wasManaged || outgrows(old, job):
		job.Suspend()
		warnings = append(warnings, "spec: the "+kind+" has outgrown its admission, so it is suspended and queued again")
	}
	return warnings, nil
}

func (r jobRules) applyDefaultQueue(job frameworks.Job, namespaceLabels labels.Set) {
	if r.takesDefaultQueue(job, namespaceLabels) {
		job.SetLabels(labels.Merge(job.GetLabels(), labels.Set{frameworks.QueueLabel: frameworks.DefaultQueue}))
	}
}

// outgrows reports whether a running job could start pods that it has no quota for. Of a
// Job only the number can change; other kinds let their templates change too.
func outgrows(old, job frameworks.Job) bool {
	if batch, ok := job.(frameworks.Batch); ok {
		return frameworks.PodCount(&batch.Spec) > frameworks.PodCount(&old.(frameworks.Batch).Spec)
	}
	return !proto.Equal(podsOf(old), podsOf(job))
}

// guardStamp undoes any change to the stamp, and does not refuse it: a copy of a
// job, or a manifest that replaces one, differs there through no fault of its author.
func guardStamp(want string, job frameworks.Job) (warnings []string) {
	if got, found := job.GetAnnotations()[frameworks.StampAnnotation]; found && got != want {
		warnings = []string{annotationsPath.Key(frameworks.StampAnnotation).String() + ": only Usher writes this; the value given was ignored"}
	}
	setAnnotation(job, frameworks.StampAnnotation, want)
	return warnings
}
