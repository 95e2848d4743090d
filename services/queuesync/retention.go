package queuesync

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// expire deletes what has been kept for as long as the policy asks, or comes back when
// that is due. A new term looks at every Workload, so no timer needs to survive.
func (t *Term) expire(ctx context.Context, key WorkloadKey, object *kueue.Workload, p *plan) error {
	var policy *logv1.Policy
	t.log.Read(func(s *state.State) { policy = s.Policy })
	job := t.Jobs.Find(key.UID)
	at, finished := expiry(object, job, p, policy)
	switch wait := time.Until(at); {
	case at.IsZero():
		return nil
	case wait > 0:
		t.work.Statuses.AddAfter(key, wait)
		return nil
	case finished:
		return t.deleteWorkload(ctx, object, "It has finished, and its retention period is over")
	case job == nil:
		return t.deleteWorkload(ctx, object, deactivatedTooLong)
	}
	return t.deleteJob(ctx, job, object, p)
}

const deactivatedTooLong = "Usher deactivated it, and its retention period is over"

// expiry returns the zero time for a Workload that is kept. Either of job and p may be nil.
func expiry(object *kueue.Workload, job frameworks.Job, p *plan, policy *logv1.Policy) (at time.Time, finished bool) {
	if policy == nil || object.DeletionTimestamp != nil {
		return time.Time{}, false
	}
	if c := meta.FindStatusCondition(object.Status.Conditions, kueue.WorkloadFinished); c != nil && c.Status == metav1.ConditionTrue {
		// While the log has its job as unfinished, it would be made again.
		if policy.KeepFinishedNanos == nil || p == nil && job != nil || p != nil && !p.gone && p.fact.Framework != "" && p.fact.Finished == nil {
			return time.Time{}, false
		}
		return c.LastTransitionTime.Add(time.Duration(*policy.KeepFinishedNanos)), true
	}
	// Another controller's Workload would come back active, and its job is not ours to delete.
	_, mirrors := frameworks.ProjectionOf(object)
	deletable := job != nil && job.GetDeletionTimestamp() == nil || !mirrors && metav1.GetControllerOfNoCopy(object) == nil
	if policy.KeepDeactivatedNanos == nil || !deletable || !leftInactive(object, p) {
		return time.Time{}, false
	}
	return p.stop.Time.Add(time.Duration(*policy.KeepDeactivatedNanos)), false
}

// leftInactive reports whether Usher deactivated the Workload, and nobody can have
// reactivated it since. To do that and deactivate it again takes two generations.
func leftInactive(object *kueue.Workload, p *plan) bool {
	if p == nil || p.gone || !p.deactivated() || !p.stop.Done || ptr.Deref(object.Spec.Active, true) {
		return false
	}
	stamp := frameworks.StampOf(object)
	epoch, generation := stamp.Epoch, stamp.DeactivatedGeneration
	if projected, mirrorsJob := frameworks.ProjectionOf(object); mirrorsJob {
		epoch, generation = projected.DeactivatedEpoch, projected.DeactivatedGeneration
	}
	return epoch == p.epoch && generation > 0 && object.Generation < generation+2
}

func (t *Term) deleteWorkload(ctx context.Context, object *kueue.Workload, why string) error {
	client := t.Client.Workloads(object.Namespace)
	object, err := setFinalizer(ctx, client, object, false)
	if err == nil {
		err = client.Delete(ctx, object.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion}})
	}
	if err == nil {
		t.emit(object, corev1.EventTypeNormal, "Deleted", why)
	}
	return ignoreNotFound(err)
}

// deleteJob leaves the Workload to the garbage collector. No precondition can name
// another object, so it asks the API server for that one at the last moment.
func (t *Term) deleteJob(ctx context.Context, job frameworks.Job, object *kueue.Workload, p *plan) error {
	live, err := t.Client.Workloads(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || !leftInactive(live, p) {
		return ignoreNotFound(err)
	}
	if err = t.Jobs.Delete(ctx, job); err == nil {
		t.emit(job, corev1.EventTypeNormal, "Deleted", deactivatedTooLong)
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
