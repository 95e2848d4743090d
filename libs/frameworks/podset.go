package frameworks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// maxDemandBytes keeps any one fact far below the size of a record.
	maxDemandBytes = 128 << 10
	// maxMessageBytes bounds text that is copied from an object into the log.
	maxMessageBytes = 1 << 10
)

// AddPodSet adds a pod set to the fact's demand, or blocks the fact with the reason
// why the pods cannot be admitted.
func AddPodSet(fact *logv1.Workload, name string, count, minCount int32, template *corev1.PodTemplateSpec) {
	spec := &template.Spec
	podSet := &logv1.PodSet{
		Name: name, Count: count, MinCount: minCount,
		NodeSelector: spec.NodeSelector, Affinity: requiredAffinity(spec.Affinity), Tolerations: Tolerations(spec.Tolerations),
	}
	fact.Demand.PodSets = append(fact.Demand.PodSets, podSet)

	requests := podRequests(spec)
	for _, resource := range slices.Sorted(maps.Keys(requests)) {
		quantity := requests[resource]
		amount, ok := quota.FromQuantity(string(resource), quantity)
		switch {
		case resource == quota.Pods:
			Block(fact, "Pod set %s requests the resource pods, which is reserved for counting them", name)
		case !ok || !withinLimit(amount, count):
			Block(fact, "Pod set %s requests %d × %s of %s; the total must lie between 0 and %s",
				name, count, quantity.String(), resource, quota.Format(string(resource), quota.MaxAmount))
		default:
			podSet.Requests = append(podSet.Requests, &logv1.Request{Resource: string(resource), Amount: amount})
		}
	}
	if resource := requestAboveLimit(spec); resource != "" {
		Block(fact, "Pod set %s requests more %s than its limit, so its pods would be refused", name, resource)
	}
	if len(spec.ResourceClaims) > 0 {
		Block(fact, "Pod set %s has resource claims, and %s", name, DRA)
	}
	for key := range template.Annotations {
		if strings.HasPrefix(key, "kueue.x-k8s.io/podset-") && strings.Contains(key, "-topology") {
			fact.WantsTopology = true
		}
	}
	// Kubernetes stores text that is not UTF-8, and a record cannot.
	if data, err := proto.Marshal(fact.Demand); err != nil || len(data) > maxDemandBytes {
		Block(fact, "Its requests, selectors, affinity and tolerations must be valid UTF-8 of at most %d KiB", maxDemandBytes>>10)
		podSet.Requests, podSet.NodeSelector, podSet.Affinity, podSet.Tolerations = nil, nil, nil, nil
	}
}

// Block keeps the first reason why a workload cannot be admitted.
func Block(fact *logv1.Workload, format string, args ...any) {
	if fact.Blocked == nil {
		fact.Blocked = outcome(state.ReasonInadmissible, fmt.Sprintf(format, args...))
	}
}

// readAnnotations applies those that a job and a Workload may both carry.
func readAnnotations(fact *logv1.Workload, annotations map[string]string) {
	if annotations[ElasticAnnotation] == "true" {
		Block(fact, "%s", Elastic)
	}
	if gates := annotations[GatedByAnnotation]; gates != "" && fact.Blocked == nil {
		fact.Blocked = outcome("AdmissionGated", "Admission is gated by: "+gates)
	}
}

func outcome(reason, message string) *logv1.Outcome {
	return &logv1.Outcome{Reason: Shorten(reason), Message: Shorten(message)}
}

// Shorten cuts text from outside to a length that is safe in the log and in an Event.
func Shorten(text string) string {
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes-len("…")] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func requiredAffinity(affinity *corev1.Affinity) []*logv1.Selector {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	var terms []*logv1.Selector
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		selector := &logv1.Selector{}
		for _, e := range term.MatchExpressions {
			selector.Requirements = append(selector.Requirements, &logv1.Requirement{Key: e.Key, Operator: string(e.Operator), Values: e.Values})
		}
		terms = append(terms, selector)
	}
	return terms
}

// Tolerations converts tolerations to the log's form.
func Tolerations(tolerations []corev1.Toleration) []*logv1.Toleration {
	var converted []*logv1.Toleration
	for _, t := range tolerations {
		converted = append(converted, &logv1.Toleration{
			Key: t.Key, Operator: string(t.Operator), Value: t.Value, Effect: string(t.Effect), Seconds: t.TolerationSeconds,
		})
	}
	return converted
}

// Toleration converts one back.
func Toleration(t *logv1.Toleration) corev1.Toleration {
	return corev1.Toleration{
		Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect), TolerationSeconds: t.Seconds,
	}
}
