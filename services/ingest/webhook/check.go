package webhook

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// kueuesControllers run inside Kueue, so nobody answers their checks under Usher.
var kueuesControllers = map[string]string{
	kueue.MultiKueueControllerName:          "has no MultiKueue",
	kueue.ProvisioningRequestControllerName: "makes no ProvisioningRequests",
}

var admissionCheckRules = rules[kueue.AdmissionCheck]{
	faults: func(*kueue.AdmissionCheck) field.ErrorList { return nil },
	warnings: func(check *kueue.AdmissionCheck) []string {
		if lack, found := kueuesControllers[check.Spec.ControllerName]; found {
			return []string{"spec.controllerName: Usher " + lack + "; this check never becomes Active, and a ClusterQueue that names it stays inactive"}
		}
		return nil
	},
}
