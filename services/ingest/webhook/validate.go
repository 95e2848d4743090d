package webhook

import (
	"context"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var specPath = field.NewPath("spec")

func validate(_ context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	switch schema.GroupVersionKind(request.Kind) {
	case admissionCheckKind:
		return admissionCheckRules.apply(request)
	case clusterQueueKind:
		return clusterQueueRules.apply(request)
	case cohortKind:
		return cohortRules.apply(request)
	case localQueueKind:
		return localQueueRules.apply(request)
	case resourceFlavorKind:
		return resourceFlavorRules.apply(request)
	case workloadKind:
		return workloadRules.apply(request)
	default:
		return verdict{}, unexpectedKind(request)
	}
}

// rules say what is valid for one kind. Only faults is required.
type rules[T any] struct {
	// faults finds what is wrong with an object on its own.
	faults func(*T) field.ErrorList
	// change finds what is wrong with the step from one state to the next.
	change func(old, object *T) field.ErrorList
	// warnings names what is accepted but not acted on.
	warnings func(*T) []string
}

// apply judges a request. An update answers only for the faults that it brings: an object that got in while
// the webhook was not registered must stay open to repair, and its finalizers to removal.
func (r rules[T]) apply(request *admissionv1.AdmissionRequest) (verdict, error) {
	object, err := decodeObject[T](request.Object.Raw)
	var old *T
	if request.Operation == admissionv1.Update {
		// Kueue's own CRDs let through some quantities that cannot be parsed, so even a stored object may be unreadable.
		var oldErr error
		if old, oldErr = decodeObject[T](request.OldObject.Raw); oldErr != nil && err != nil {
			return verdict{warnings: []string{err.Error()}}, nil
		}
	}
	if err != nil {
		return verdict{}, err
	}

	faults := r.faults(object)
	if old != nil {
		faults = withoutKnown(faults, r.faults(old))
		if r.change != nil {
			faults = append(faults, r.change(old, object)...)
		}
	}
	if len(faults) > 0 {
		return verdict{}, faults.ToAggregate()
	}
	if r.warnings == nil || request.SubResource != "" {
		return verdict{}, nil
	}
	return verdict{warnings: r.warnings(object)}, nil
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// withoutKnown drops one fault for each that the old object had. Indexes are left out of
// the comparison, because removing one entry of a list moves the faults of those after it.
func withoutKnown(faults, known field.ErrorList) field.ErrorList {
	identity := func(fault *field.Error) string {
		return listIndex.ReplaceAllString(fault.Field, "") + fault.ErrorBody()
	}
	excused := map[string]int{}
	for _, fault := range known {
		excused[identity(fault)]++
	}
	return slices.DeleteFunc(faults, func(fault *field.Error) bool {
		key := identity(fault)
		excused[key]--
		return excused[key] >= 0
	})
}

func notNegative(quantity *resource.Quantity, path *field.Path) field.ErrorList {
	if quantity != nil && quantity.Sign() < 0 {
		return field.ErrorList{field.Invalid(path, quantity.String(), "must not be negative")}
	}
	return nil
}

// invalid turns the result of one of Kubernetes' string checks into faults.
func invalid(path *field.Path, value string, reasons []string) field.ErrorList {
	var faults field.ErrorList
	for _, reason := range reasons {
		faults = append(faults, field.Invalid(path, value, reason))
	}
	return faults
}
