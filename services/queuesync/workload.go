package queuesync

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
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
