package webhook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/services/ingest/webhook/conversion"
)

var (
	annotationsPath = field.NewPath("metadata", "annotations")

	// homes has the kind on which each tuning annotation counts.
	homes = map[string]string{
		frameworks.PriceAnnotation:        resourceFlavorKind.Kind,
		frameworks.MinRuntimeAnnotation:   clusterQueueKind.Kind,
		frameworks.ReserveAfterAnnotation: clusterQueueKind.Kind,
		frameworks.FairSharingAnnotation:  cohortKind.Kind,
	}
)

// tuningFaults takes the results of an annotation's parser.
func tuningFaults[T any](_ T, err error) field.ErrorList {
	if fault, ok := errors.AsType[*frameworks.TuningError](err); ok {
		return field.ErrorList{field.Invalid(annotationsPath.Key(fault.Key), fault.Value, fault.Reason)}
	}
	return nil
}

// strayAnnotations warns of each usher.dev annotation that does nothing on this kind.
func strayAnnotations(kind string, annotations map[string]string) []string {
	warnings := misplacedAnnotations(kind, annotations)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.HasPrefix(key, "usher.dev/") && homes[key] == "" && (key != conversion.SpellingAnnotation || kind != clusterQueueKind.Kind) {
			warnings = append(warnings, fmt.Sprintf("%s: Usher does not read this on a %s; it reads %s", annotationsPath.Key(key), kind, knownAnnotations()))
		}
	}
	return warnings
}

// misplacedAnnotations warns of each tuning annotation that belongs on another kind.
func misplacedAnnotations(kind string, annotations map[string]string) (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(homes)) {
		if _, set := annotations[key]; set && homes[key] != kind {
			warnings = append(warnings, fmt.Sprintf("%s: has no effect on a %s; it belongs on a %s", annotationsPath.Key(key), kind, homes[key]))
		}
	}
	return warnings
}

func knownAnnotations() string {
	var known []string
	for _, key := range slices.Sorted(maps.Keys(homes)) {
		known = append(known, fmt.Sprintf("%s (%s)", key, homes[key]))
	}
	return strings.Join(known, ", ")
}
