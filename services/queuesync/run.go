package queuesync

import (
	"context"
	"errors"
	"net/http"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// patcher is the part of a typed client that starts and stops need.
type patcher[T kube.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// syncRun takes one step toward the start or stop that the log holds for a
// workload. The change that it makes brings the workload back for the next.
func (t *term) syncRun(ctx context.Context, uid string) error {
	p := t.planFor(uid, false)
	if p == nil || p.gone || p.epoch == 0 {
		return nil
	}
	if job := t.jobs.Find(uid); job != nil {
		if p.starting() && p.fact.StampEpoch < p.epoch {
			t.started.Store(uid, true)
		}
		return takeStep(ctx, t, p, job, jobStep, t.client.BatchV1().Jobs(job.Namespace), t.jobs)
	}
	if w := t.workloads.Find(uid); w != nil {
		return takeStep(ctx, t, p, w, standaloneStep, t.client.Workloads(w.Namespace), t.workloads)
	}
	return nil
}

func takeStep[T kube.Object](ctx context.Context, t *term, p *plan, object T, next func(T, *plan) *step, client patcher[T], cache *kube.Cache[T]) error {
	step := next(object, p)
	if step == nil {
		return nil
	}
	patch, err := step.patch.JSON()
	if err != nil {
		return err
	}
	written, err := client.Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, step.subresources...)
	if err == nil {
		if step.reason != "" {
			t.emit(written, corev1.EventTypeNormal, step.reason, step.message)
		}
		cache.AwaitWrite(ctx, written)
		return nil
	}
	if !isRefusal(err) {
		return err
	}
	// A failed test looks just like a refusal. It was one if the same step is still due.
	live, getErr := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	switch {
	case getErr != nil:
		return getErr
	case !reflect.DeepEqual(next(live, p), step):
		return nil // the change that made it fail brings us back
	case p.starting() && !p.fact.Running:
		return t.refuseStart(ctx, object, p, err)
	}
	return err
}

// isRefusal tells an answer that will be the same next time from a passing fault.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	switch status.ErrStatus.Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

// refuseStart tells the log, which gives the quota to the next in line.
func (t *term) refuseStart(ctx context.Context, object metav1.Object, p *plan, refusal error) error {
	refused := &logv1.StartRefused{Uid: string(object.GetUID()), Epoch: p.epoch, Message: frameworks.Shorten(refusal.Error())}
	err := t.writer.Append(ctx, eventlog.Batch{Events: []*logv1.Event{{Kind: &logv1.Event_StartRefused{StartRefused: refused}}}})
	if err != nil {
		t.end(err)
		return err
	}
	t.logger.Warn("the API server refused a start", "namespace", object.GetNamespace(), "name", object.GetName(), "error", refusal)
	t.emit(object, corev1.EventTypeWarning, "FailedToStart", refused.Message)
	return nil
}
