package podgroup

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Order is what the log has decided about one workload's pods.
type Order struct {
	UID   string
	Fact  *logv1.Workload
	Epoch uint64
	// Admission is set while they may start, and Stop while they are being stopped.
	Admission *logv1.Admission
	Updates   []*logv1.PodSetUpdate
	Stop      *state.Stop
}

// Move is what one pod needs next.
type Move int

// The moves.
const (
	Stay Move = iota
	// Start places it, stamps it and removes its gate, in one write.
	Start
	// Adopt stamps one that runs already.
	Adopt
	// Stop stamps it. One that is gated waits on, and one that runs is then due for Delete.
	Stop
	Delete
	// Discard deletes one that is surplus.
	Discard
)

// Next returns the move that a pod is due.
func (o Order) Next(pod *corev1.Pod) Move {
	if !isLive(pod) || isDeleting(pod) {
		return Stay
	}
	m, group := newMember(pod, o.UID), o.Fact.PodGroup
	podSet := o.seatOf(m)
	switch {
	case m.stamp.Epoch > o.Epoch:
	case slices.Contains(group.Surplus, m.id):
		return Discard
	case podSet < 0 && !slices.Contains(group.Unseated, m.id):
	case runs(pod) && m.stamp.Stopped != "":
		return Delete
	case m.stamp.Epoch == o.Epoch || o.Fact.Finished != nil:
	case o.Stop != nil:
		return Stop
	case o.Admission == nil || podSet < 0:
	case runs(pod):
		return Adopt
	case o.Fact.Running || m.id == o.first():
		return Start
	}
	return Stay
}

func (o Order) seatOf(m *member) int {
	return slices.IndexFunc(o.Fact.PodGroup.Seats, func(seats *logv1.Seats) bool { return slices.Contains(seats.Pods, m.id) })
}

func (o Order) first() uint64 {
	for _, seats := range o.Fact.PodGroup.Seats {
		if len(seats.Pods) > 0 {
			return seats.Pods[0]
		}
	}
	return 0
}

// StartPatch returns the write for Start or Adopt, or why the pod cannot be started. It applies only to the pod as it was seen.
func (o Order) StartPatch(pod *corev1.Pod) (patch kube.Patch, _ error) {
	m := newMember(pod, o.UID)
	name := o.Fact.Demand.PodSets[o.seatOf(m)].Name
	podSet := slices.IndexFunc(o.Admission.PodSets, func(p *logv1.PodSetAssignment) bool { return p.Name == name })
	if podSet < 0 {
		return nil, fmt.Errorf("its admission has no pod set %s", name)
	}
	given := o.Admission.PodSets[podSet]
	if key := conflict(pod.Spec.NodeSelector, given.NodeSelector); key != "" && isGated(pod) {
		return nil, fmt.Errorf("pod %s selects nodes with %s=%s, and its flavor's have %s", pod.Name, key, pod.Spec.NodeSelector[key], given.NodeSelector[key])
	}
	template, updates := m.template(), o.Updates
	if !isGated(pod) {
		updates = nil
	}
	injected, err := frameworks.Place(template, o.UID, o.Fact.WorkloadName, o.Admission, podSet, updates)
	if err != nil {
		return nil, err
	}
	stamp := frameworks.NewStartStamp(o.Epoch, o.Admission)
	stamp.Group = o.UID

	patch.Set("/metadata/resourceVersion", pod.ResourceVersion) // a conflict, if it is stale
	if isGated(pod) {
		stamp.PodSets[podSet].Injected = frameworks.Injection{NodeSelector: injected.NodeSelector, Tolerations: injected.Tolerations}
		patch.Set("/spec/nodeSelector", template.Spec.NodeSelector)
		patch.Set("/spec/tolerations", template.Spec.Tolerations)
		patch.Set("/spec/schedulingGates", slices.DeleteFunc(slices.Clone(pod.Spec.SchedulingGates), func(gate corev1.PodSchedulingGate) bool {
			return gate.Name == Gate || gate.Name == topologyGate // Kueue's webhook adds both
		}))
	}
	annotations := maps.Clone(template.Annotations)
	// Were Kueue to take the group back, it would delete pods whose role names no pod set.
	annotations[frameworks.StampAnnotation], annotations[roleAnnotation] = stamp.String(), name
	patch.Set("/metadata/labels", template.Labels)
	patch.Set("/metadata/annotations", annotations)
	return patch, nil
}

// StopPatch returns the write for Stop. It is to the pod's status, which can carry metadata too, so
// that one write both stamps the pod and tells its owner why it ends. It does not test the
// pod's version: an owner who kept editing could dodge the stop.
func (o Order) StopPatch(pod *corev1.Pod) (patch kube.Patch) {
	stamp := newMember(pod, o.UID).stamp
	stamp.Epoch, stamp.Stopped, stamp.Group = o.Epoch, o.Stop.Reason, o.UID
	patch.Test("/metadata/uid", pod.UID)
	patch.SwapEntry("/metadata/annotations", pod.Annotations, frameworks.StampAnnotation, stamp.String())
	if isGated(pod) {
		return patch
	}
	condition := corev1.PodCondition{
		Type: stopCondition, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(o.Stop.Time),
		Reason: "WorkloadEvictedDueTo" + o.Stop.Reason, Message: frameworks.Shorten(o.Stop.Message),
	}
	if o.Stop.Reason == state.StopWorkloadDeleted || o.Stop.Reason == state.StopNotAdmitted {
		condition.Reason = o.Stop.Reason // as Kueue words them
	}
	if len(pod.Status.Conditions) == 0 {
		patch.Set("/status/conditions", []corev1.PodCondition{condition})
	} else {
		patch.Set("/status/conditions/-", condition)
	}
	return patch
}
