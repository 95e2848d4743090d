package scheduler

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// suits reports whether the pods could run on the flavor's nodes. Only the label
// keys that the flavor defines can rule it out.
func (a *assigner) suits(name string, podSet *logv1.PodSet, chosen *logv1.PodSetAssignment) bool {
	flavor := a.pass.state.Flavor(name)
	for _, taint := range flavor.Taints {
		if !tolerated(taint, podSet.Tolerations) && !tolerated(taint, flavor.Tolerations) {
			a.why.exclude("untolerated taint %s in flavor %s", taint.Key, name)
			return false
		}
	}
	couldMatch := func(term *logv1.Selector) bool {
		return !slices.ContainsFunc(term.Requirements, func(r *logv1.Requirement) bool {
			_, defined := flavor.NodeLabels[r.Key]
			return defined && !state.Meets(flavor.NodeLabels, r)
		})
	}
	switch {
	case contradict(flavor.NodeLabels, podSet.NodeSelector):
		a.why.exclude("flavor %s doesn't match %s", name, "the node selector")
	case len(podSet.Affinity) > 0 && !slices.ContainsFunc(podSet.Affinity, couldMatch):
		a.why.exclude("flavor %s doesn't match %s", name, "node affinity")
	case contradict(flavor.NodeLabels, chosen.NodeSelector):
		a.why.exclude("flavor %s doesn't match %s", name, "the node labels of the flavors chosen for other resources")
	default:
		return true
	}
	return false
}

func contradict(a, b map[string]string) bool {
	for key, value := range a {
		if other, found := b[key]; found && other != value {
			return true
		}
	}
	return false
}

func tolerated(taint *logv1.Taint, tolerations []*logv1.Toleration) bool {
	return slices.ContainsFunc(tolerations, func(t *logv1.Toleration) bool {
		if t.Effect != "" && t.Effect != taint.Effect || t.Key != "" && t.Key != taint.Key {
			return false
		}
		switch t.Operator {
		case "Exists":
			return true
		case "Gt", "Lt":
			return state.Meets(map[string]string{t.Key: taint.Value}, &logv1.Requirement{Key: t.Key, Operator: t.Operator, Values: []string{t.Value}})
		}
		return t.Value == taint.Value
	})
}

func (a *assigner) grant(to *logv1.PodSetAssignment, name string, wanted []*logv1.Request) {
	to.Grants = slices.Grow(to.Grants, len(wanted))
	for _, request := range wanted {
		to.Grants = append(to.Grants, &logv1.Grant{Resource: request.Resource, Flavor: name, PerPod: request.Amount})
	}
	flavor := a.pass.state.Flavor(name)
	switch {
	case len(flavor.NodeLabels) == 0:
	case to.NodeSelector == nil:
		to.NodeSelector = flavor.NodeLabels // neither message ever changes
	default:
		to.NodeSelector = maps.Clone(to.NodeSelector)
		maps.Copy(to.NodeSelector, flavor.NodeLabels)
	}
	for _, toleration := range flavor.Tolerations {
		if !slices.ContainsFunc(to.Tolerations, func(t *logv1.Toleration) bool { return proto.Equal(t, toleration) }) {
			to.Tolerations = append(to.Tolerations, toleration)
		}
	}
}
