package scheduler

import (
	"cmp"
	"slices"
	"strings"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// assigner gives each of a workload's pod sets, in order, one flavor in each resource group.
type assigner struct {
	pass     *pass
	workload *state.Workload
	judge    func(w *state.Workload, key quota.Key, need int64) prospect

	counts []int32          // of each pod set; nil means all that it needs
	claim  *logv1.Admission // if set, its flavors are the only ones
	why    *obstacles
}

// assign returns a nominee with the worst grade and highest level of all its resources.
func (a *assigner) assign() *nominee {
	w := a.workload
	cq := w.Queue().ClusterQueue
	n := &nominee{
		Workload: w, queue: cq, prospect: prospect{grade: fits}, amounts: quota.Amounts{},
		admission: &logv1.Admission{ClusterQueue: cq.Name, LocalQueue: w.Fact.Demand.GetQueue()},
	}
	for i, podSet := range w.Fact.Demand.GetPodSets() {
		if !a.podSet(n, i) {
			if n.grade = noFit; a.why != nil {
				a.why.podSet = podSet.Name
			}
			break
		}
	}
	return n
}

func (a *assigner) podSet(n *nominee, i int) bool {
	assignment := &logv1.PodSetAssignment{Name: n.Fact.Demand.PodSets[i].Name, Count: n.Pods(i)}
	if a.counts != nil {
		assignment.Count = a.counts[i]
	}
	for _, request := range n.Requests(i) {
		if request.Amount > 0 && assignment.Count > 0 && !covers(n.queue, request.Resource) && !a.pass.state.Policy.GetIgnoreUndeclared() {
			a.why.exclude("resource %s unavailable in ClusterQueue %s", request.Resource, n.queue.Name)
			return false
		}
	}
	placed := true
	for _, group := range n.queue.Spec.ResourceGroups {
		wanted := charged(group, n.Requests(i))
		if len(wanted) == 0 {
			continue
		}
		var before obstacles
		if a.why != nil {
			before = *a.why
		}
		best := a.choose(n, i, assignment, group, wanted)
		switch {
		case best.grade == noFit && before.everyGroup:
			placed = false
			continue
		case best.grade == noFit:
			return false
		case a.why != nil:
			*a.why = before // less the flavors passed over on the way to one that fits
		}
		n.grade, n.level = min(n.grade, best.lowest), max(n.level, best.highest)
		a.grant(assignment, best.flavor, wanted)
	}
	slices.SortFunc(assignment.Grants, func(x, y *logv1.Grant) int { return strings.Compare(x.Resource, y.Resource) })
	n.amounts.Add(assignment.Grants, assignment.Count)
	n.admission.PodSets = append(n.admission.PodSets, assignment)
	return placed
}

// option is a flavor with the prospect of its worst resource. By one preference that need
// not have the highest level, and by the other not the lowest grade.
type option struct {
	flavor string
	prospect
	lowest  grade
	highest int
}

// choose takes the first flavor that the queue's fungibility settles for, or else the best.
func (a *assigner) choose(n *nominee, podSet int, assignment *logv1.PodSetAssignment, group *logv1.ResourceGroup, wanted []*logv1.Request) (best option) {
	fungibility := n.queue.Spec.Fungibility
	for _, flavor := range group.Flavors {
		if !a.claimed(podSet, flavor.Flavor) || !a.suits(flavor.Flavor, n.Fact.Demand.PodSets[podSet], assignment) {
			continue
		}
		o := a.weigh(n, flavor.Flavor, wanted, assignment.Count)
		enough := o.grade == fits || o.grade > noVictims && fungibility.GetSettleForPreemption()
		if enough && (o.level == 0 || !fungibility.GetAvoidBorrowing()) {
			return o
		}
		if n.fellBack = true; o.beats(best.prospect, fungibility) {
			best = o
		}
	}
	return best
}

func (a *assigner) claimed(podSet int, flavor string) bool {
	return a.claim == nil || podSet < len(a.claim.PodSets) &&
		slices.ContainsFunc(a.claim.PodSets[podSet].Grants, func(g *logv1.Grant) bool { return g.Flavor == flavor })
}

func (a *assigner) weigh(n *nominee, flavor string, wanted []*logv1.Request, pods int32) option {
	o := option{flavor: flavor, prospect: prospect{grade: fits}, lowest: fits}
	for _, request := range wanted {
		key := quota.Key{Flavor: flavor, Resource: request.Resource}
		if request.Amount == 0 || pods == 0 {
			continue
		}
		need := n.amounts[key] + request.Amount*int64(pods)
		p := a.judge(n.Workload, key, need)
		if o.beats(p, n.queue.Spec.Fungibility) {
			o.prospect = p
		}
		o.lowest, o.highest = min(o.lowest, p.grade), max(o.highest, p.level)
		switch {
		case p.grade > noFit:
		case a.why == nil:
			return o
		default:
			a.why.lack(n.queue.Node, key, need)
		}
	}
	return o
}

// beats compares by grade and then level, or the other way round if preemption is
// preferred. Either way, what cannot be had loses to what can.
func (a prospect) beats(b prospect, fungibility *logv1.Fungibility) bool {
	byGrade, byLevel := cmp.Compare(b.grade, a.grade), cmp.Compare(a.level, b.level)
	if fungibility.GetPreferPreemption() && min(a.grade, b.grade) > noVictims {
		return cmp.Or(byLevel, byGrade) < 0
	}
	return a.grade > noFit && cmp.Or(byGrade, byLevel) < 0
}

// charged returns what one pod counts against a resource group.
func charged(group *logv1.ResourceGroup, requests []*logv1.Request) []*logv1.Request {
	foreign := func(r *logv1.Request) bool { return !slices.Contains(group.Resources, r.Resource) }
	wanted := slices.Clip(requests)
	if slices.ContainsFunc(wanted, foreign) {
		wanted = slices.DeleteFunc(slices.Clone(wanted), foreign)
	}
	if slices.Contains(group.Resources, quota.Pods) {
		wanted = append(wanted, &logv1.Request{Resource: quota.Pods, Amount: 1})
	}
	return wanted
}

func covers(cq *state.ClusterQueue, resource string) bool {
	return slices.ContainsFunc(cq.Spec.ResourceGroups, func(g *logv1.ResourceGroup) bool {
		return slices.Contains(g.Resources, resource)
	})
}
