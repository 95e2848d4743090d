package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// assign gives each pod set, in order, the first flavor that fits in each resource
// group. It returns nil if there is none, and then tells why if why is not nil.
func assign(s *state.State, cq *state.ClusterQueue, usage quota.Amounts, w *state.Workload, why *obstacles) *logv1.Admission {
	a := assigner{state: s, cq: cq, usage: usage, claimed: quota.Amounts{}, why: why}
	admission := &logv1.Admission{ClusterQueue: cq.Name, LocalQueue: w.Fact.Demand.GetQueue()}
	for i, podSet := range w.Fact.Demand.GetPodSets() {
		assignment := a.podSet(podSet, w.Pods(i))
		if assignment == nil {
			if why != nil {
				why.podSet = podSet.Name
			}
			return nil
		}
		a.claimed.Add(assignment.Grants, assignment.Count)
		admission.PodSets = append(admission.PodSets, assignment)
	}
	return admission
}

type assigner struct {
	state   *state.State
	cq      *state.ClusterQueue
	usage   quota.Amounts // by other workloads
	claimed quota.Amounts // by this one's earlier pod sets
	why     *obstacles
}

// obstacles is what stood in one pod set's way. A nil one records nothing, so the
// deciding path pays for no text.
type obstacles struct {
	podSet string
	found  []string
}

func (a *assigner) note(format string, first, second string) {
	if a.why != nil {
		a.why.found = append(a.why.found, fmt.Sprintf(format, first, second))
	}
}

func (a *assigner) podSet(podSet *logv1.PodSet, pods int32) *logv1.PodSetAssignment {
	for _, request := range podSet.Requests {
		if request.Amount > 0 && pods > 0 && !covers(a.cq, request.Resource) {
			a.note("resource %s unavailable in ClusterQueue %s", request.Resource, a.cq.Name)
			return nil
		}
	}
	assignment := &logv1.PodSetAssignment{Name: podSet.Name, Count: pods}
	requests := charged(a.cq, podSet)
	for _, group := range a.cq.Spec.ResourceGroups {
		wanted := slices.DeleteFunc(slices.Clone(requests), func(r *logv1.Request) bool {
			return !slices.Contains(group.Resources, r.Resource)
		})
		if len(wanted) == 0 {
			continue
		}
		i := slices.IndexFunc(group.Flavors, func(f *logv1.FlavorQuota) bool {
			return a.suits(f.Flavor, podSet, assignment) && a.hasRoom(f.Flavor, wanted, pods)
		})
		if i < 0 {
			return nil
		}
		if a.why != nil {
			a.why.found = nil // flavors passed over on the way to one that fits
		}
		a.grant(assignment, group.Flavors[i].Flavor, wanted)
	}
	slices.SortFunc(assignment.Grants, func(x, y *logv1.Grant) int { return strings.Compare(x.Resource, y.Resource) })
	return assignment
}

// charged returns what one pod counts against the queue's quota.
func charged(cq *state.ClusterQueue, podSet *logv1.PodSet) []*logv1.Request {
	var requests []*logv1.Request
	for _, request := range podSet.Requests {
		if covers(cq, request.Resource) {
			requests = append(requests, request)
		}
	}
	if covers(cq, quota.Pods) {
		requests = append(requests, &logv1.Request{Resource: quota.Pods, Amount: 1})
	}
	return requests
}

func covers(cq *state.ClusterQueue, resource string) bool {
	return slices.ContainsFunc(cq.Spec.ResourceGroups, func(g *logv1.ResourceGroup) bool {
		return slices.Contains(g.Resources, resource)
	})
}

func (a *assigner) hasRoom(flavor string, wanted []*logv1.Request, pods int32) bool {
	room := true
	for _, request := range wanted {
		key := quota.Key{Flavor: flavor, Resource: request.Resource}
		need, most := request.Amount*int64(pods), a.cq.Nominal[key]-a.claimed[key]
		switch {
		case need > most:
			a.note("request for %s exceeds the whole quota of flavor %s", request.Resource, flavor)
		case need > max(0, most-a.usage[key]):
			a.note("insufficient unused quota for %s in flavor %s", request.Resource, flavor)
		default:
			continue
		}
		room = false
	}
	return room
}

// suits reports whether the pods could run on the flavor's nodes. Only the label
// keys that the flavor defines can rule it out.
func (a *assigner) suits(name string, podSet *logv1.PodSet, chosen *logv1.PodSetAssignment) bool {
	flavor := a.state.Flavor(name)
	for _, taint := range flavor.Taints {
		if !tolerated(taint, podSet.Tolerations) && !tolerated(taint, flavor.Tolerations) {
			a.note("untolerated taint %s in flavor %s", taint.Key, name)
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
		a.note("flavor %s doesn't match %s", name, "the node selector")
	case len(podSet.Affinity) > 0 && !slices.ContainsFunc(podSet.Affinity, couldMatch):
		a.note("flavor %s doesn't match %s", name, "node affinity")
	case contradict(flavor.NodeLabels, chosen.NodeSelector):
		a.note("flavor %s doesn't match %s", name, "the node labels of the flavors chosen for other resources")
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
	for _, request := range wanted {
		to.Grants = append(to.Grants, &logv1.Grant{Resource: request.Resource, Flavor: name, PerPod: request.Amount})
	}
	flavor := a.state.Flavor(name)
	if to.NodeSelector == nil && len(flavor.NodeLabels) > 0 {
		to.NodeSelector = map[string]string{}
	}
	maps.Copy(to.NodeSelector, flavor.NodeLabels)
	for _, toleration := range flavor.Tolerations {
		if !slices.ContainsFunc(to.Tolerations, func(t *logv1.Toleration) bool { return proto.Equal(t, toleration) }) {
			to.Tolerations = append(to.Tolerations, toleration)
		}
	}
}
