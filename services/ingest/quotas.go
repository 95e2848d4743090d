package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// ClusterQueues and Cohorts can be older than the webhook, so those of its checks
// that quota depends on are repeated here. What fails one gets a defect.

var errTooLarge = fmt.Errorf("its definition takes over %d KiB, which is the limit", maxDefinitionBytes>>10)

func defect(faults ...error) string {
	if err := cmp.Or(faults...); err != nil {
		return frameworks.Shorten(err.Error())
	}
	return ""
}

func describeCohort(cohort *kueue.Cohort) *logv1.Object {
	parent := string(cohort.Spec.ParentName)
	groups, badQuota := describeResourceGroups(cohort.Spec.ResourceGroups, parent)
	weight, badWeight := describeWeight(cohort.Spec.FairSharing)
	byUsage, badSharing := frameworks.SharesByUsage(cohort.Annotations)
	fact := &logv1.Cohort{Parent: parent, ResourceGroups: groups, Weight: weight, UsageBased: byUsage, Defect: defect(badQuota, badWeight, badSharing)}
	if proto.Size(fact) > maxDefinitionBytes {
		fact.ResourceGroups, fact.Defect = nil, defect(errTooLarge)
	}
	return &logv1.Object{Kind: &logv1.Object_Cohort{Cohort: fact}}
}

func describeClusterQueue(cq *kueue.ClusterQueue) *logv1.Object {
	spec := &cq.Spec
	groups, badQuota := describeResourceGroups(spec.ResourceGroups, string(spec.CohortName))
	weight, badWeight := describeWeight(spec.FairSharing)
	minRuntime, badRuntime := frameworks.MinRuntime(cq.Annotations)
	reserveAfter, badReserve := frameworks.ReserveAfter(cq.Annotations)
	fact := &logv1.ClusterQueue{
		ResourceGroups:    groups,
		StrictFifo:        spec.QueueingStrategy == kueue.StrictFIFO,
		NamespaceSelector: describeSelector(spec.NamespaceSelector),
		StopPolicy:        describeStopPolicy(spec.StopPolicy),
		UsageBased:        spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing,
		Deleting:          cq.DeletionTimestamp != nil,
		Cohort:            string(spec.CohortName),
		Preemption:        describePreemption(spec.Preemption),
		AdmissionChecks:   describeCheckRules(spec.AdmissionChecksStrategy),
		Fungibility:       describeFungibility(spec.FlavorFungibility),
		Weight:            weight,
		MinRuntimeNanos:   int64(minRuntime),
		ReserveAfterNanos: int64(reserveAfter),
		Defect:            defect(badQuota, badWeight, badRuntime, badReserve),
	}
	if proto.Size(fact) > maxDefinitionBytes {
		fact.ResourceGroups, fact.NamespaceSelector, fact.AdmissionChecks, fact.Defect = nil, nil, nil, defect(errTooLarge)
	}
	return &logv1.Object{Kind: &logv1.Object_ClusterQueue{ClusterQueue: fact}}
}

func describeResourceGroups(groups []kueue.ResourceGroup, parent string) ([]*logv1.ResourceGroup, error) {
	var facts []*logv1.ResourceGroup
	covered := map[corev1.ResourceName]bool{}
	for _, group := range groups {
		fact := &logv1.ResourceGroup{}
		for _, name := range group.CoveredResources {
			if covered[name] {
				return nil, fmt.Errorf("it covers %s twice", name)
			}
			covered[name] = true
			fact.Resources = append(fact.Resources, string(name))
		}
		for _, flavor := range group.Flavors {
			quotas, err := describeFlavorQuota(flavor, group.CoveredResources)
			if err != nil {
				return nil, err
			}
			if parent == "" && len(quotas.BorrowingLimits)+len(quotas.LendingLimits) > 0 {
				return nil, fmt.Errorf("its flavor %s limits borrowing or lending, but it belongs to no cohort", flavor.Name)
			}
			fact.Flavors = append(fact.Flavors, quotas)
		}
		facts = append(facts, fact)
	}
	return facts, nil
}

