package podgroup

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Key gathers the pods of one workload: a namespace and a group's name, or a lone pod's UID.
type Key string

// GroupKey returns the key of a group.
func GroupKey(namespace, group string) Key { return Key(namespace + "/" + group) }

func loneKey(namespace, uid string) Key { return Key(namespace + "//" + uid) }

// KeyOf returns a pod's key.
func KeyOf(pod *corev1.Pod) Key {
	if group := groupOf(pod); group != "" {
		return GroupKey(pod.Namespace, group)
	}
	return loneKey(pod.Namespace, string(pod.UID))
}

// KeyOfFact returns the key of the pods that a fact is about.
func KeyOfFact(o *logv1.Object) Key {
	if o.GetWorkload().GetPodGroup().GetLone() {
		return loneKey(o.Namespace, o.Uid)
	}
	return GroupKey(o.Namespace, o.GetWorkload().GetWorkloadName())
}

// Split returns the namespace, and either the group's name or the lone pod's UID.
func (k Key) Split() (namespace, group, lone string) {
	namespace, group, _ = strings.Cut(string(k), "/")
	if uid, isLone := strings.CutPrefix(group, "/"); isLone {
		return namespace, "", uid
	}
	return namespace, group, ""
}

// groupOf leaves a pod to itself if no Workload could have its group's name. The webhook refuses such a pod.
func groupOf(pod *corev1.Pod) string {
	if group := claimedGroup(pod); group != "" && validation.IsDNS1123Subdomain(group) == nil {
		return group
	}
	return ""
}

func claimedGroup(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[GroupLabel], pod.Labels[GroupLabel])
}

// totalOf returns zero if the pod does not say how large its group is.
func totalOf(pod *corev1.Pod) int32 { return size(pod.Annotations[TotalAnnotation]) }

func size(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 0 || n > MaxPods {
		return 0
	}
	return int32(n)
}

// member is a pod, as one workload sees it.
type member struct {
	*corev1.Pod
	id uint64
	// stamp is zero if the pod has none, or one of another workload.
	stamp frameworks.Stamp
}

func newMember(pod *corev1.Pod, uid string) *member {
	sum := sha256.Sum256([]byte(pod.UID))
	m := &member{Pod: pod, id: binary.BigEndian.Uint64(sum[:])}
	if stamp := frameworks.StampOf(pod); stamp.Group == uid {
		m.stamp = stamp
	}
	return m
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
}

func isDeleting(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isLive reports whether a pod runs, or yet may. One that is being deleted is never given a node.
func isLive(pod *corev1.Pod) bool {
	return !hasEnded(pod) && (!isDeleting(pod) || pod.Spec.NodeName != "")
}

// runs reports whether a pod takes up quota.
func runs(pod *corev1.Pod) bool { return isLive(pod) && !isGated(pod) }

// hasSucceeded leaves out a pod that is being deleted, since many exit with 0 when they are told to end.
func hasSucceeded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded && !isDeleting(pod)
}

// isReady also holds for a pod that Kubernetes calls unready only because some containers have done their work, as Tekton's steps do.
func isReady(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	containers := pod.Status.ContainerStatuses
	advances := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && slices.ContainsFunc(containers, isDone) &&
		!slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready && !isDone(c) })
	return !isDeleting(pod) && (ready || advances)
}

func isDone(c corev1.ContainerStatus) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

// oldestFirst sorts pods. Creation times are whole seconds, so names break the ties.
func oldestFirst(pods []*corev1.Pod) []*corev1.Pod {
	return slices.SortedFunc(slices.Values(pods), func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
}

// Trim clears what nobody reads of a cached pod.
func Trim(pod *corev1.Pod) {
	status := &pod.Status
	for i, c := range status.ContainerStatuses {
		status.ContainerStatuses[i] = corev1.ContainerStatus{Ready: c.Ready, State: corev1.ContainerState{Terminated: c.State.Terminated}}
	}
	*status = corev1.PodStatus{Phase: status.Phase, Message: status.Message, Conditions: status.Conditions, ContainerStatuses: status.ContainerStatuses}
}
