package podgroup

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// A pod's shape is all that scheduling needs of it: a pod set with no name and no count.

// template returns the pod as its owner wrote it. It shares memory with the pod.
func (m *member) template() *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: m.Labels, Annotations: m.Annotations}, Spec: m.Spec}
	m.stamp.RestoreTemplate(template)
	return template
}

func shapeOf(template *corev1.PodTemplateSpec) *logv1.PodSet {
	scratch := &logv1.Workload{Demand: &logv1.Demand{}}
	frameworks.AddPodSet(scratch, "", 0, 0, template)
	return scratch.Demand.PodSets[0]
}

func sameShape(a, b *logv1.PodSet) bool {
	bare := func(p *logv1.PodSet) *logv1.PodSet {
		return &logv1.PodSet{Requests: p.Requests, NodeSelector: p.NodeSelector, Affinity: p.Affinity, Tolerations: p.Tolerations}
	}
	return proto.Equal(bare(a), bare(b))
}

// nameOf names a plain group's pod set. Forging a name gains nothing, since a seat is also checked against its grants.
func nameOf(shape *logv1.PodSet) string {
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(shape) // AddPodSet has encoded it once
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:4])
}

// larger returns, by resource, the larger of two requests.
func larger(a, b []*logv1.Request) []*logv1.Request {
	most := map[string]*logv1.Request{}
	for _, request := range slices.Concat(a, b) {
		if old := most[request.Resource]; old == nil || request.Amount > old.Amount {
			most[request.Resource] = request
		}
	}
	return slices.SortedFunc(maps.Values(most), func(a, b *logv1.Request) int { return cmp.Compare(a.Resource, b.Resource) })
}

// charge adds its charges to a fact. The API server has already applied LimitRanges and RuntimeClasses to its pods.
func charge(fact *logv1.Workload, resources config.Resources) {
	var specs []*corev1.PodSpec
	for _, podSet := range fact.Demand.PodSets {
		specs = append(specs, &templateOf(podSet).Spec)
	}
	frameworks.Tariff{Resources: resources}.Charge(fact, specs...)
}

// within reports whether a pod of that shape needs no more than a seat has. Of a resource that
// was not granted, it may need what the pod set asked for.
func within(shape, asked *logv1.PodSet, given *logv1.PodSetAssignment, resources config.Resources) bool {
	counted := func(podSet *logv1.PodSet) []*logv1.Request {
		fact := &logv1.Workload{Demand: &logv1.Demand{PodSets: []*logv1.PodSet{{Count: 1, Requests: podSet.Requests}}}}
		if charge(fact, resources); fact.Charges != nil {
			return fact.Charges[0].Requests
		}
		return podSet.Requests
	}
	allowed := map[string]int64{}
	for _, request := range counted(asked) {
		allowed[request.Resource] = request.Amount
	}
	for _, grant := range given.Grants {
		allowed[grant.Resource] = grant.PerPod
	}
	return !slices.ContainsFunc(counted(shape), func(r *logv1.Request) bool { return r.Amount > allowed[r.Resource] })
}

// conflict names a label on which two node selectors disagree, if there is one.
func conflict(a, b map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(b)) {
		if own, found := a[key]; found && own != b[key] {
			return key
		}
	}
	return ""
}

// templateOf returns a pod that has a pod set's shape, and nothing else.
func templateOf(podSet *logv1.PodSet) *corev1.PodTemplateSpec {
	requests := corev1.ResourceList{}
	for _, request := range podSet.Requests {
		requests[corev1.ResourceName(request.Resource)] = quota.Quantity(request.Resource, request.Amount)
	}
	spec := corev1.PodSpec{
		Containers:   []corev1.Container{{Name: "pod", Resources: corev1.ResourceRequirements{Requests: requests}}},
		NodeSelector: podSet.NodeSelector,
	}
	for _, toleration := range podSet.Tolerations {
		spec.Tolerations = append(spec.Tolerations, frameworks.Toleration(toleration))
	}
	var required corev1.NodeSelector
	for _, selector := range podSet.Affinity {
		var term corev1.NodeSelectorTerm
		for _, r := range selector.Requirements {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: r.Values})
		}
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
	}
	if required.NodeSelectorTerms != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &required}}
	}
	return &corev1.PodTemplateSpec{Spec: spec}
}
