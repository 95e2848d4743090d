package queuesync

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// specHonoured is a ClusterQueue condition of Usher's own. It is present, and
// false, only while some of the spec has no effect.
const specHonoured = "usher.dev/SpecHonoured"

// SyncQueue brings the status and finalizer of a queue, cohort, flavor, check or pod in line with the
// log, or the log in line with our access to a framework.
func (t *Term) SyncQueue(ctx context.Context, name state.Name) error {
	switch name.Kind {
	case state.KindClusterQueue:
		return t.syncClusterQueue(ctx, name.Name)
	case state.KindLocalQueue:
		return t.syncLocalQueue(ctx, name.Namespace, name.Name)
	case state.KindFrameworkAccess:
		return t.syncAccess(ctx, name.Name)
	case kindPod:
		return t.releasePod(ctx, name)
	case state.KindCohort:
		return t.syncCohort(ctx, name.Name)
	case state.KindAdmissionCheck:
		return guard(ctx, t, t.Client.AdmissionChecks(), t.AdmissionChecks.Get("", name.Name), (*state.ClusterQueue).Needs)
	default:
		return guard(ctx, t, t.Client.Flavors(), t.Flavors.Get("", name.Name), (*state.ClusterQueue).Uses)
	}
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
			next.Status.FairSharing = shareOf(s, cq.Tree, cq.Node)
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
	admitted, used := cq.Admitted()
	status.ReservingWorkloads, status.AdmittedWorkloads = int32(cq.Reserving()), int32(admitted)
	status.FlavorsReservation, status.FlavorsUsage = withBorrowing(cq, cq.Usage), withBorrowing(cq, used)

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
	admitted, used := lq.Admitted()
	status.ReservingWorkloads, status.AdmittedWorkloads = int32(lq.Reserving()), int32(admitted)
	status.FlavorsReservation, status.FlavorsUsage = flavorUsage(cq.Spec, lq.Usage), flavorUsage(cq.Spec, used)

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

// withBorrowing is flavorUsage as a ClusterQueue shows it.
func withBorrowing(cq *state.ClusterQueue, usage quota.Amounts) (flavors []kueue.FlavorUsage) {
	for _, flavor := range flavorUsage(cq.Spec, usage) {
		entry := kueue.FlavorUsage{Name: flavor.Name}
		for _, r := range flavor.Resources {
			shown, key := kueue.ResourceUsage{Name: r.Name, Total: r.Total}, quota.Key{Flavor: string(flavor.Name), Resource: string(r.Name)}
			// Alone, it can be above its quota only because that was lowered.
			if excess := usage[key] - cq.Nominal[key]; excess > 0 && cq.Spec.Cohort != "" {
				shown.Borrowed = quota.Quantity(key.Resource, excess)
			}
			entry.Resources = append(entry.Resources, shown)
		}
		flavors = append(flavors, entry)
	}
	return flavors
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
