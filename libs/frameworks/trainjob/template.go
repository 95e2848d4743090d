package trainjob

import (
	"errors"
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

const maxQuantityBytes = 64

var longExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// podTemplate is the only place where quantities are parsed.
func podTemplate(raw map[string]any) (corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if hasCostlyQuantity(raw["spec"], false) {
		return template, errors.New("a quantity has too many digits or too large an exponent")
	}
	err := decode(raw, &template)
	return template, err
}

// hasCostlyQuantity finds those that would take minutes to parse or to compare, such as 1e-999999999.
func hasCostlyQuantity(value any, isQuantity bool) bool {
	switch value := value.(type) {
	case string:
		return isQuantity && (len(value) > maxQuantityBytes || longExponent.MatchString(value))
	case []any:
		for _, item := range value {
			if hasCostlyQuantity(item, isQuantity) {
				return true
			}
		}
	case map[string]any:
		for key, item := range value {
			holdsQuantities := key == "requests" || key == "limits" || key == "overhead" || key == "sizeLimit" || key == "divisor"
			if hasCostlyQuantity(item, isQuantity || holdsQuantities) {
				return true
			}
		}
	}
	return false
}
