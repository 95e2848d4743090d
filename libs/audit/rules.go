package audit

import (
	"fmt"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// checkRules holds decisions, at their basis s, to what every version of the scheduler promises.
func checkRules(s *state.State, decisions []*logv1.Event) *Difference {
	for i, d := range decisions {
		if rule := brokenRule(s, d); rule != "" {
			return &Difference{Kind: RuleBroken, Message: fmt.Sprintf("its decision %d breaks a rule", i+1), Found: sideOf(s, d), Expected: Side{Summary: rule}}
		}
	}
	return nil
}

func brokenRule(s *state.State, d *logv1.Event) string {
	if s.Synced == 0 {
		return "nothing is decided before ingest has read the whole cluster"
	}
	switch e := d.Kind.(type) {
	case *logv1.Event_Admitted:
		w := s.Workload(e.Admitted.Uid)
		if rule := brokenBy(s, w, e.Admitted.Admission); rule != "" {
			return rule
		}
		if !e.Admitted.AwaitsChecks && len(w.Queue().ClusterQueue.Checks(e.Admitted.Admission)) > 0 {
			return "a workload waits for its ClusterQueue's admission checks"
		}
	case *logv1.Event_Cleared:
		for w := range s.Checked() {
			if w.Object.Uid == e.Cleared.Uid {
				return ""
			}
		}
		return "a workload starts only when its admission checks are ready"
	case *logv1.Event_Preempted:
		w := s.Workload(e.Preempted.Uid)
		if rule := brokenBy(s, w, e.Preempted.Claim); rule != "" {
			return rule
		}
		for _, victim := range e.Preempted.Victims {
			if v := s.Workload(victim.Uid); v == nil || v.Reservation == nil || v.Reservation.ClusterQueue.Tree != w.Queue().ClusterQueue.Tree {
				return "a victim holds quota in the preemptor's cohort tree"
			}
		}
	}
	return ""
}

func brokenBy(s *state.State, w *state.Workload, admission *logv1.Admission) string {
	if w == nil || !w.Waiting() {
		return "only a workload that is in line gets quota"
	}
	lq := w.Queue()
	cq := lq.ClusterQueue
	switch {
	case cq == nil || cq.Inactive != nil || lq.Stopped() || !lq.Selected:
		return "a workload gets quota only through queues that are active and select its namespace"
	case admission.GetClusterQueue() != cq.Name || admission.GetLocalQueue() != lq.Name:
		return "a workload is charged to the queues that it waits in"
	case len(admission.GetPodSets()) != len(w.Fact.Demand.GetPodSets()):
		return "a workload is charged for each of its pod sets"
	}
	for i, given := range admission.PodSets {
		least := w.Pods(i)
		if some := w.Fact.Demand.PodSets[i].MinCount; some > 0 {
			least = min(least, some)
		}
		if given.Count < least || given.Count > w.Pods(i) || !pays(given.Grants, w.Requests(i), cq, s.Policy.GetIgnoreUndeclared()) {
			return "a workload is charged for all that it asks for"
		}
	}
	return ""
}

func pays(grants []*logv1.Grant, requests []*logv1.Request, cq *state.ClusterQueue, ignoreUndeclared bool) bool {
	for _, request := range requests {
		covers := func(group *logv1.ResourceGroup) bool { return slices.Contains(group.Resources, request.Resource) }
		free := request.Amount == 0 || ignoreUndeclared && !slices.ContainsFunc(cq.Spec.ResourceGroups, covers)
		if !free && !slices.ContainsFunc(grants, func(g *logv1.Grant) bool { return g.Resource == request.Resource && g.PerPod >= request.Amount }) {
			return false
		}
	}
	return !slices.ContainsFunc(grants, func(g *logv1.Grant) bool { return g.PerPod < 0 || g.PerPod > quota.MaxAmount })
}
