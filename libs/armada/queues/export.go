package queues

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	armadapb "usher.dev/usher/proto/armada"
)

// Export returns a resource that takes a queue over as it is, and notes on what it leaves out.
// It fails if the queue cannot be written as one.
func Export(live *armadapb.Queue) (q *Queue, notes []string, err error) {
	if err := checkName(live.Name); err != nil {
		return nil, nil, err
	}
	q = &Queue{
		TypeMeta:   metav1.TypeMeta{APIVersion: Resource.GroupVersion().String(), Kind: Kind},
		ObjectMeta: metav1.ObjectMeta{Name: live.Name},
		// Trying Usher out, and then removing it, must not cost a queue that was there before.
		Spec: Spec{PriorityFactor: numberOf(live.PriorityFactor), TakeOver: true, DeletionPolicy: Orphan},
	}
	if labels := unmarked(live).Labels; len(labels) > 0 {
		q.Spec.Labels = labels
	}
	for _, p := range live.Permissions {
		var permission Permission
		for _, subject := range p.Subjects {
			permission.Subjects = append(permission.Subjects, Subject{subject.Kind, subject.Name})
		}
		for _, verb := range p.Verbs {
			if slices.Contains(knownVerbs, verb) {
				permission.Verbs = append(permission.Verbs, verb)
			} else {
				notes = append(notes, fmt.Sprintf("The verb %q is left out, since it is none of %s.", verb, strings.Join(knownVerbs, ", ")))
			}
		}
		q.Spec.Permissions = append(q.Spec.Permissions, permission)
	}
	q.Spec.Limits = mapValues(live.ResourceLimitsByPriorityClassName, func(class *armadapb.PriorityClassResourceLimits) ClassLimits {
		return ClassLimits{
			Fractions: mapValues(class.GetMaximumResourceFraction(), numberOf),
			ByPool: mapValues(class.GetMaximumResourceFractionByPool(), func(pool *armadapb.PriorityClassPoolResourceLimits) PoolLimits {
				return PoolLimits{mapValues(pool.GetMaximumResourceFraction(), numberOf)}
			}),
		}
	})
	if live.Cordoned {
		notes = append(notes, "It is cordoned, and stays so until that is changed in Armada or spec.cordoned is set.")
	}
	if mark := MarkOf(live); mark.Cluster != "" {
		notes = append(notes, fmt.Sprintf("Usher manages it already, from namespace %q of cluster %q.", mark.Namespace, mark.Cluster))
	}
	_, err = q.Spec.define()
	return q, notes, err
}

func numberOf(value float64) Number {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return Number(strconv.Quote(formatNumber(value)))
	}
	return Number(formatNumber(value))
}

// mapValues returns nil for an empty map.
func mapValues[From, To any](from map[string]From, convert func(From) To) map[string]To {
	if len(from) == 0 {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, value := range from {
		to[key] = convert(value)
	}
	return to
}
