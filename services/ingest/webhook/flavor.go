package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

// A flavor's labels and tolerations go into pod templates, where a malformed one would make every start fail.
// The CRD checks effects and operators.
var resourceFlavorRules = rules[kueue.ResourceFlavor]{
	faults: func(flavor *kueue.ResourceFlavor) field.ErrorList {
		return slices.Concat(
			metavalidation.ValidateLabels(flavor.Spec.NodeLabels, specPath.Child("nodeLabels")),
			taintFaults(flavor.Spec.NodeTaints, specPath.Child("nodeTaints")),
			tolerationFaults(flavor.Spec.Tolerations, specPath.Child("tolerations")),
			tuningFaults(frameworks.Price(flavor.Annotations)),
		)
	},
	warnings: func(flavor *kueue.ResourceFlavor) []string {
		warnings := strayAnnotations(resourceFlavorKind.Kind, flavor.Annotations)
		if flavor.Spec.TopologyName != nil {
			warnings = append(warnings, "spec.topologyName: Usher does not place pods by topology yet; a ClusterQueue with this flavor "+
				"stays inactive unless Usher runs with --topology-on-quota-alone")
		}
		return warnings
	},
}

func taintFaults(taints []corev1.Taint, listPath *field.Path) field.ErrorList {
	var faults field.ErrorList
	for i, taint := range taints {
		path := listPath.Index(i)
		faults = slices.Concat(faults,
			invalid(path.Child("key"), taint.Key, content.IsLabelKey(taint.Key)),
			invalid(path.Child("value"), taint.Value, content.IsLabelValue(taint.Value)),
		)
		if slices.ContainsFunc(taints[:i], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
			faults = append(faults, field.Invalid(path, taint.ToString(), "an earlier taint has the same key and effect"))
		}
	}
	return faults
}

func tolerationFaults(tolerations []corev1.Toleration, listPath *field.Path) field.ErrorList {
	var faults field.ErrorList
	for i, toleration := range tolerations {
		path := listPath.Index(i)
		if toleration.Key != "" {
			faults = append(faults, invalid(path.Child("key"), toleration.Key, content.IsLabelKey(toleration.Key))...)
		} else if toleration.Operator != corev1.TolerationOpExists {
			faults = append(faults, field.Invalid(path.Child("operator"), toleration.Operator, "must be Exists when the key is empty"))
		}
		faults = append(faults, invalid(path.Child("value"), toleration.Value, content.IsLabelValue(toleration.Value))...)
	}
	return faults
}
