package queuesync

import (
	"context"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

// SyncWorkload brings one Workload object in line with the log.
func (t *Term) SyncWorkload(ctx context.Context, key WorkloadKey) error {
	object, p := t.Workloads.Get(key.Namespace, key.Name), t.planFor(key.UID, true)
	if p != nil && p.fact.WorkloadName != key.Name {
		p = nil // the object claims to mirror a job, and is not that job's Workload
	}
	if object == nil {
		return t.syncMirror(ctx, key, nil, p)
	}
	switch projected, mirrorsJob := frameworks.ProjectionOf(object); {
	case mirrorsJob && projected.JobUID == key.UID:
		return t.syncMirror(ctx, key, object, p)
	case !mirrorsJob && string(object.UID) == key.UID:
		return t.syncStandalone(ctx, object, p)
	}
	t.started.Delete(key.UID)
	return nil // another object has the name, and a key of its own
}

// syncStandalone writes the status of a Workload that has no job. For that, the
// status is the start, so it waits for the stamp and is as careful as a start.
func (t *Term) syncStandalone(ctx context.Context, object *kueue.Workload, p *plan) error {
	fact, owned := frameworks.DescribeWorkload(object), metav1.GetControllerOfNoCopy(object) != nil
	if fact.Finished != nil || object.DeletionTimestamp != nil {
		// Usher adds no finalizer here, but with no owner nobody else would remove one.
		if !owned {
			_, err := setFinalizer(ctx, t.Client.Workloads(object.Namespace), object, false)
			return err
		}
		return nil
	}
	if p == nil || p.doomed || fact.StampEpoch > p.epoch || !proto.Equal(fact.Demand, p.fact.Demand) {
		return nil
	}
	if fact.StampEpoch < p.epoch && (p.admission != nil || p.stop != nil) {
		return nil
	}
	next := object.DeepCopy()
	switch {
	case p.stopping() && owned && fact.Running:
		// Its owner's controller stops the pods, and then clears the admission.
		setEvicted(next, p)
	case p.stopping():
		p.admission = nil
		setStatus(next, p)
	default:
		setStatus(next, p)
	}
	_, err := t.writeStatus(ctx, object, next)
	if isRefusal(err, p) && p.starting() && !fact.Running {
		return t.refuseStart(ctx, object, p, err)
	}
	return err
}

// writeStatus writes next's status if it differs, and returns the object as it then is.
func (t *Term) writeStatus(ctx context.Context, old, next *kueue.Workload) (*kueue.Workload, error) {
	if equality.Semantic.DeepEqual(old.Status, next.Status) {
		return old, nil
	}
	written, err := t.Client.Workloads(next.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	for _, c := range written.Status.Conditions {
		was := meta.FindStatusCondition(old.Status.Conditions, c.Type)
		if was != nil && was.Status == c.Status && was.Message == c.Message {
			continue
		}
		switch isTrue := c.Status == metav1.ConditionTrue; {
		case isTrue && (c.Type == kueue.WorkloadQuotaReserved || c.Type == kueue.WorkloadAdmitted):
			t.emit(written, corev1.EventTypeNormal, c.Reason, c.Message)
		case isTrue && c.Type == kueue.WorkloadEvicted:
			t.emit(written, corev1.EventTypeNormal, "EvictedDueTo"+c.Reason, c.Message)
		case c.Type == kueue.WorkloadQuotaReserved:
			t.emit(written, corev1.EventTypeWarning, "Pending", c.Message)
		}
	}
	t.Workloads.AwaitWrite(ctx, written)
	return written, nil
}
