package frameworks

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Tariff is all, besides its template, that decides what a pod counts against quota.
type Tariff struct {
	Resources config.Resources
	// Limits is nil in a namespace without LimitRanges.
	Limits *Limits
	// RuntimeClass returns nil if there is none of that name.
	RuntimeClass func(name string) *nodev1.RuntimeClass
}

// Charge adds its charges to a fact, or blocks it if its pods would be refused. There is one
// spec for each of its pod sets.
//
// Only an admission reads charges, so a workload that cannot be admitted now gets none. That
// keeps the facts of running and finished workloads the same whatever the tariff.
func (t Tariff) Charge(fact *logv1.Workload, specs ...*corev1.PodSpec) {
	if fact.Running || fact.Finished != nil || fact.Blocked != nil || !slices.ContainsFunc(specs, t.affects) {
		return
	}
	var charges []*logv1.Charge
	differs, size := false, 0
	for i, podSet := range fact.Demand.PodSets {
		charge := &logv1.Charge{Requests: t.charge(fact, podSet, specs[i])}
		differs = differs || !proto.Equal(charge, &logv1.Charge{Requests: podSet.Requests})
		charges, size = append(charges, charge), size+proto.Size(charge)
	}
	if size > maxDemandBytes {
		Block(fact, "What its pods count against quota takes over %d KiB to write down, which is the limit", maxDemandBytes>>10)
	}
	if differs && fact.Blocked == nil {
		fact.Charges = charges
	}
}

func (t Tariff) affects(spec *corev1.PodSpec) bool {
	return t.Limits != nil || spec.RuntimeClassName != nil || len(t.Resources.ExcludePrefixes)+len(t.Resources.Transformations) > 0
}

func (t Tariff) charge(fact *logv1.Workload, podSet *logv1.PodSet, spec *corev1.PodSpec) []*logv1.Request {
	pod := newPod(spec)
	if name := ptr.Deref(spec.RuntimeClassName, ""); name != "" {
		if class := t.RuntimeClass(name); class == nil {
			Block(fact, "Pod set %s names the RuntimeClass %s, which does not exist", podSet.Name, name)
		} else if class.Overhead != nil {
			pod.Spec.Overhead = overlay(class.Overhead.PodFixed)
		}
	}
	if t.Limits != nil {
		if err := t.Limits.admit(pod); err != nil {
			Block(fact, "Pod set %s does not meet its namespace's LimitRanges: %v", podSet.Name, err)
		}
	}
	counted := transform(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), t.Resources)
	var requests []*logv1.Request
	for _, name := range names(counted) {
		quantity, resource := counted[name], string(name)
		amount, ok := quota.FromQuantity(resource, quantity)
		if resource == quota.Pods {
			Block(fact, "Pod set %s is charged for the resource pods, which is reserved for counting them", podSet.Name)
		} else if !ok || !withinLimit(amount, podSet.Count) {
			Block(fact, "Pod set %s counts as %d × %.4g of %s; the total must lie between 0 and %s",
				podSet.Name, podSet.Count, quantity.AsApproximateFloat64(), resource, quota.Format(resource, quota.MaxAmount))
		}
		requests = append(requests, &logv1.Request{Resource: resource, Amount: amount})
	}
	return requests
}

// transform changes requests as the Configuration says. It is exact: rounding comes last.
func transform(requests corev1.ResourceList, settings config.Resources) corev1.ResourceList {
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return slices.ContainsFunc(settings.ExcludePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
	})
	counted, outputs := corev1.ResourceList{}, corev1.ResourceList{}
	for input, amount := range requests {
		rule := settings.Transformations[input]
		if !rule.Replace {
			add(counted, input, amount)
		}
		if multiplier, requested := requests[rule.MultiplyBy]; requested && rule.MultiplyBy != "" {
			amount = product(amount, multiplier)
		}
		for output, factor := range rule.Outputs {
			add(outputs, output, product(amount, factor))
		}
	}
	// A negative factor is an allowance. It offsets other outputs, and never a request.
	for output, amount := range outputs {
		if amount.Sign() < 0 {
			amount = resource.Quantity{}
		}
		add(counted, output, amount)
	}
	return counted
}

func add(list corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	sum := list[name]
	sum.Add(amount)
	list[name] = sum
}

func product(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	return *resource.NewDecimalQuantity(*a.AsDec().Mul(a.AsDec(), b.AsDec()), a.Format)
}
