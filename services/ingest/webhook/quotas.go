package webhook

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	maxFlavors        = 256
	maxResources      = 256
	maxQuotasPerGroup = 512
)

// A quotaOwner is a ClusterQueue or a Cohort, as far as the rules for its resource groups tell them apart.
type quotaOwner struct {
	kind, parentField string
	hasParent         bool
	// One that can have children lends their quota too, and so may lend more than its own.
	hasChildren bool
}

func (o quotaOwner) groupFaults(groups []kueue.ResourceGroup) field.ErrorList {
	var faults field.ErrorList
	groupsPath := specPath.Child("resourceGroups")
	resources, flavors := sets.New[corev1.ResourceName](), sets.New[kueue.ResourceFlavorReference]()
	for i, group := range groups {
		groupPath := groupsPath.Index(i)
		for j, name := range group.CoveredResources {
			path := groupPath.Child("coveredResources").Index(j)
			faults = append(faults, invalid(path, string(name), content.IsLabelKey(string(name)))...)
			if resources.Has(name) {
				faults = append(faults, field.Invalid(path, name, "a resource may be covered only once in a "+o.kind))
			}
			resources.Insert(name)
		}
		for j, flavor := range group.Flavors {
			path := groupPath.Child("flavors").Index(j)
			if flavors.Has(flavor.Name) {
				faults = append(faults, field.Invalid(path.Child("name"), flavor.Name, "a flavor may be listed only once in a "+o.kind))
			}
			flavors.Insert(flavor.Name)
			faults = append(faults, o.flavorFaults(flavor, group.CoveredResources, path)...)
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

// flavorFaults leaves it to the CRD to check that the flavor has as many resources as are covered.
func (o quotaOwner) flavorFaults(flavor kueue.FlavorQuotas, covered []corev1.ResourceName, flavorPath *field.Path) field.ErrorList {
	var faults field.ErrorList
	for i, quota := range flavor.Resources {
		path := flavorPath.Child("resources").Index(i)
		if i < len(covered) && quota.Name != covered[i] {
			faults = append(faults, field.Invalid(path.Child("name"), quota.Name,
				fmt.Sprintf("must be %q: a flavor lists its resources in the order of coveredResources", covered[i])))
		}
		faults = slices.Concat(faults,
			notNegative(&quota.NominalQuota, path.Child("nominalQuota")),
			o.limitFaults(quota.BorrowingLimit, path.Child("borrowingLimit")),
			o.limitFaults(quota.LendingLimit, path.Child("lendingLimit")),
		)
		if !o.hasChildren && quota.LendingLimit != nil && quota.LendingLimit.Cmp(quota.NominalQuota) > 0 {
			faults = append(faults, field.Invalid(path.Child("lendingLimit"), quota.LendingLimit.String(), "must not be more than nominalQuota"))
		}
	}
	return faults
}

func (o quotaOwner) limitFaults(limit *resource.Quantity, path *field.Path) field.ErrorList {
	if limit != nil && !o.hasParent {
		return field.ErrorList{field.Invalid(path, limit.String(), fmt.Sprintf("may be set only on a %s with a %s", o.kind, o.parentField))}
	}
	return notNegative(limit, path)
}
