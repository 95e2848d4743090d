package quota

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// FromQuantity converts q, rounding up. If q lies outside [0, MaxAmount] it
// returns the nearer bound and false.
func FromQuantity(name string, q resource.Quantity) (amount int64, ok bool) {
	switch {
	case q.Sign() <= 0:
		return 0, q.IsZero()
	// The estimate comes first because Cmp writes out every digit of a 1e2000000000.
	case q.AsApproximateFloat64() > 2*MaxAmount || q.Cmp(Quantity(name, MaxAmount)) > 0:
		return MaxAmount, false
	case name == CPU:
		return q.MilliValue(), true
	default:
		return q.Value(), true
	}
}

// Quantity converts an amount back, in the notation that people use for the resource.
func Quantity(name string, amount int64) resource.Quantity {
	switch {
	case name == CPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount%1024 == 0 && InBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// InBytes reports whether a resource's amounts are bytes.
func InBytes(name string) bool {
	return name == "memory" || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-")
}

// Format writes an amount as it would stand in a manifest.
func Format(name string, amount int64) string {
	q := Quantity(name, amount)
	return q.String()
}
