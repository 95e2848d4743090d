package podgroup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// View makes a fact and its pods look like the one object that a Workload stands for.
type View struct {
	metav1.ObjectMeta
	fact *logv1.Workload
	pods []*corev1.Pod
}

var _ frameworks.Runnable = (*View)(nil)

// NewView returns the view of a workload whose pods show that stamp.
func NewView(o *logv1.Object, pods []*corev1.Pod, stamp frameworks.Stamp) *View {
	v := &View{fact: o.GetWorkload(), pods: oldestFirst(pods), ObjectMeta: metav1.ObjectMeta{
		Namespace: o.Namespace, Name: o.Name, UID: types.UID(o.Uid), Annotations: map[string]string{frameworks.StampAnnotation: stamp.String()},
	}}
	if len(pods) > 0 {
		v.Labels = v.pods[0].Labels
	}
	return v
}

// LoggedView is NewView with the stamp that the fact speaks of. It outlasts the pods that carried it.
func LoggedView(o *logv1.Object, pods []*corev1.Pod) *View {
	stamp := frameworks.Stamp{Epoch: o.GetWorkload().StampEpoch}
	for _, pod := range pods {
		if found := newMember(pod, o.Uid).stamp; found.Epoch == stamp.Epoch {
			stamp = found
			break
		}
	}
	return NewView(o, pods, stamp)
}

// GroupVersionKind implements frameworks.Runnable.
func (v *View) GroupVersionKind() schema.GroupVersionKind { return Kinds[v.fact.Framework] }

// Describe implements frameworks.Runnable.
func (v *View) Describe() *logv1.Workload { return v.fact }

// Templates implements frameworks.Runnable. A pod set is shown by one of its pods, if one has just its shape.
func (v *View) Templates() (templates []corev1.PodTemplateSpec) {
	for _, podSet := range v.fact.Demand.PodSets {
		template := templateOf(podSet)
		for _, pod := range v.pods {
			if own := newMember(pod, string(v.UID)).template(); sameShape(shapeOf(own), podSet) {
				template = &corev1.PodTemplateSpec{Spec: own.Spec}
				template.Spec.NodeName, template.Spec.SchedulingGates = "", nil
				break
			}
		}
		templates = append(templates, *template)
	}
	return templates
}

// Reference names the object that stands for it to users: its owner, or else its oldest pod. That has no UID if there is neither.
func (v *View) Reference() corev1.ObjectReference {
	reference := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: v.Namespace, Name: v.Name}
	switch owner := v.fact.PodGroup.Owner; {
	case owner != nil:
		reference.APIVersion, reference.Kind, reference.Name, reference.UID = owner.ApiVersion, owner.Kind, owner.Name, types.UID(owner.Uid)
	case v.fact.PodGroup.Lone:
		reference.UID = v.UID
	case len(v.pods) > 0:
		pod := v.pods[max(0, slices.IndexFunc(v.pods, isLive))]
		reference.Name, reference.UID = pod.Name, pod.UID
	}
	return reference
}

// Tie marks a Workload as its own. A plain group's has no owner: the garbage collector would
// delete it with the first pods, and so stop their replacements.
func (v *View) Tie(w *metav1.ObjectMeta) {
	group, to := v.fact.PodGroup, v.Reference()
	owner := metav1.OwnerReference{APIVersion: to.APIVersion, Kind: to.Kind, Name: to.Name, UID: to.UID}
	if !group.Lone {
		metav1.SetMetaDataAnnotation(w, frameworks.GroupWorkloadAnnotation, "true")
	}
	switch {
	case group.Lone:
		owner.Controller, owner.BlockOwnerDeletion = new(true), new(true)
	case group.Owner == nil:
		w.OwnerReferences = nil
		return
	}
	if metav1.SetMetaDataLabel(w, frameworks.JobUIDLabel, string(to.UID)); w.UID == "" { // later on it may have been orphaned
		w.OwnerReferences = []metav1.OwnerReference{owner}
	}
}
