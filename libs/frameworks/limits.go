package frameworks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// maxLimitedResources bounds what one LimitRange can add to the fact, and to the cost of
// describing, of every workload in its namespace.
const maxLimitedResources = 32

// Limits is what all the LimitRanges of a namespace do to a new pod.
type Limits struct {
	container, pod bounds
	// defaults are for containers: the API server gives none to a pod as a whole.
	defaults corev1.ResourceRequirements
}

// bounds holds the strictest rule for each resource.
type bounds struct{ min, max, ratio corev1.ResourceList }

func newBounds() bounds {
	return bounds{corev1.ResourceList{}, corev1.ResourceList{}, corev1.ResourceList{}}
}

// NewLimits merges LimitRanges, given in any order. Where their defaults disagree the API
// server picks one by chance, so the largest that it would accept is the one to count.
func NewLimits(ranges []*corev1.LimitRange) *Limits {
	l := &Limits{newBounds(), newBounds(), corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}}
	var forContainers []corev1.LimitRangeItem
	for _, r := range ranges {
		for _, item := range r.Spec.Limits {
			switch item.Type {
			case corev1.LimitTypeContainer:
				l.container.tighten(item)
				forContainers = append(forContainers, item)
			case corev1.LimitTypePod:
				l.pod.tighten(item)
			}
		}
	}
	for _, item := range forContainers {
		keep(larger, l.defaults.Requests, l.container.belowMax(item.DefaultRequest))
		keep(larger, l.defaults.Limits, l.container.belowMax(item.Default))
	}
	return l
}

const smaller, larger = -1, 1

// keep merges from into kept. Of two amounts it keeps the smaller or the larger.
func keep(which int, kept, from corev1.ResourceList) {
	for name, q := range overlay(from) {
		// A message must not depend on which way of writing one amount came first.
		if old, found := kept[name]; !found || cmp.Or(q.Cmp(old), cmp.Compare(q.Format, old.Format)) == which {
			kept[name] = q
		}
	}
}

func (b bounds) tighten(item corev1.LimitRangeItem) {
	keep(larger, b.min, item.Min)
	keep(smaller, b.max, item.Max)
	keep(smaller, b.ratio, item.MaxLimitRequestRatio)
}

func (b bounds) belowMax(list corev1.ResourceList) corev1.ResourceList {
	list = overlay(list)
	maps.DeleteFunc(list, func(name corev1.ResourceName, q resource.Quantity) bool {
		most, bounded := b.max[name]
		return bounded && q.Cmp(most) > 0
	})
	return list
}

// admit gives a pod from newPod its defaults, and says why the API server would refuse it.
func (l *Limits) admit(pod *corev1.Pod) error {
	for _, list := range []corev1.ResourceList{
		l.defaults.Requests, l.defaults.Limits, l.container.min, l.container.max, l.container.ratio, l.pod.min, l.pod.max, l.pod.ratio,
	} {
		if len(list) > maxLimitedResources {
			return fmt.Errorf("they name over %d resources, which is more than Usher counts", maxLimitedResources)
		}
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			r := &containers[i].Resources
			r.Requests, r.Limits = overlay(l.defaults.Requests, r.Requests), overlay(l.defaults.Limits, r.Limits)
			if err := l.container.check(r.Requests, r.Limits); err != nil {
				return fmt.Errorf("container %s %w", containers[i].Name, err)
			}
		}
	}
	if name := requestAboveLimit(&pod.Spec); name != "" {
		return fmt.Errorf("with the defaults, a request for %s is above its limit", name)
	}
	if name := containersAbovePod(pod); name != "" {
		return fmt.Errorf("with their defaults, the containers take more %s than the pod's own resources allow", name)
	}
	options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
	if err := l.pod.check(resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options)); err != nil {
		return fmt.Errorf("the pod %w", err)
	}
	return nil
}

// containersAbovePod names a resource of which the containers request, or one of them may
// use, more than spec.resources says.
func containersAbovePod(pod *corev1.Pod) corev1.ResourceName {
	own := pod.Spec.Resources
	if own == nil {
		return ""
	}
	requests := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range names(own.Requests) {
		if sum := requests[name]; sum.Cmp(own.Requests[name]) > 0 {
			return name
		}
	}
	for _, name := range names(own.Limits) {
		most := own.Limits[name]
		if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return most.Cmp(c.Resources.Limits[name]) < 0 }) {
			return name
		}
	}
	return ""
}

// check returns what is out of bounds, as the rest of a sentence about a container or a pod.
func (b bounds) check(requests, limits corev1.ResourceList) error {
	for _, name := range names(b.min) {
		least := b.min[name]
		request, requested := requests[name]
		limit, limited := limits[name]
		if !requested || request.Cmp(least) < 0 || limited && limit.Cmp(least) < 0 {
			return fmt.Errorf("needs a request for %s of at least %s, and no limit below that", name, &least)
		}
	}
	for _, name := range names(b.max) {
		most, request := b.max[name], requests[name]
		if limit, limited := limits[name]; !limited || limit.Cmp(most) > 0 || request.Cmp(most) > 0 {
			return fmt.Errorf("needs a limit on %s of at most %s, and no request above that", name, &most)
		}
	}
	for _, name := range names(b.ratio) {
		ratio, request, limit := b.ratio[name], requests[name], limits[name]
		if request.IsZero() || limit.IsZero() || limit.Cmp(product(request, ratio)) > 0 {
			return fmt.Errorf("needs a request for %s, and a limit of at most %g times that", name, float64(ratio.MilliValue())/1000)
		}
	}
	return nil
}
