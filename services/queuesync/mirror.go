package queuesync

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// syncMirror keeps the Workload object of a job. Either of object and p may be nil.
func (t *Term) syncMirror(ctx context.Context, key WorkloadKey, object *kueue.Workload, p *plan) (err error) {
	job := t.runnable(key.UID, p)
	if object != nil || p == nil {
		t.started.Delete(key.UID)
	}
	switch {
	case p == nil && object != nil && job == nil && t.mayHideOwner(object):
		return nil
	case p == nil && object != nil && job == nil && mirrorsPods(object):
		return t.retirePods(ctx, object)
	case p == nil && object != nil:
		return t.retireMirror(ctx, object, job)
	case object != nil && object.DeletionTimestamp != nil:
		_, err := setFinalizer(ctx, t.Client.Workloads(key.Namespace), object, p.admission != nil)
		return err
	case p == nil || p.gone || job == nil || frameworks.StampOf(job).Epoch > p.epoch || object != nil && projectedEpoch(object) > p.epoch:
		return nil
	case object != nil:
		err = t.updateMirror(ctx, object, job, p)
	default:
		if _, owed := t.started.Load(key.UID); p.fact.Finished == nil || owed {
			err = t.createMirror(ctx, job, p)
		}
	}
	if isRefusal(err, p) && p.reserved() && p.awaitsChecks && (object == nil || object.Status.Admission == nil) {
		return t.refuseStart(ctx, job, p, err) // no check can answer what it cannot see
	}
	if isRefusal(err, p) {
		t.warn(job, "ErrWorkloadCompose", err) // the job is queued and started all the same
	}
	if object == nil && apierrors.IsInvalid(err) {
		return nil // only a change to the job can help, and that brings us back
	}
	return err
}

// runnable returns what a Workload stands for, or nil if that is gone or going. p may be nil.
func (t *Term) runnable(uid string, p *plan) frameworks.Runnable {
	if p != nil && p.fact.PodGroup != nil {
		pods := t.podsOf(p)
		if p.fact.PodGroup.Lone && len(pods) == 0 {
			return nil
		}
		return podgroup.LoggedView(p.object, pods)
	}
	if job := t.Jobs.Find(uid); job != nil && job.GetDeletionTimestamp() == nil {
		return job
	}
	return nil
}

func (t *Term) createMirror(ctx context.Context, job frameworks.Runnable, p *plan) error {
	object := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{
		Namespace:       job.GetNamespace(),
		Name:            p.fact.WorkloadName,
		Finalizers:      []string{kueue.ResourceInUseFinalizerName},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())},
	}}
	for _, label := range t.LabelKeysToCopy {
		if value, found := job.GetLabels()[label]; found {
			metav1.SetMetaDataLabel(&object.ObjectMeta, label, value)
		}
	}
	setSpec(object, job, p)
	object, err := t.Client.Workloads(job.GetNamespace()).Create(ctx, object, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	} else if err != nil {
		return err
	}
	t.emit(job, corev1.EventTypeNormal, "CreatedWorkload", "Created Workload: "+object.Namespace+"/"+object.Name)
	t.Workloads.AwaitWrite(ctx, object)
	return t.updateMirror(ctx, object, job, p)
}

func (t *Term) updateMirror(ctx context.Context, object *kueue.Workload, job frameworks.Runnable, p *plan) (err error) {
	client := t.Client.Workloads(object.Namespace)
	if p.fact.Finished != nil {
		return t.finishMirror(ctx, object, job, p)
	}
	// Kueue's API lets an admission be cleared but not edited, and freezes the spec
	// under it. So an old one goes first, even if there is already a new one.
	if showsEarlierAdmission(object, p) {
		released, next := *p, object.DeepCopy()
		released.admission = nil
		setStatus(next, &released)
		if object, err = t.writeStatus(ctx, object, next, p); err != nil {
			return err
		}
	}
	next := object.DeepCopy()
	if setSpec(next, job, p); !equality.Semantic.DeepEqual(object, next) {
		generation := object.Generation
		if object, err = client.Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
		if object.Generation != generation {
			t.emit(job, corev1.EventTypeNormal, "UpdatedWorkload", "Updated Workload: "+object.Namespace+"/"+object.Name)
		}
		t.Workloads.AwaitWrite(ctx, object)
	}
	if object, err = setFinalizer(ctx, client, object, true); err != nil {
		return err
	}
	next = object.DeepCopy()
	setStatus(next, p)
	_, err = t.writeStatus(ctx, object, next, p)
	return err
}

