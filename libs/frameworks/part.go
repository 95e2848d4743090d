package frameworks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// SourceOf returns the template that the pods of a part are made from, with all that the start
// added. It is nil unless the owner shows the start that the part does.
func (c *Custom) SourceOf(part Batch) *corev1.PodTemplateSpec {
	pod := &part.Spec.Template
	for _, podSet := range c.definition.Read(c.Object).PodSets {
		if template := &podSet.Template; template.Labels[PodSetLabel] == pod.Labels[PodSetLabel] &&
			template.Annotations[PodStampAnnotation] == pod.Annotations[PodStampAnnotation] {
			return template
		}
	}
	return nil
}

// ShedPlacement takes out of a part what an earlier start put into old, unless its source still has
// that. JobSet's controller merges a new template into the Jobs that it has, so after a restart on
// another flavor their pods would ask for the nodes of both.
func (b Batch) ShedPlacement(old Batch, source *corev1.PodTemplateSpec) {
	earlier := &old.Spec.Template
	stale := stampIn(earlier, PodStampAnnotation).podSet(earlier.Labels[PodSetLabel]).Injected
	for key := range source.Spec.NodeSelector {
		delete(stale.NodeSelector, key)
	}
	stale.Tolerations = slices.DeleteFunc(stale.Tolerations, func(t corev1.Toleration) bool { return contains(source.Spec.Tolerations, t) })
	stale.Labels, stale.Annotations = nil, nil
	stale.undo(&b.Spec.Template)
}
