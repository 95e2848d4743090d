package manifest

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"usher.dev/usher/libs/frameworks"
)

const trainerGroup = "trainer.kubeflow.org"

var (
	limitRangeKind     = schema.GroupKind{Kind: "LimitRange"}
	runtimeClassKind   = schema.GroupKind{Group: nodev1.GroupName, Kind: "RuntimeClass"}
	runtimeKind        = schema.GroupKind{Group: trainerGroup, Kind: "TrainingRuntime"}
	clusterRuntimeKind = schema.GroupKind{Group: trainerGroup, Kind: "ClusterTrainingRuntime"}
)

// surroundings are the objects that decide a job's size, and that the log does not have.
type surroundings struct {
	limitRanges    []*corev1.LimitRange
	runtimeClasses []*nodev1.RuntimeClass
	runtimes       []*document
}

func surrounds(kind schema.GroupKind) bool {
	return kind == limitRangeKind || kind == runtimeClassKind || kind == runtimeKind || kind == clusterRuntimeKind
}

// add reports whether the document is one that can bear on a job in that namespace.
func (s *surroundings) add(d *document, namespace string) (used bool, err error) {
	here := cmp.Or(d.GetNamespace(), namespace) == namespace
	switch kind := d.GroupVersionKind().GroupKind(); {
	case kind == limitRangeKind && here:
		limitRange, err := decode[corev1.LimitRange](d.Object)
		if err != nil {
			return false, err
		}
		s.limitRanges = append(s.limitRanges, withDefaults(limitRange))
	case kind == runtimeClassKind:
		class, err := decode[nodev1.RuntimeClass](d.Object)
		if err != nil {
			return false, err
		}
		s.runtimeClasses = append(s.runtimeClasses, class)
	case kind == runtimeKind && here, kind == clusterRuntimeKind:
		s.runtimes = append(s.runtimes, d)
	default:
		return false, nil
	}
	return true, nil
}

// withDefaults fills in a LimitRange as the API server does.
func withDefaults(limitRange *corev1.LimitRange) *corev1.LimitRange {
	lastOf := func(lists ...corev1.ResourceList) corev1.ResourceList {
		merged := corev1.ResourceList{}
		for _, list := range lists {
			maps.Copy(merged, list)
		}
		return merged
	}
	for i := range limitRange.Spec.Limits {
		if item := &limitRange.Spec.Limits[i]; item.Type == corev1.LimitTypeContainer {
			item.Default = lastOf(item.Max, item.Default)
			item.DefaultRequest = lastOf(item.Min, item.Default, item.DefaultRequest)
		}
	}
	return limitRange
}

// runtime implements frameworks.Runtimes.
func (s *surroundings) runtime(kind, _, name string) *unstructured.Unstructured {
	if i := slices.IndexFunc(s.runtimes, func(d *document) bool { return d.GetKind() == kind && d.GetName() == name }); i >= 0 {
		return &s.runtimes[i].Unstructured
	}
	return nil
}

// tariff notes what it has to do without.
func (m *Manifest) tariff() frameworks.Tariff {
	tariff := frameworks.Tariff{Resources: m.settings.Resources, RuntimeClass: func(name string) *nodev1.RuntimeClass {
		if i := slices.IndexFunc(m.around.runtimeClasses, func(class *nodev1.RuntimeClass) bool { return class.Name == name }); i >= 0 {
			return m.around.runtimeClasses[i]
		}
		m.note("The overhead of RuntimeClass %.70s was not counted. To count it, add the RuntimeClass to the manifest.", name)
		return &nodev1.RuntimeClass{}
	}}
	if len(m.around.limitRanges) > 0 {
		tariff.Limits = frameworks.NewLimits(m.around.limitRanges)
	} else {
		m.note("If namespace %s has LimitRanges, they were not applied. To apply them, add them to the manifest.", m.Namespace)
	}
	return tariff
}
