package ingest

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxDefinitionBytes keeps a definition from making a record too large to append,
// which would stop ingest for everyone. Kubernetes allows objects of 1.5 MiB.
const maxDefinitionBytes = 256 << 10

func describeNamespace(namespace *corev1.Namespace) *logv1.Object {
	fact := &logv1.Namespace{Labels: namespace.Labels}
	if proto.Size(fact) > maxDefinitionBytes {
		return nil // its labels stay unknown, and only an empty selector matches it
	}
	return &logv1.Object{Kind: &logv1.Object_CoreNamespace{CoreNamespace: fact}}
}

func describePodPriorityClass(class *schedulingv1.PriorityClass) *logv1.Object {
	fact := &logv1.PriorityClass{Value: class.Value, GlobalDefault: class.GlobalDefault}
	return &logv1.Object{Kind: &logv1.Object_PodPriorityClass{PodPriorityClass: fact}}
}

func describeWorkloadPriorityClass(class *kueue.WorkloadPriorityClass) *logv1.Object {
	return &logv1.Object{Kind: &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: class.Value}}}
}

func describeFlavor(flavor *kueue.ResourceFlavor) *logv1.Object {
	fact := &logv1.Flavor{
		NodeLabels:  flavor.Spec.NodeLabels,
		Tolerations: frameworks.Tolerations(flavor.Spec.Tolerations),
		Topology:    string(ptr.Deref(flavor.Spec.TopologyName, "")),
		Deleting:    flavor.DeletionTimestamp != nil,
	}
	fact.Price, _ = frameworks.Price(flavor.Annotations) // a bad one is no reason to stop every queue that has the flavor
	for _, taint := range flavor.Spec.NodeTaints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			fact.Taints = append(fact.Taints, &logv1.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
		}
	}
	if proto.Size(fact) > maxDefinitionBytes {
		return nil // only invalid labels can be this long; its queues report it missing
	}
	return &logv1.Object{Kind: &logv1.Object_Flavor{Flavor: fact}}
}

func describeAdmissionCheck(check *kueue.AdmissionCheck) *logv1.Object {
	fact := &logv1.AdmissionCheck{
		Active: meta.IsStatusConditionTrue(check.Status.Conditions, kueue.AdmissionCheckActive), Deleting: check.DeletionTimestamp != nil,
	}
	return &logv1.Object{Kind: &logv1.Object_AdmissionCheck{AdmissionCheck: fact}}
}

func (c *Cluster) describeLocalQueue(lq *kueue.LocalQueue) *logv1.Object {
	fact := &logv1.LocalQueue{ClusterQueue: string(lq.Spec.ClusterQueue), StopPolicy: describeStopPolicy(lq.Spec.StopPolicy), Weight: 1}
	if f := lq.Spec.FairSharing; f != nil && f.Weight != nil {
		fact.Weight = min(max(0, f.Weight.AsApproximateFloat64()), quota.MaxAmount)
	}
	if selector := c.jobRules.settings.Metrics.LocalQueueSelector; selector != nil {
		fact.WithoutMetrics = !selector.Matches(labels.Set(lq.Labels))
	}
	return &logv1.Object{Kind: &logv1.Object_LocalQueue{LocalQueue: fact}}
}

func describeStopPolicy(policy *kueue.StopPolicy) logv1.StopPolicy {
	switch ptr.Deref(policy, kueue.None) {
	case kueue.Hold:
		return logv1.StopPolicy_STOP_POLICY_HOLD
	case kueue.HoldAndDrain:
		return logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN
	default:
		return logv1.StopPolicy_STOP_POLICY_UNSPECIFIED
	}
}

func describeSelector(selector *metav1.LabelSelector) *logv1.Selector {
	if selector == nil {
		return nil
	}
	fact := &logv1.Selector{}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		fact.Requirements = append(fact.Requirements, &logv1.Requirement{
			Key: key, Operator: string(metav1.LabelSelectorOpIn), Values: []string{selector.MatchLabels[key]},
		})
	}
	for _, e := range selector.MatchExpressions {
		fact.Requirements = append(fact.Requirements, &logv1.Requirement{Key: e.Key, Operator: string(e.Operator), Values: e.Values})
	}
	return fact
}
