package frameworks

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The annotations by which an administrator tunes what Kueue's API has no field for.
const (
	// PriceAnnotation, on a ResourceFlavor, scales what its use counts for in fair sharing.
	PriceAnnotation = "usher.dev/price"
	// MinRuntimeAnnotation, on a ClusterQueue, is how long its workloads run before they can be preempted.
	MinRuntimeAnnotation = "usher.dev/min-runtime"
	// ReserveAfterAnnotation, on a ClusterQueue, is how long a workload waits before quota is held back for it.
	ReserveAfterAnnotation = "usher.dev/reserve-after"
	// FairSharingAnnotation, on a root Cohort, makes its tree share by past usage.
	FairSharingAnnotation = "usher.dev/fair-sharing"
)

const (
	maxPrice = 1e6
	day      = 24 * time.Hour
	maxWait  = 365 * day
)

// A TuningError says why an annotation's value cannot be used.
type TuningError struct {
	Key, Value string
	// Reason starts with "must".
	Reason string
}

func (e *TuningError) Error() string {
	return fmt.Sprintf("annotation %s is %q, but %s", e.Key, e.Value, e.Reason)
}

// Price reads PriceAnnotation. It returns nil if that is not set.
func Price(annotations map[string]string) (*float64, error) {
	text, set := annotations[PriceAnnotation]
	if !set {
		return nil, nil
	}
	price, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(price) || price < 0 || price > maxPrice {
		return nil, &TuningError{PriceAnnotation, text, "must be a number from 0 to 1000000, such as 2.5"}
	}
	return new(math.Abs(price)), nil // -0 has other bits than 0
}

// MinRuntime reads MinRuntimeAnnotation. It returns 0 if that is not set.
func MinRuntime(annotations map[string]string) (time.Duration, error) {
	return wait(annotations, MinRuntimeAnnotation, 0, "must not be negative")
}

// ReserveAfter reads ReserveAfterAnnotation. It returns 0 if that is not set.
func ReserveAfter(annotations map[string]string) (time.Duration, error) {
	return wait(annotations, ReserveAfterAnnotation, time.Nanosecond, "must be more than zero; to reserve nothing, remove the annotation")
}

func wait(annotations map[string]string, key string, least time.Duration, tooShort string) (time.Duration, error) {
	text, set := annotations[key]
	if !set {
		return 0, nil
	}
	switch value, err := ParseDuration(text); {
	case err != nil:
		return 0, &TuningError{key, text, err.Error()}
	case value < least:
		return 0, &TuningError{key, text, tooShort}
	case value > maxWait:
		return 0, &TuningError{key, text, "must be at most a year (365d)"}
	default:
		return value, nil
	}
}

// SharesByUsage reads FairSharingAnnotation.
func SharesByUsage(annotations map[string]string) (bool, error) {
	text, set := annotations[FairSharingAnnotation]
	if set && text != "usage" {
		return false, &TuningError{FairSharingAnnotation, text, `must be "usage", or be left out`}
	}
	return set, nil
}

// ParseDuration reads a duration as Go writes it, or a whole number of days such as 90d.
func ParseDuration(text string) (time.Duration, error) {
	value, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		value = time.Duration(days) * day
	}
	if err != nil {
		return 0, errors.New("must be a duration such as 30s, 5m, 12h or 90d")
	}
	return value, nil
}
