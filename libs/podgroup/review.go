package podgroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var (
	labelsPath      = field.NewPath("metadata", "labels")
	annotationsPath = field.NewPath("metadata", "annotations")

	// What only a start writes.
	startLabels = []string{frameworks.PodSetLabel, frameworks.PodOwnerLabel, frameworks.LocalQueueLabel, frameworks.ClusterQueueLabel}
	// What says which workload a pod belongs to.
	groupAnnotations = []string{GroupLabel, TotalAnnotation, ParentAnnotation, fastAnnotation, servingAnnotation}
)

// IsManaged reports whether Usher watches the pod.
func IsManaged(pod *corev1.Pod) bool { return pod.Labels[ManagedLabel] == "true" }

// Release keeps a new pod that is not to be queued out of Usher's sight, unless something else has gated it.
func Release(pod *corev1.Pod) {
	if delete(pod.Annotations, frameworks.StampAnnotation); !isGated(pod) {
		delete(pod.Labels, ManagedLabel)
	}
}

// Enrol makes a new pod a member of its owner's group, in the words that Kueue would use.
func Enrol(pod *corev1.Pod, owner *Owner) {
	for _, label := range []string{frameworks.QueueLabel, frameworks.PriorityClassLabel} {
		if value := owner.GetLabels()[label]; value != "" {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, label, value)
		}
	}
	delete(pod.Labels, GroupLabel)
	delete(pod.Annotations, GroupLabel)
	if group := owner.group(); len(group) <= validation.LabelValueMaxLength {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, GroupLabel, group)
	} else {
		pod.Annotations[GroupLabel] = group
	}
	pod.Annotations[TotalAnnotation] = strconv.Itoa(int(min(max(1, owner.size), MaxPods)))
	pod.Annotations[fastAnnotation], pod.Annotations[servingAnnotation] = "true", "true"
	for _, role := range owner.roles(MaxPods) {
		if plays(pod, role.name) {
			pod.Annotations[roleAnnotation] = role.name
		}
	}
}

// Hold gates a new pod, or says why it cannot be queued. A copy of a pod that ran comes with marks of that, which are dropped.
func Hold(pod *corev1.Pod) (warnings []string, faults field.ErrorList) {
	if faults = creationFaults(pod); faults != nil {
		return nil, faults
	}
	template := corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	frameworks.StampOf(pod).RestoreTemplate(&template)
	pod.ObjectMeta, pod.Spec = template.ObjectMeta, template.Spec
	delete(pod.Annotations, frameworks.StampAnnotation)
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool { return slices.Contains(startLabels, key) })

	metav1.SetMetaDataLabel(&pod.ObjectMeta, ManagedLabel, "true")
	if !isGated(pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
	}
	if groupOf(pod) != "" && !OriginOf(pod).HasOwner() {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, roleAnnotation, nameOf(shapeOf(&template))) // for Kueue, should it take the pod back
	}
	fact := &logv1.Workload{Demand: &logv1.Demand{}}
	frameworks.AddPodSet(fact, mainRole, 1, 0, &template)
	if !OriginOf(pod).HasOwner() {
		frameworks.ReadMetadata(fact, pod)
	}
	return frameworks.Warnings(fact, "Pod"), nil
}

func creationFaults(pod *corev1.Pod) field.ErrorList {
	faults := frameworks.LabelFaults(nil, pod.Labels)
	if pod.Spec.NodeName != "" {
		faults = append(faults, field.Forbidden(field.NewPath("spec", "nodeName"), "a pod that names its node cannot wait in a queue; select the node by its labels"))
	}
	total, counted := pod.Annotations[TotalAnnotation]
	switch group := claimedGroup(pod); {
	case group == "" && counted:
		faults = append(faults, field.Required(labelsPath.Key(GroupLabel), "a pod with "+TotalAnnotation+" must name its group"))
	case group == "":
	case !counted:
		faults = append(faults, field.Required(annotationsPath.Key(TotalAnnotation), "a pod of a group must say how many pods that has"))
	case totalOf(pod) == 0:
		faults = append(faults, field.Invalid(annotationsPath.Key(TotalAnnotation), total, fmt.Sprintf("must be a whole number from 1 to %d", MaxPods)))
	default:
		for _, problem := range validation.IsDNS1123Subdomain(group) {
			faults = append(faults, field.Invalid(labelsPath.Key(GroupLabel), group, problem))
		}
	}
	return faults
}

// Guard undoes what an update would do to Usher's own marks on a pod, as a manifest that is
// applied again does through no fault of its author. It refuses what would change the pod's claim on quota.
func Guard(old, pod *corev1.Pod) (warnings []string, faults field.ErrorList) {
	keep(&pod.Labels, old.Labels, ManagedLabel)
	keep(&pod.Annotations, old.Annotations, frameworks.StampAnnotation)
	if !IsManaged(old) {
		return nil, nil
	}
	keep(&pod.Labels, old.Labels, startLabels...)
	if OriginOf(old).HasOwner() {
		keep(&pod.Labels, old.Labels, GroupLabel, frameworks.QueueLabel)
		keep(&pod.Annotations, old.Annotations, append(groupAnnotations, leaderAnnotation, sizeAnnotation)...)
	}
	if isGated(old) && !isGated(pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
		warnings = []string{"spec.schedulingGates: the pod stays gated; Usher removes " + Gate + " when it is admitted"}
	}
	return warnings, append(frameworks.LabelFaults(old.Labels, pod.Labels), changeFaults(old, pod)...)
}

func keep(entries *map[string]string, old map[string]string, keys ...string) {
	for _, key := range keys {
		switch value, found := old[key]; {
		case !found:
			delete(*entries, key)
		case *entries == nil:
			*entries = map[string]string{key: value}
		default:
			(*entries)[key] = value
		}
	}
}

func changeFaults(old, pod *corev1.Pod) (faults field.ErrorList) {
	for _, label := range []string{GroupLabel, frameworks.QueueLabel, frameworks.MaxExecTimeLabel} {
		switch {
		case old.Labels[label] == pod.Labels[label]:
		case label == GroupLabel:
			faults = append(faults, field.Forbidden(labelsPath.Key(label), "cannot change"))
		case !isGated(old):
			faults = append(faults, field.Forbidden(labelsPath.Key(label), "can change only while the pod is gated"))
		case label == frameworks.QueueLabel && pod.Labels[label] == "":
			faults = append(faults, field.Forbidden(labelsPath.Key(label), "cannot be removed; create the pod again without it"))
		}
	}
	for _, annotation := range groupAnnotations {
		if old.Annotations[annotation] != pod.Annotations[annotation] {
			faults = append(faults, field.Forbidden(annotationsPath.Key(annotation), "cannot change"))
		}
	}
	if old.Annotations[retriableAnnotation] == "false" && pod.Annotations[retriableAnnotation] != "false" {
		faults = append(faults, field.Forbidden(annotationsPath.Key(retriableAnnotation), "cannot change once it is false"))
	}
	had, needs := shapeOf(&corev1.PodTemplateSpec{Spec: old.Spec}), shapeOf(&corev1.PodTemplateSpec{Spec: pod.Spec})
	if !slices.EqualFunc(larger(had.Requests, needs.Requests), had.Requests, func(a, b *logv1.Request) bool { return a.Amount == b.Amount }) {
		faults = append(faults, field.Forbidden(field.NewPath("spec", "containers"), "a queued pod cannot be given more resources; create a larger one"))
	}
	return faults
}
