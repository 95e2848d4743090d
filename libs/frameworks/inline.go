package frameworks

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"usher.dev/usher/libs/kinds"
)

// inline is the layout of a job that holds its own templates.
type inline struct{}

func (inline) own(job *Custom, reading *kinds.Reading) {
	stamp := StampOf(job)
	for i := range reading.PodSets {
		podSet := &reading.PodSets[i]
		stamped := stamp.podSet(podSet.Template.Labels[PodSetLabel], podSet.Name) // it may have been renamed since
		stamped.Injected.undo(&podSet.Template)
		podSet.Defaulted = podSet.Defaulted || stamped.Defaulted
	}
}

func (inline) place(job *Custom, _, placed []kinds.PodSet) {
	for i := range placed {
		writeTemplate(job.Object, &placed[i])
	}
}

func (inline) restore(job *Custom) {
	for _, podSet := range job.Reading().PodSets {
		if podSet.Defaulted && isDefault(job, &podSet) {
			set(job.Object, podSet.At, nil)
		} else {
			writeTemplate(job.Object, &podSet)
		}
	}
}

// isDefault reports whether the job would have the same pods without that template, which
// its owner may have edited since a start wrote it.
func isDefault(job *Custom, podSet *kinds.PodSet) bool {
	without := job.DeepCopy().Object
	set(without, podSet.At, nil)
	return slices.ContainsFunc(job.definition.Read(without).PodSets, func(p kinds.PodSet) bool {
		return p.Name == podSet.Name && equality.Semantic.DeepEqual(p.Template, podSet.Template)
	})
}

func (inline) keep(job, old *Custom) {
	stamp, injected := StampOf(job), old.definition.Read(old.Object).PodSets
	for _, podSet := range job.Reading().PodSets {
		if i := slices.IndexFunc(injected, func(p kinds.PodSet) bool { return p.Name == podSet.Name }); i >= 0 {
			stamp.podSet(podSet.Name).Injected.redo(&podSet.Template, &injected[i].Template)
			writeTemplate(job.Object, &podSet)
		}
	}
}

// writeTemplate writes the four fields that a start changes, and only if they differ. The
// typed template lacks whatever Usher does not know, so it must never replace one.
func writeTemplate(object map[string]any, podSet *kinds.PodSet) {
	want := &podSet.Template
	raw, found := podSet.At.Lookup(object).(map[string]any)
	if !found {
		set(object, podSet.At, toJSON(want))
		return
	}
	has, _ := kinds.Template(raw) // it has been read once already
	writeEntries(raw, kinds.Path{"metadata", "labels"}, has.Labels, want.Labels)
	writeEntries(raw, kinds.Path{"metadata", "annotations"}, has.Annotations, want.Annotations)
	writeEntries(raw, kinds.Path{"spec", "nodeSelector"}, has.Spec.NodeSelector, want.Spec.NodeSelector)
	writeTolerations(raw, has.Spec.Tolerations, want.Spec.Tolerations)
	if metadata, _ := raw["metadata"].(map[string]any); len(metadata) == 0 && len(has.Labels)+len(has.Annotations) > 0 {
		delete(raw, "metadata")
	}
}

func writeEntries(template map[string]any, at kinds.Path, has, want map[string]string) {
	switch {
	case maps.Equal(has, want):
	case len(want) == 0:
		set(template, at, nil)
	default:
		entries := make(map[string]any, len(want))
		for key, value := range want {
			entries[key] = value
		}
		set(template, at, entries)
	}
}

// writeTolerations keeps each one that stays as it was written.
func writeTolerations(template map[string]any, has, want []corev1.Toleration) {
	at := kinds.Path{"spec", "tolerations"}
	written, _ := at.Lookup(template).([]any)
	var list []any
	for i := range has {
		if contains(want, has[i]) {
			list = append(list, written[i])
		}
	}
	for i := range want {
		if !contains(has, want[i]) {
			list = append(list, toJSON(&want[i]))
		}
	}
	if len(list) > 0 {
		set(template, at, list)
	} else if len(has) > 0 {
		set(template, at, nil)
	}
}

func toJSON[T corev1.PodTemplateSpec | corev1.Toleration](typed *T) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(typed) // Kubernetes's own types cannot fail
	return fields
}

// set gives a field a value, making the maps on the way to it, or removes it if the value is nil.
func set(object map[string]any, at kinds.Path, value any) {
	parentAt, key := at[:len(at)-1], at[len(at)-1]
	var parent any = object
	if len(parentAt) > 0 {
		parent = parentAt.Lookup(object)
	}
	switch parent := parent.(type) {
	case map[string]any:
		if parent[key] = value; value == nil {
			delete(parent, key)
		}
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(parent) {
			parent[i] = value
		}
	default:
		if value != nil {
			set(object, parentAt, map[string]any{key: value})
		}
	}
}