// showsEarlierAdmission also tells apart two that are equal, wherever that matters.
func showsEarlierAdmission(object *kueue.Workload, p *plan) bool {
	if object.Status.Admission == nil {
		return false
	}
	evicted := meta.IsStatusConditionTrue(object.Status.Conditions, kueue.WorkloadEvicted)
	return !showsAdmission(object, p.admission) ||
		p.stop == nil && (evicted || p.awaitsChecks && len(p.checks) > 0 && projectedEpoch(object) != p.epoch)
}

// finishMirror leaves the last admission in the status, as Kueue does.
func (t *Term) finishMirror(ctx context.Context, object *kueue.Workload, job frameworks.Runnable, p *plan) (err error) {
	if !meta.IsStatusConditionTrue(object.Status.Conditions, kueue.WorkloadFinished) {
		next := object.DeepCopy()
		if stamp := frameworks.StampOf(job); stamp.Started() && (object.Status.Admission == nil || showsAdmission(object, stamp.Admission())) {
			at := time.Now()
			if batch, ok := job.(frameworks.Batch); ok && batch.Status.StartTime != nil {
				at = batch.Status.StartTime.Time
			}
			setAdmitted(next, stamp.Admission(), at, at)
			endEviction(next, at)
		}
		setFinished(next, p.fact.Finished.Reason, p.fact.Finished.Message)
		if object, err = t.writeStatus(ctx, object, next, p); err != nil {
			return err
		}
		t.emit(job, corev1.EventTypeNormal, "FinishedWorkload", "Workload '"+object.Namespace+"/"+object.Name+"' is declared finished")
	}
	if object, err = setFinalizer(ctx, t.Client.Workloads(object.Namespace), object, false); err == nil {
		t.Workloads.AwaitWrite(ctx, object)
	}
	return err
}

// mayHideOwner reports whether a Workload's job may only be missing because its kind is still being listed.
func (t *Term) mayHideOwner(object *kueue.Workload) bool {
	_, framework := frameworks.OwnerOf(object)
	return object.DeletionTimestamp == nil && t.Jobs.Status(framework).GetState() == logv1.FrameworkState_FRAMEWORK_STATE_STARTING
}

// retireMirror lets go of a Workload whose job the log no longer has.
func (t *Term) retireMirror(ctx context.Context, object *kueue.Workload, job frameworks.Runnable) (err error) {
	_, ours := object.Annotations[frameworks.ProjectedAnnotation]
	if job != nil && !ours && object.DeletionTimestamp == nil {
		return nil // Kueue's, for a job that is outside Usher's scope or not yet logged
	}
	orphaned := metav1.GetControllerOfNoCopy(object) == nil
	if orphaned && !meta.IsStatusConditionTrue(object.Status.Conditions, kueue.WorkloadFinished) {
		next := object.DeepCopy()
		setFinished(next, kueue.WorkloadFinishedReasonOwnerNotFound, "The job was deleted")
		if object, err = t.writeStatus(ctx, object, next, nil); err != nil {
			return err
		}
	}
	client := t.Client.Workloads(object.Namespace)
	if object, err = setFinalizer(ctx, client, object, false); err != nil || job == nil || orphaned || object.DeletionTimestamp != nil {
		return err // the garbage collector deletes it with its job
	}
	if err := client.Delete(ctx, object.Name, *metav1.NewPreconditionDeleteOptions(string(object.UID))); err != nil {
		return err
	}
	t.emit(job, corev1.EventTypeNormal, "DeletedWorkload", "The job is no longer managed, so its Workload was deleted")
	return nil
}
