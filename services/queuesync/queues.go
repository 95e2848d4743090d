package queuesync

import (
	"context"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// specHonoured is a ClusterQueue condition of Usher's own. It is present, and
// false, only while some of the spec has no effect.
const specHonoured = "usher.dev/SpecHonoured"

// SyncQueue brings a queue's or a flavor's status and finalizer in line with the log.
func (t *Term) SyncQueue(ctx context.Context, name state.Name) error {
	switch name.Kind {
	case state.KindClusterQueue:
		return t.syncClusterQueue(ctx, name.Name)
	case state.KindLocalQueue:
		return t.syncLocalQueue(ctx, name.Namespace, name.Name)
	default:
		return t.syncFlavor(ctx, name.Name)
	}
}

func (t *Term) syncFlavor(ctx context.Context, name string) error {
	object := t.Flavors.Get("", name)
	if object == nil {
		return nil
	}
	needed := object.DeletionTimestamp == nil
	t.log.Read(func(s *state.State) {
		// Until the log shows the deletion it may also lack a queue that was made just before.
		needed = needed || s.Flavor(name) != nil && !s.Flavor(name).Deleting
		for cq := range s.ClusterQueues() {
			needed = needed || cq.Uses(name)
		}
	})
	_, err := setFinalizer(ctx, t.Client.Flavors(), object, needed)
	return err
}

func (t *Term) syncClusterQueue(ctx context.Context, name string) (err error) {
	object := t.ClusterQueues.Get("", name)
	if object == nil {
		return nil
	}
	var known, drained bool
	next := object.DeepCopy()
	t.log.Read(func(s *state.State) {
		if known = s.Object(string(object.UID)) != nil; known {
			cq := s.ClusterQueue(name)
			drained = cq.Spec.Deleting && cq.Reserving() == 0
			setClusterQueueStatus(next, cq)
		}
	})
	if !known {
		return nil
	}
	if !drained && !equality.Semantic.DeepEqual(object.Status, next.Status) {
		if object, err = t.Client.ClusterQueues().UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	_, err = setFinalizer(ctx, t.Client.ClusterQueues(), object, !drained)
	return err
}

func setClusterQueueStatus(object *kueue.ClusterQueue, cq *state.ClusterQueue) {
	status := &object.Status
	status.PendingWorkloads = int32(cq.Pending())
	status.ReservingWorkloads, status.AdmittedWorkloads = int32(cq.Reserving()), int32(cq.Reserving())
	status.FlavorsUsage = nil
	for _, flavor := range flavorUsage(cq.Spec, cq.Usage) {
		usage := kueue.FlavorUsage{Name: flavor.Name}
		for _, r := range flavor.Resources {
			usage.Resources = append(usage.Resources, kueue.ResourceUsage{Name: r.Name, Total: r.Total})
		}
		status.FlavorsUsage = append(status.FlavorsUsage, usage)
	}
	status.FlavorsReservation = status.FlavorsUsage

	active := state.Cause{Reason: kueue.ClusterQueueActiveReasonReady, Message: "Can admit new workloads"}
	if cq.Inactive != nil {
		active = state.Cause{Reason: cq.Inactive.Reason, Message: "Can't admit new workloads: " + cq.Inactive.Message}
	}
	meta.SetStatusCondition(&status.Conditions, condition(object, kueue.ClusterQueueActive, cq.Inactive == nil, active, time.Time{}))
	if ignored := cq.Ignored(); len(ignored) > 0 {
		cause := state.Cause{Reason: "NoEffect", Message: strings.Join(ignored, " ")}
		meta.SetStatusCondition(&status.Conditions, condition(object, specHonoured, false, cause, time.Time{}))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, specHonoured)
	}
}

func (t *Term) syncLocalQueue(ctx context.Context, namespace, name string) error {
	object := t.LocalQueues.Get(namespace, name)
	if object == nil {
		return nil
	}
	next := object.DeepCopy()
	t.log.Read(func(s *state.State) {
		if s.Object(string(object.UID)) == nil {
			return
		}
		lq := s.LocalQueue(namespace, name)
		setLocalQueueStatus(next, lq)
		// Usage moves all the time, so it rides on other writes and is due only now and then.
		if !equality.Semantic.DeepEqual(object.Status, next.Status) || usageIsDue(s, lq, object) {
			setConsumed(next, s, lq)
		}
	})
	if equality.Semantic.DeepEqual(object.Status, next.Status) {
		return nil
	}
	written, err := t.Client.LocalQueues(namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err == nil {
		t.LocalQueues.AwaitWrite(ctx, written)
	}
	return err
}

func setLocalQueueStatus(object *kueue.LocalQueue, lq *state.LocalQueue) {
	status, cq := &object.Status, lq.ClusterQueue
	status.PendingWorkloads = int32(lq.Pending())
	status.ReservingWorkloads, status.AdmittedWorkloads = int32(lq.Reserving()), int32(lq.Reserving())
	status.FlavorsUsage = flavorUsage(cq.Spec, lq.Usage)
	status.FlavorsReservation = status.FlavorsUsage

	active, cause := false, state.Cause{Reason: "Ready", Message: "Can submit new workloads to localQueue"}
	switch {
	case lq.Stopped():
		cause = state.Cause{Reason: "Stopped", Message: "LocalQueue is stopped"}
	case cq.Spec == nil:
		cause = state.Cause{Reason: "ClusterQueueDoesNotExist", Message: "ClusterQueue " + cq.Name + " doesn't exist"}
	case cq.Inactive != nil:
		cause = state.Cause{Reason: "ClusterQueueIsInactive", Message: "ClusterQueue " + cq.Name + " is inactive: " + cq.Inactive.Message}
	default:
		active = true
	}
	meta.SetStatusCondition(&status.Conditions, condition(object, kueue.LocalQueueActive, active, cause, time.Time{}))
}

// flavorUsage lists every flavor and resource of the queue, used or not.
func flavorUsage(cq *logv1.ClusterQueue, usage quota.Amounts) (flavors []kueue.LocalQueueFlavorUsage) {
	for _, group := range cq.GetResourceGroups() {
		for _, flavor := range group.Flavors {
			entry := kueue.LocalQueueFlavorUsage{Name: kueue.ResourceFlavorReference(flavor.Flavor)}
			for _, name := range group.Resources {
				total := quota.Quantity(name, usage[quota.Key{Flavor: flavor.Flavor, Resource: name}])
				entry.Resources = append(entry.Resources, kueue.LocalQueueResourceUsage{Name: corev1.ResourceName(name), Total: total})
			}
			flavors = append(flavors, entry)
		}
	}
	// A ClusterQueue may have more flavors than the status of a queue may list.
	const maxFlavors = 64
	return flavors[:min(len(flavors), maxFlavors)]
}

// usageIsDue reports whether the usage in a LocalQueue's status is a sampling interval old.
func usageIsDue(s *state.State, lq *state.LocalQueue, object *kueue.LocalQueue) bool {
	if object == nil || s.Policy.GetFairSharing() == nil {
		return false
	}
	shown := object.Status.FairSharing
	if shown == nil || shown.AdmissionFairSharingStatus == nil {
		return true
	}
	return !lq.Account.Unused() && s.Time.Sub(shown.AdmissionFairSharingStatus.LastUpdate.Time) >= s.Aging.SamplingInterval
}

func setConsumed(object *kueue.LocalQueue, s *state.State, lq *state.LocalQueue) {
	if s.Policy.GetFairSharing() == nil {
		return
	}
	consumed, account := corev1.ResourceList{}, lq.Account.At(s.Time, s.Aging)
	for name, amount := range account.Consumed() {
		consumed[corev1.ResourceName(name)] = fineQuantity(amount)
	}
	if f := object.Status.FairSharing; f != nil && f.AdmissionFairSharingStatus != nil &&
		equality.Semantic.DeepEqual(f.AdmissionFairSharingStatus.ConsumedResources, consumed) {
		return // it has decayed to nothing, or is steady
	}
	object.Status.FairSharing = &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: &kueue.LocalQueueAdmissionFairSharingStatus{
		ConsumedResources: consumed, LastUpdate: metav1.NewTime(s.Time),
	}}
}

// fineQuantity keeps nine decimals of a small amount. With a week's half-life, an
// hour of one GPU is 0.004, and a rebuilt log starts from these figures.
func fineQuantity(amount float64) resource.Quantity {
	if amount >= 1e6 {
		return *resource.NewQuantity(int64(math.Round(amount)), resource.DecimalSI)
	}
	return *resource.NewScaledQuantity(int64(math.Round(amount*1e9)), resource.Nano)
}
