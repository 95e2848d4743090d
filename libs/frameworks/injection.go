package frameworks

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Injection is what a start added to a pod template, and so what a stop takes out.
// What the owner had already written is not part of it.
type Injection struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	// Labels and Annotations are keys. All are under Kueue's or Usher's prefix.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// Inject makes the pods of one of a job's pod sets run on their assigned flavors,
// and labels them as Kueue does. It replaces the template's maps and slices
// rather than write to them, so a shallow copy of a cached template will do.
func Inject(template *corev1.PodTemplateSpec, job metav1.Object, workloadName string, epoch uint64, admission *logv1.Admission, podSet int) Injection {
	assignment := admission.PodSets[podSet]
	labels := map[string]string{PodSetLabel: assignment.Name, PodOwnerLabel: string(job.GetUID()), LocalQueueLabel: admission.LocalQueue}
	if len(validation.IsDNS1123Label(admission.ClusterQueue)) == 0 {
		labels[ClusterQueueLabel] = admission.ClusterQueue
	}
	annotations := map[string]string{WorkloadAnnotation: workloadName, PodStampAnnotation: NewStartStamp(epoch, admission).String()}
	injection := Injection{Labels: slices.Sorted(maps.Keys(labels)), Annotations: slices.Sorted(maps.Keys(annotations))}
	template.Labels, template.Annotations = with(template.Labels, labels), with(template.Annotations, annotations)

	injection.NodeSelector = without(assignment.NodeSelector, slices.Collect(maps.Keys(template.Spec.NodeSelector)))
	template.Spec.NodeSelector = with(template.Spec.NodeSelector, injection.NodeSelector)
	for _, t := range assignment.Tolerations {
		toleration := corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect), TolerationSeconds: t.Seconds,
		}
		if !contains(template.Spec.Tolerations, toleration) {
			injection.Tolerations = append(injection.Tolerations, toleration)
		}
	}
	template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, injection.Tolerations)
	return injection
}

// undo is as careful with shared memory as Inject. It leaves a selector whose
// value the owner has changed since: that one is now theirs.
func (i Injection) undo(template *corev1.PodTemplateSpec) {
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
