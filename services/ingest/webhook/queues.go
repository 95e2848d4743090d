package webhook

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

const maxChecks = 64

// clusterQueue adds a field that Kueue's own CRD lets in, and the imported type lacks.
type clusterQueue struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		kueue.ClusterQueueSpec
		ConcurrentAdmissionPolicy *struct{} `json:"concurrentAdmissionPolicy"`
	} `json:"spec"`
}

var (
	clusterQueueRules = rules[clusterQueue]{faults: clusterQueueFaults, warnings: clusterQueueWarnings}

	localQueueRules = rules[kueue.LocalQueue]{
		// Kueue does not check a LocalQueue's weight. A negative one would put the heaviest user first.
		faults: func(queue *kueue.LocalQueue) field.ErrorList {
			return notNegative(weightOf(queue.Spec.FairSharing), weightPath)
		},
		warnings: func(queue *kueue.LocalQueue) []string {
			return strayAnnotations(localQueueKind.Kind, queue.Annotations)
		},
	}

	weightPath = specPath.Child("fairSharing", "weight")
)

func weightOf(sharing *kueue.FairSharing) *resource.Quantity {
	if sharing == nil {
		return nil
	}
	return sharing.Weight
}

func clusterQueueFaults(queue *clusterQueue) field.ErrorList {
	spec := &queue.Spec.ClusterQueueSpec
	owner := quotaOwner{kind: clusterQueueKind.Kind, parentField: "cohortName", hasParent: spec.CohortName != ""}
	return slices.Concat(
		owner.groupFaults(spec.ResourceGroups),
		metavalidation.ValidateLabelSelector(spec.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, specPath.Child("namespaceSelector")),
		admissionCheckFaults(spec),
		admissionScopeFaults(spec.AdmissionScope),
		shareWeightFaults(weightOf(spec.FairSharing)),
		tuningFaults(frameworks.MinRuntime(queue.Annotations)),
		tuningFaults(frameworks.ReserveAfter(queue.Annotations)),
	)
}

// admissionScopeFaults repeats a check that only the schema of v1beta2 makes.
func admissionScopeFaults(scope *kueue.AdmissionScope) field.ErrorList {
	modes := []kueue.AdmissionMode{kueue.UsageBasedAdmissionFairSharing, kueue.NoAdmissionFairSharing}
	if scope != nil && !slices.Contains(modes, scope.AdmissionMode) {
		return field.ErrorList{field.NotSupported(specPath.Child("admissionScope", "admissionMode"), scope.AdmissionMode, modes)}
	}
	return nil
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
	checks, checksPath := spec.AdmissionChecksStrategy.AdmissionChecks, specPath.Child("admissionChecksStrategy", "admissionChecks")
	// The schema of v1beta1 checks neither their number nor their names.
	faults, names := atMost(maxChecks, len(checks), "admission checks", checksPath), sets.New[kueue.AdmissionCheckReference]()
	for i, check := range checks {
		if path := checksPath.Index(i).Child("name"); check.Name == "" {
			faults = append(faults, field.Required(path, ""))
		} else if names.Has(check.Name) {
			faults = append(faults, field.Duplicate(path, check.Name))
		}
		names.Insert(check.Name)
		for j, name := range check.OnFlavors {
			if !flavors.Has(name) {
				path := checksPath.Index(i).Child("onFlavors").Index(j)
				faults = append(faults, field.Invalid(path, name, "must be one of the flavors in spec.resourceGroups"))
			}
		}
	}
	return faults
}

// shareWeightFaults judges the weight of a ClusterQueue or a Cohort.
func shareWeightFaults(weight *resource.Quantity) field.ErrorList {
	// Parsing rounds every smaller positive quantity up to 1n.
	if weight != nil && weight.Sign() > 0 && weight.Cmp(*resource.NewScaledQuantity(1, resource.Nano)) <= 0 {
		return field.ErrorList{field.Invalid(weightPath, weight.String(), "must be 0, or more than 1e-9")}
	}
	return notNegative(weight, weightPath)
}

func clusterQueueWarnings(queue *clusterQueue) []string {
	warnings := strayAnnotations(clusterQueueKind.Kind, queue.Annotations)
	if queue.Spec.ConcurrentAdmissionPolicy != nil {
		warnings = append(warnings, "spec.concurrentAdmissionPolicy: Usher does not admit concurrently; a workload keeps the flavors that it starts on")
	}
	return warnings
}
