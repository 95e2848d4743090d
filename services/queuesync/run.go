package queuesync

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/telemetry"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// subject is a job, a pod, or a Workload that stands alone, as a step needs it.
type subject struct {
	metav1.Object
	step *step
	// patch also waits a little for the cache.
	patch func(body []byte, subresources []string) error
	// reread returns the step that the API server's copy calls for.
	reread func() (*step, error)
}

// SyncRun takes one step toward the start or stop that the log holds for a
// workload. The change that it makes brings the workload back for the next.
func (t *Term) SyncRun(ctx context.Context, key string) error {
	uid := workloadOfRun(key)
	p := t.planFor(uid, false)
	if p != nil && p.fact.PodGroup != nil && t.Jobs.Pods != nil {
		return t.syncPods(ctx, key, p)
	}
	if p == nil || p.gone || p.epoch == 0 {
		return nil
	}
	due := p.fact.StampEpoch < p.epoch
	if job := t.Jobs.Find(uid); job != nil {
		if p.starting() && due {
			t.started.Store(uid, true)
		}
		return t.takeStep(ctx, p, t.jobSubject(ctx, job, p))
	}
	if w := t.Workloads.Find(uid); w != nil {
		if s := t.workloadSubject(ctx, w, p); s.step != nil || !p.underWay() {
			return t.takeStep(ctx, p, s)
		}
		return t.syncStandalone(ctx, w, t.planFor(uid, true))
	}
	// It was admitted before the log knew that we may not see it, and would sit on its quota.
	if problem, _ := t.accessProblem(p.fact.Framework); problem != "" && p.seenByIngest && p.reserved() && due && !p.fact.Running {
		return t.report(ctx, uid, startRefused(uid, p, problem))
	}
	return nil
}

func (t *Term) jobSubject(ctx context.Context, job frameworks.Job, p *plan) subject {
	return subject{
		Object: job, step: t.nextStep(job, p),
		patch: func(body []byte, subresources []string) error { return t.Jobs.Patch(ctx, job, body, subresources...) },
		reread: func() (*step, error) {
			live, err := t.Jobs.Get(ctx, p.fact.Framework, job.GetNamespace(), job.GetName())
			if err != nil {
				return nil, err
			}
			return t.nextStep(live, p), nil
		},
	}
}

func (t *Term) workloadSubject(ctx context.Context, w *kueue.Workload, p *plan) subject {
	client := t.Client.Workloads(w.Namespace)
	return subject{
		Object: w, step: standaloneStep(w, p),
		patch: func(body []byte, subresources []string) error {
			written, err := client.Patch(ctx, w.Name, types.JSONPatchType, body, metav1.PatchOptions{}, subresources...)
			if err == nil {
				t.Workloads.AwaitWrite(ctx, written)
			}
			return err
		},
		reread: func() (*step, error) {
			live, err := client.Get(ctx, w.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return standaloneStep(live, p), nil
		},
	}
}

func (t *Term) takeStep(ctx context.Context, p *plan, s subject) error {
	if s.step == nil {
		return nil
	}
	ctx, span := t.begin(ctx, s.step.action, p)
	if s.step.refusal != nil {
		if telemetry.End(span, s.step.refusal); p.fact.PodGroup != nil && p.fact.Running {
			t.warn(s.Object, "FailedToStart", s.step.refusal) // the rest of its group keeps the quota
			return nil
		}
		return t.refuseStart(ctx, s.Object, p, s.step.refusal)
	}
	body, err := s.step.patch.JSON()
	if err == nil {
		err = s.patch(body, s.step.subresources)
	}
	t.finish(ctx, span, s.step.action, s.Object, p, err)
	if err == nil && s.step.reason != "" {
		t.emit(s.Object, corev1.EventTypeNormal, s.step.reason, s.step.message)
	}
	if !isRefusal(err, p) {
		return err
	}
	// A failed test looks just like a refusal. It was one if the same step is still due.
	switch live, getErr := s.reread(); {
	case getErr != nil && (!apierrors.IsForbidden(getErr) || !apierrors.IsForbidden(err)):
		return getErr
	case getErr == nil && !reflect.DeepEqual(live, s.step):
		return nil // the change that made it fail brings us back
	case p.reserved() && !p.fact.Running:
		return t.refuseStart(ctx, s.Object, p, err)
	case p.stop != nil:
		t.warn(s.Object, "FailedToStop", err)
	case s.step.action == starts:
		t.warn(s.Object, "FailedToStart", err)
	}
	return err
}

// refuseStart tells the log, which gives the quota to the next in line.
func (t *Term) refuseStart(ctx context.Context, object metav1.Object, p *plan, refusal error) error {
	uid := p.object.Uid
	if err := t.report(ctx, uid, startRefused(uid, p, refusal.Error())); err != nil {
		return err
	}
	t.Logger.WarnContext(ctx, "a start was refused", "namespace", object.GetNamespace(), "name", object.GetName(), "error", refusal)
	t.emit(object, corev1.EventTypeWarning, "FailedToStart", refusal.Error())
	return nil
}

func startRefused(uid string, p *plan, why string) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_StartRefused{StartRefused: &logv1.StartRefused{Uid: uid, Epoch: p.epoch, Message: frameworks.Shorten(why)}}}
}
