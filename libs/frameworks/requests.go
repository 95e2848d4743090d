package frameworks

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

// podRequests returns what the kubelet would reserve for one pod: the larger of
// its init steps and its containers, with sidecars, pod-level requests and overhead.
func podRequests(spec *corev1.PodSpec) corev1.ResourceList {
	return resourcehelper.PodRequests(newPod(spec), resourcehelper.PodResourcesOptions{})
}

// newPod returns a pod with a copy of the template's resources, as the API server
// has them before it looks at LimitRanges and RuntimeClasses.
func newPod(spec *corev1.PodSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: defaulted(spec.InitContainers), Containers: defaulted(spec.Containers), Overhead: overlay(spec.Overhead),
	}}
	if spec.Resources != nil {
		limits, implied := overlay(spec.Resources.Limits), corev1.ResourceList{}
		if len(limits) > 0 {
			// A pod-level limit stands in only for what no container asks for.
			implied = overlay(limits)
			for name, sum := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
				if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
					implied[name] = sum
				}
			}
		}
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: overlay(implied, spec.Resources.Requests), Limits: limits}
	}
	return pod
}

// requestAboveLimit names a resource whose request exceeds its limit, if there is one.
// The API server checks this in a Job, but not in a Workload.
func requestAboveLimit(spec *corev1.PodSpec) corev1.ResourceName {
	all := []corev1.ResourceRequirements{ptr.Deref(spec.Resources, corev1.ResourceRequirements{})}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		all = append(all, c.Resources)
	}
	for _, r := range all {
		requests, limits := overlay(r.Requests), overlay(r.Limits)
		for _, name := range names(limits) {
			if request := requests[name]; request.Cmp(limits[name]) > 0 {
				return name
			}
		}
	}
	return ""
}

// defaulted takes missing requests from limits, as the API server does in a Pod
// but not in a template.
func defaulted(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i, c := range containers {
		containers[i].Resources = corev1.ResourceRequirements{Requests: overlay(c.Resources.Limits, c.Resources.Requests), Limits: overlay(c.Resources.Limits)}
	}
	return containers
}

// overlay merges lists, the later over the earlier. It also caps what no quota could
// hold, because exact arithmetic on a quantity such as 1e999999999 never ends.
func overlay(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		for name, q := range list {
			switch {
			case q.IsZero():
				q = resource.Quantity{}
			case math.Abs(q.AsApproximateFloat64()) > 1e30:
				q = resource.MustParse("1e30")
			}
			merged[name] = q.DeepCopy() // a large one would share its digits with the cache
		}
	}
	return merged
}

func names(list corev1.ResourceList) []corev1.ResourceName { return slices.Sorted(maps.Keys(list)) }