func describeFlavorQuota(flavor kueue.FlavorQuotas, covered []corev1.ResourceName) (*logv1.FlavorQuota, error) {
	fact := &logv1.FlavorQuota{Flavor: string(flavor.Name), BorrowingLimits: map[string]int64{}, LendingLimits: map[string]int64{}}
	for _, name := range covered {
		i := slices.IndexFunc(flavor.Resources, func(r kueue.ResourceQuota) bool { return r.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("its flavor %s has no quota for %s", flavor.Name, name)
		}
		r := &flavor.Resources[i]
		if slices.ContainsFunc([]*resource.Quantity{&r.NominalQuota, r.BorrowingLimit, r.LendingLimit}, isNegative) {
			return nil, fmt.Errorf("its flavor %s has a negative quota or limit for %s", flavor.Name, name)
		}
		amount := func(q resource.Quantity) int64 {
			// Beyond the limit is how people write "unlimited", so the limit will do.
			n, _ := quota.FromQuantity(string(name), q)
			return n
		}
		fact.Nominal = append(fact.Nominal, amount(r.NominalQuota))
		if r.BorrowingLimit != nil {
			fact.BorrowingLimits[string(name)] = amount(*r.BorrowingLimit)
		}
		if r.LendingLimit != nil {
			fact.LendingLimits[string(name)] = amount(*r.LendingLimit)
		}
	}
	return fact, nil
}

func isNegative(q *resource.Quantity) bool { return q != nil && q.Sign() < 0 }

// describeWeight returns nil if no weight is set.
func describeWeight(sharing *kueue.FairSharing) (*float64, error) {
	switch {
	case sharing == nil || sharing.Weight == nil:
		return nil, nil
	case isNegative(sharing.Weight):
		return nil, errors.New("its fair sharing weight is negative")
	case sharing.Weight.IsZero():
		return new(0.0), nil // the estimate of 0e999 is 0 × infinity
	}
	return new(min(sharing.Weight.AsApproximateFloat64(), quota.MaxAmount)), nil
}

var preemptionPolicies = map[kueue.PreemptionPolicy]logv1.PreemptionPolicy{
	kueue.PreemptionPolicyLowerPriority:             logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY,
	kueue.PreemptionPolicyLowerOrNewerEqualPriority: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY,
	kueue.PreemptionPolicyAny:                       logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY,
}

func describePreemption(p *kueue.ClusterQueuePreemption) *logv1.Preemption {
	if p == nil {
		return nil
	}
	fact := &logv1.Preemption{WithinClusterQueue: preemptionPolicies[p.WithinClusterQueue], ReclaimWithinCohort: preemptionPolicies[p.ReclaimWithinCohort]}
	if b := p.BorrowWithinCohort; b != nil && b.Policy == kueue.BorrowWithinCohortPolicyLowerPriority {
		fact.WhileBorrowing, fact.MaxPriorityThreshold = true, b.MaxPriorityThreshold
	}
	return fact
}

func describeFungibility(f *kueue.FlavorFungibility) *logv1.Fungibility {
	if f == nil {
		return nil
	}
	return &logv1.Fungibility{
		AvoidBorrowing:      f.WhenCanBorrow == kueue.TryNextFlavor,
		SettleForPreemption: f.WhenCanPreempt == kueue.MayStopSearch,
		PreferPreemption:    ptr.Deref(f.Preference, "") == kueue.PreemptionOverBorrowing,
	}
}

func describeCheckRules(strategy *kueue.AdmissionChecksStrategy) (rules []*logv1.CheckRule) {
	if strategy == nil {
		return nil
	}
	for _, check := range strategy.AdmissionChecks {
		rule := &logv1.CheckRule{Name: string(check.Name)}
		for _, flavor := range check.OnFlavors {
			rule.OnFlavors = append(rule.OnFlavors, string(flavor))
		}
		rules = append(rules, rule)
	}
	return rules
}
