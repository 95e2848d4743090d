package frameworks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Injection is what a start added to a pod template, and so what a stop takes out.
// What the owner had already written is not part of it.
type Injection struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	// Labels and Annotations are keys.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// Inject makes the pods of one of a job's pod sets run on their assigned flavors, with what
// admission checks asked for, and labels them as Kueue does. It replaces the template's maps and
// slices rather than write to them, so a shallow copy of a cached template will do.
func Inject(template *corev1.PodTemplateSpec, job Job, epoch uint64, admission *logv1.Admission, podSet int, updates []*logv1.PodSetUpdate) (Injection, error) {
	template.Annotations = with(template.Annotations, map[string]string{PodStampAnnotation: ""}) // so that no check can set it
	injection, err := Place(template, string(job.GetUID()), WorkloadName(job), admission, podSet, updates)
	if err != nil {
		return Injection{}, err
	}
	injection.Annotations = append(injection.Annotations, PodStampAnnotation)

	start := NewStartStamp(epoch, admission)
	start.Framework, start.Job = NameOf(job.GroupVersionKind().GroupKind()), job.GetName()
	start.PodSets[podSet].Injected = Injection{NodeSelector: injection.NodeSelector, Tolerations: injection.Tolerations}
	template.Annotations[PodStampAnnotation] = start.String()
	return injection, nil
}

// Place is Inject for a pod that is stamped itself, and belongs to the workload of that UID and Workload name.
func Place(template *corev1.PodTemplateSpec, uid, workload string, admission *logv1.Admission, podSet int, updates []*logv1.PodSetUpdate) (Injection, error) {
	assignment := admission.PodSets[podSet]
	labels := map[string]string{PodSetLabel: assignment.Name, PodOwnerLabel: uid, LocalQueueLabel: admission.LocalQueue}
	if len(validation.IsDNS1123Label(admission.ClusterQueue)) == 0 {
		labels[ClusterQueueLabel] = admission.ClusterQueue
	}
	annotations := map[string]string{WorkloadAnnotation: workload}
	injection := Injection{Labels: slices.Sorted(maps.Keys(labels)), Annotations: slices.Sorted(maps.Keys(annotations))}
	template.Labels, template.Annotations = with(template.Labels, labels), with(template.Annotations, annotations)

	injection.NodeSelector = without(assignment.NodeSelector, slices.Collect(maps.Keys(template.Spec.NodeSelector)))
	template.Spec.NodeSelector = with(template.Spec.NodeSelector, injection.NodeSelector)
	injection.tolerate(template, assignment.Tolerations)
	if err := injection.update(template, assignment.Name, updates); err != nil {
		return Injection{}, err
	}
	return injection, nil
}

// update adds to an injected template what admission checks asked for one pod set. It
// fails, leaving both half done, if a key already has another value.
func (i *Injection) update(template *corev1.PodTemplateSpec, podSet string, updates []*logv1.PodSetUpdate) error {
	for _, update := range updates {
		if update.PodSet != podSet {
			continue
		}
		labels, labelErr := merge("label", &template.Labels, update.Labels)
		annotations, annotationErr := merge("annotation", &template.Annotations, update.Annotations)
		selectors, selectorErr := merge("node selector", &template.Spec.NodeSelector, update.NodeSelector)
		if err := cmp.Or(labelErr, annotationErr, selectorErr); err != nil {
			return err
		}
		i.Labels = append(i.Labels, slices.Sorted(maps.Keys(labels))...)
		i.Annotations = append(i.Annotations, slices.Sorted(maps.Keys(annotations))...)
		i.NodeSelector = with(i.NodeSelector, selectors)
		i.tolerate(template, update.Tolerations)
	}
	return nil
}

// merge returns the entries that it had to add.
func merge(what string, entries *map[string]string, wanted map[string]string) (map[string]string, error) {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, found := (*entries)[key]; found && value != wanted[key] {
			return nil, fmt.Errorf("an admission check sets the pods' %s %s to %q, and it is already %q", what, key, wanted[key], value)
		}
	}
	added := without(wanted, slices.Collect(maps.Keys(*entries)))
	*entries = with(*entries, added)
	return added, nil
}

func (i *Injection) tolerate(template *corev1.PodTemplateSpec, tolerations []*logv1.Toleration) {
	for _, t := range tolerations {
		if toleration := Toleration(t); !contains(template.Spec.Tolerations, toleration) {
			i.Tolerations = append(i.Tolerations, toleration)
			template.Spec.Tolerations = append(slices.Clip(template.Spec.Tolerations), toleration)
		}
	}
}

// undo is as careful with shared memory as Inject. It leaves a selector whose
// value the owner has changed since: that one is now theirs.
func (i *Injection) undo(template *corev1.PodTemplateSpec) {
	var selectors []string
	for key, value := range i.NodeSelector {
		if template.Spec.NodeSelector[key] == value {
			selectors = append(selectors, key)
		}
	}
	template.Labels = without(template.Labels, i.Labels)
	template.Annotations = without(template.Annotations, i.Annotations)
	template.Spec.NodeSelector = without(template.Spec.NodeSelector, selectors)
	template.Spec.Tolerations = slices.DeleteFunc(slices.Clone(template.Spec.Tolerations), func(t corev1.Toleration) bool {
		return contains(i.Tolerations, t)
	})
}

// redo is the reverse of undo. It takes the values of labels and annotations from the template as it was injected.
func (i *Injection) redo(template, injected *corev1.PodTemplateSpec) {
	template.Labels = with(template.Labels, only(injected.Labels, i.Labels))
	template.Annotations = with(template.Annotations, only(injected.Annotations, i.Annotations))
	template.Spec.NodeSelector = with(i.NodeSelector, template.Spec.NodeSelector)
	template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, i.Tolerations)
}

func contains(tolerations []corev1.Toleration, wanted corev1.Toleration) bool {
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return equality.Semantic.DeepEqual(t, wanted) })
}

func with(entries, added map[string]string) map[string]string {
	if len(added) == 0 {
		return entries
	}
	merged := make(map[string]string, len(entries)+len(added))
	maps.Copy(merged, entries)
	maps.Copy(merged, added)
	return merged
}

func without(entries map[string]string, keys []string) map[string]string {
	rest := maps.Clone(entries)
	for _, key := range keys {
		delete(rest, key)
	}
	if len(rest) == 0 {
		return nil
	}
	return rest
}

func only(entries map[string]string, keys []string) map[string]string {
	kept := maps.Clone(entries)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return kept
}
