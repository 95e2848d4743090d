package armadasync

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// project gives each resource the status and the finalizer that the log calls for.
func (t *Term) project(ctx context.Context, s queues.Situation) error {
	var errs []error
	for _, resource := range s.Resources {
		if err := t.projectOne(ctx, s, resource); !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (t *Term) projectOne(ctx context.Context, s queues.Situation, resource *logv1.Object) (err error) {
	object, verdict := t.resources.Find(resource.Uid), s.VerdictOn(resource)
	// A verdict about an earlier generation may release a resource that has since asked for more.
	if object == nil || verdict == nil || verdict.Generation != object.GetGeneration() {
		return nil
	}
	if verdict.Released || s.Standing.GetOwnership().GetUid() == resource.Uid {
		if object, err = t.setFinalizer(ctx, object, !verdict.Released); err != nil {
			return err
		}
	}
	if verdict.Released && object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 {
		return nil // it is gone
	}
	q, err := queues.FromCluster(object)
	if err != nil {
		return nil //nolint:nilerr // another CRD has replaced ours, and a write would make its pruning last
	}
	ready := metav1.Condition{
		Type: queues.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: verdict.Generation, Reason: verdict.Reason, Message: verdict.Message,
	}
	if verdict.Reason == queues.ReasonSynced {
		ready.Status = metav1.ConditionTrue
	}
	if !meta.SetStatusCondition(&q.Status.Conditions, ready) && q.Status.ObservedGeneration == verdict.Generation {
		return nil
	}
	q.Status.ObservedGeneration = verdict.Generation
	var patch kube.Patch
	patch.Set("/status", q.Status)
	if _, err := t.patch(ctx, object, patch, "status"); err != nil {
		return err
	}
	// Drift has Events of its own.
	if !slices.Contains([]string{queues.ReasonSynced, queues.ReasonDrifted, queues.ReasonDeleting}, verdict.Reason) {
		t.shards.Emit(referenceTo(resource), corev1.EventTypeWarning, verdict.Reason, verdict.Message)
	}
	return nil
}

// setFinalizer returns the object as it then is.
func (t *Term) setFinalizer(ctx context.Context, object *unstructured.Unstructured, wanted bool) (*unstructured.Unstructured, error) {
	patch := kube.FinalizerPatch(object, queues.Finalizer, wanted)
	if patch == nil {
		return object, nil
	}
	if _, err := queues.FromCluster(object); err != nil {
		return nil, err
	}
	return t.patch(ctx, object, patch)
}

func (t *Term) patch(ctx context.Context, object *unstructured.Unstructured, patch kube.Patch, subresources ...string) (*unstructured.Unstructured, error) {
	patch.Set("/metadata/resourceVersion", object.GetResourceVersion()) // a conflict, if it is stale
	body, err := patch.JSON()
	if err != nil {
		return nil, err
	}
	return t.resources.Patch(ctx, object, body, subresources...)
}
