package queuesync

import (
	"context"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

// SyncWorkload brings one Workload object in line with the log.
func (t *Term) SyncWorkload(ctx context.Context, key WorkloadKey) (err error) {
	object, p := t.Workloads.Get(key.Namespace, key.Name), t.planFor(key.UID, true)
	if p != nil && p.fact.WorkloadName != key.Name {
		p = nil // the object claims to mirror a job, and is not that job's Workload
	}
	if object == nil {
		return t.syncMirror(ctx, key, nil, p)
	}
	if other := t.keyOfObject(object); other != key {
		if t.started.Delete(key.UID); p != nil && p.fact.PodGroup != nil && mirrorsPods(object) && t.planFor(other.UID, false) == nil {
			return t.retirePods(ctx, object) // its own key may be in another replica's shard
		}
		return nil // another object has the name, and a key of its own
	}
	switch _, mirrorsJob := t.Jobs.ProjectionOf(object); {
	case mirrorsJob:
		err = t.syncMirror(ctx, key, object, p)
	case isOver(object) && metav1.GetControllerOfNoCopy(object) == nil:
		// Usher adds no finalizer here, but with no owner nobody else would remove one.
		_, err = setFinalizer(ctx, t.Client.Workloads(object.Namespace), object, false)
	case p != nil && !p.underWay(): // the rest are SyncRun's
		err = t.syncStandalone(ctx, object, p)
	}
	if err != nil {
		return err
	}
	return t.expire(ctx, key, object, p)
}

func isOver(w *kueue.Workload) bool {
	return w.DeletionTimestamp != nil || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
}

// syncStandalone writes the status of a Workload that has no job. For that, the status
// is the start, so it waits for the stamp and is as careful and as urgent as a start.
func (t *Term) syncStandalone(ctx context.Context, object *kueue.Workload, p *plan) error {
	if _, mirrorsJob := t.Jobs.ProjectionOf(object); mirrorsJob || p == nil || p.doomed || isOver(object) {
		return nil
	}
	fact, owned := frameworks.DescribeWorkload(object), metav1.GetControllerOfNoCopy(object) != nil
	if fact.StampEpoch > p.epoch || !proto.Equal(fact.Demand, p.fact.Demand) {
		return nil
	}
	if fact.StampEpoch < p.epoch && (p.admission != nil || p.stop != nil) {
		return nil
	}
	next := object.DeepCopy()
	switch {
	case p.stopping() && owned && fact.Running && !neverAdmitted(object):
		// Its owner's controller stops the pods, and then clears the admission.
		setEvicted(next, p)
	case p.stopping():
		p.admission = nil
		setStatus(next, p)
	default:
		setStatus(next, p)
	}
	_, err := t.writeStatus(ctx, object, next, p)
	if isRefusal(err, p) && p.reserved() && !fact.Running {
		return t.refuseStart(ctx, object, p, err)
	}
	return err
}

// neverAdmitted reports whether its owner cannot have started pods on the quota that it holds.
func neverAdmitted(w *kueue.Workload) bool {
	c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted)
	return c != nil && c.Status == metav1.ConditionFalse && c.Reason == unsatisfiedChecks
}

// writeStatus writes next's status if it differs, and returns the object as it then is.
func (t *Term) writeStatus(ctx context.Context, old, next *kueue.Workload, p *plan) (*kueue.Workload, error) {
	if equality.Semantic.DeepEqual(old.Status, next.Status) {
		return old, nil
	}
	written, err := t.Client.Workloads(next.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	t.announce(old, written, p)
	t.Workloads.AwaitWrite(ctx, written)
	return written, nil
}
