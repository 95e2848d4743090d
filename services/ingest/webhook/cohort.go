package webhook

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

var cohortRules = rules[kueue.Cohort]{
	faults:   cohortFaults,
	warnings: func(cohort *kueue.Cohort) []string { return strayAnnotations(cohortKind.Kind, cohort.Annotations) },
}

func cohortFaults(cohort *kueue.Cohort) field.ErrorList {
	owner := quotaOwner{kind: cohortKind.Kind, parentField: "parentName", hasParent: cohort.Spec.ParentName != "", hasChildren: true}
	byUsage, err := frameworks.SharesByUsage(cohort.Annotations)
	faults := slices.Concat(
		owner.groupFaults(cohort.Spec.ResourceGroups),
		shareWeightFaults(weightOf(cohort.Spec.FairSharing)),
		tuningFaults(byUsage, err),
	)
	if byUsage && owner.hasParent {
		faults = append(faults, field.Forbidden(annotationsPath.Key(frameworks.FairSharingAnnotation),
			"counts only on the root of a tree, and this Cohort has a spec.parentName; set it on the root"))
	}
	return faults
}
