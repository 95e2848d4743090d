package state

import (
	"slices"
	"strconv"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Meets reports whether labels meet one requirement of a label or node selector.
// It is ours and not the Kubernetes library's, so that upgrading that library
// cannot change how an old log folds.
func Meets(labels map[string]string, r *logv1.Requirement) bool {
	value, present := labels[r.Key]
	switch r.Operator {
	case "In":
		return present && slices.Contains(r.Values, value)
	case "NotIn":
		return !present || !slices.Contains(r.Values, value)
	case "Exists":
		return present
	case "DoesNotExist":
		return !present
	case "Gt", "Lt":
		if len(r.Values) != 1 {
			return false
		}
		have, haveErr := strconv.ParseInt(value, 10, 64)
		bound, boundErr := strconv.ParseInt(r.Values[0], 10, 64)
		return haveErr == nil && boundErr == nil && (r.Operator == "Gt" && have > bound || r.Operator == "Lt" && have < bound)
	}
	return false
}
