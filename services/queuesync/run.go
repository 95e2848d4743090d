package queuesync

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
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

// SyncRun takes one step toward the start or stop that the log holds for a
// workload. The change that it makes brings the workload back for the next.
func (t *Term) SyncRun(ctx context.Context, uid string) error {
	p := t.planFor(uid, false)
	if p == nil || p.gone || p.epoch == 0 {
		return nil
	}
	if job := t.Jobs.Find(uid); job != nil {
		if p.starting() && p.fact.StampEpoch < p.epoch {
			t.started.Store(uid, true)
		}
		return takeStep(ctx, t, p, job, jobStep, t.Client.BatchV1().Jobs(job.Namespace), t.Jobs)
	}
	if w := t.Workloads.Find(uid); w != nil {
		return takeStep(ctx, t, p, w, standaloneStep, t.Client.Workloads(w.Namespace), t.Workloads)
	}
	return nil
}

func takeStep[T kube.Object](ctx context.Context, t *Term, p *plan, object T, next func(T, *plan) *step, client patcher[T], cache kube.View[T]) error {
	step := next(object, p)
	if step == nil {
		return nil
	}
	if step.refusal != nil {
		return t.refuseStart(ctx, object, p, step.refusal)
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
	if !isRefusal(err, p) {
		return err
	}
	// A failed test looks just like a refusal. It was one if the same step is still due.
	live, getErr := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	switch {
	case getErr != nil:
		return getErr
	case !reflect.DeepEqual(next(live, p), step):
		return nil // the change that made it fail brings us back
	case p.reserved() && !p.fact.Running:
		return t.refuseStart(ctx, object, p, err)
	case p.stop != nil:
		t.warn(object, "FailedToStop", err)
	}
	return err
}

// refuseStart tells the log, which gives the quota to the next in line.
func (t *Term) refuseStart(ctx context.Context, object metav1.Object, p *plan, refusal error) error {
	refused := &logv1.StartRefused{Uid: string(object.GetUID()), Epoch: p.epoch, Message: frameworks.Shorten(refusal.Error())}
	err := t.log.Append(ctx, eventlog.QueueSync(shardOf(refused.Uid)), eventlog.Batch{Events: []*logv1.Event{{Kind: &logv1.Event_StartRefused{StartRefused: refused}}}})
	if err != nil {
		t.end(err)
		return err
	}
	t.Logger.Warn("a start was refused", "namespace", object.GetNamespace(), "name", object.GetName(), "error", refusal)
	t.emit(object, corev1.EventTypeWarning, "FailedToStart", refused.Message)
	return nil
}
