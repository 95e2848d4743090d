package webhook

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	maxFlavors        = 256
	maxResources      = 256
	maxQuotasPerGroup = 512
)

var (
	clusterQueueRules = rules[kueue.ClusterQueue]{faults: clusterQueueFaults, warnings: clusterQueueWarnings}

	// Kueue does not check a LocalQueue's weight. A negative one would put the heaviest user first.
	localQueueRules = rules[kueue.LocalQueue]{faults: func(queue *kueue.LocalQueue) field.ErrorList {
		return notNegative(weightOf(queue.Spec.FairSharing), weightPath)
	}}

	weightPath = specPath.Child("fairSharing", "weight")
)

func weightOf(sharing *kueue.FairSharing) *resource.Quantity {
	if sharing == nil {
		return nil
	}
	return sharing.Weight
}

func clusterQueueFaults(queue *kueue.ClusterQueue) field.ErrorList {
	spec := &queue.Spec
	return slices.Concat(
		resourceGroupFaults(spec),
		metavalidation.ValidateLabelSelector(spec.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, specPath.Child("namespaceSelector")),
		admissionCheckFaults(spec),
		clusterQueueWeightFaults(weightOf(spec.FairSharing)),
	)
}

func resourceGroupFaults(spec *kueue.ClusterQueueSpec) field.ErrorList {
	var faults field.ErrorList
	groupsPath := specPath.Child("resourceGroups")
	resources, flavors := sets.New[corev1.ResourceName](), sets.New[kueue.ResourceFlavorReference]()
	for i, group := range spec.ResourceGroups {
		groupPath := groupsPath.Index(i)
		for j, name := range group.CoveredResources {
			path := groupPath.Child("coveredResources").Index(j)
			faults = append(faults, invalid(path, string(name), content.IsLabelKey(string(name)))...)
			if resources.Has(name) {
				faults = append(faults, field.Invalid(path, name, "a resource may be covered only once in a ClusterQueue"))
			}
			resources.Insert(name)
		}
		for j, flavor := range group.Flavors {
			path := groupPath.Child("flavors").Index(j)
			if flavors.Has(flavor.Name) {
				faults = append(faults, field.Invalid(path.Child("name"), flavor.Name, "a flavor may be listed only once in a ClusterQueue"))
			}
			flavors.Insert(flavor.Name)
			faults = append(faults, flavorQuotaFaults(flavor, group.CoveredResources, spec.CohortName != "", path)...)
		}
		faults = append(faults, atMost(maxQuotasPerGroup, len(group.Flavors)*len(group.CoveredResources), "pairs of flavor and resource", groupPath)...)
	}
	return slices.Concat(faults,
		atMost(maxFlavors, len(flavors), "flavors", groupsPath),
		atMost(maxResources, len(resources), "resources", groupsPath),
	)
}

func atMost(limit, count int, what string, path *field.Path) field.ErrorList {
	if count > limit {
		return field.ErrorList{field.Invalid(path, count, fmt.Sprintf("must have at most %d %s", limit, what))}
	}
	return nil
}

// flavorQuotaFaults leaves it to the CRD to check that the flavor has as many resources as are covered.
func flavorQuotaFaults(flavor kueue.FlavorQuotas, covered []corev1.ResourceName, inCohort bool, flavorPath *field.Path) field.ErrorList {
	var faults field.ErrorList
	for i, quota := range flavor.Resources {
		path := flavorPath.Child("resources").Index(i)
		if i < len(covered) && quota.Name != covered[i] {
			faults = append(faults, field.Invalid(path.Child("name"), quota.Name,
				fmt.Sprintf("must be %q: a flavor lists its resources in the order of coveredResources", covered[i])))
		}
		faults = slices.Concat(faults,
			notNegative(&quota.NominalQuota, path.Child("nominalQuota")),
			limitFaults(quota.BorrowingLimit, inCohort, path.Child("borrowingLimit")),
			limitFaults(quota.LendingLimit, inCohort, path.Child("lendingLimit")),
		)
		if quota.LendingLimit != nil && quota.LendingLimit.Cmp(quota.NominalQuota) > 0 {
			faults = append(faults, field.Invalid(path.Child("lendingLimit"), quota.LendingLimit.String(), "must not be more than nominalQuota"))
		}
	}
	return faults
}

func limitFaults(limit *resource.Quantity, inCohort bool, path *field.Path) field.ErrorList {
	if limit != nil && !inCohort {
		return field.ErrorList{field.Invalid(path, limit.String(), "may be set only on a ClusterQueue with a cohortName")}
	}
	return notNegative(limit, path)
}

func admissionCheckFaults(spec *kueue.ClusterQueueSpec) field.ErrorList {
	if spec.AdmissionChecksStrategy == nil {
		return nil
	}
	flavors := sets.New[kueue.ResourceFlavorReference]()
	for _, group := range spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			flavors.Insert(flavor.Name)
		}
	}
	var faults field.ErrorList
	for i, check := range spec.AdmissionChecksStrategy.AdmissionChecks {
		for j, name := range check.OnFlavors {
			if !flavors.Has(name) {
				path := specPath.Child("admissionChecksStrategy", "admissionChecks").Index(i).Child("onFlavors").Index(j)
				faults = append(faults, field.Invalid(path, name, "must be one of the flavors in spec.resourceGroups"))
			}
		}
	}
	return faults
}

func clusterQueueWeightFaults(weight *resource.Quantity) field.ErrorList {
	// Parsing rounds every smaller positive quantity up to 1n.
	if weight != nil && weight.Sign() > 0 && weight.Cmp(*resource.NewScaledQuantity(1, resource.Nano)) <= 0 {
		return field.ErrorList{field.Invalid(weightPath, weight.String(), "must be 0, or more than 1e-9")}
	}
	return notNegative(weight, weightPath)
}

func clusterQueueWarnings(queue *kueue.ClusterQueue) []string {
	var warnings []string
	if queue.Spec.CohortName != "" {
		warnings = append(warnings, "spec.cohortName: Usher does not borrow or lend yet; this queue runs on its nominal quota alone")
	}
	if preemption := queue.Spec.Preemption; preemption != nil {
		preempts := func(name, policy string) {
			if policy != "" && policy != string(kueue.PreemptionPolicyNever) {
				warnings = append(warnings, "spec.preemption."+name+": Usher does not preempt yet; this acts as Never")
			}
		}
		preempts("withinClusterQueue", string(preemption.WithinClusterQueue))
		preempts("reclaimWithinCohort", string(preemption.ReclaimWithinCohort))
		if preemption.BorrowWithinCohort != nil {
			preempts("borrowWithinCohort.policy", string(preemption.BorrowWithinCohort.Policy))
		}
	}
	if queue.Spec.AdmissionChecksStrategy != nil {
		warnings = append(warnings, "spec.admissionChecksStrategy: Usher does not run admission checks yet; this queue stays inactive")
	}
	return warnings
}
