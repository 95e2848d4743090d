package api

import (
	"fmt"
	"slices"
	"strings"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// The outcomes of a dry run.
const (
	startsNow = "StartsNow"
	preempts  = "Preempts"
	waits     = "Waits"
	never     = "Never"
	unmanaged = "Unmanaged"
)

// maxVictimsNamed is how many victims a dry run lists.
const maxVictimsNamed = 100

// describeTrial needs a view of the trial's own state.
func (v *view) describeTrial(t *forecast.Trial) *visibilityv1.DryRunResponse {
	workload, explanation := v.explain(t.Workload)
	workload.Uid, workload.WorkloadName = "", "" // the API server would choose them
	out := &visibilityv1.DryRunResponse{Workload: workload}
	if t.Unplaced {
		out.Notes = append(out.Notes, fmt.Sprintf(
			"It would stand behind at least %d others. The rest of the line was left out, so it has no position.", workload.GetPositionInClusterQueue()))
		workload.PositionInClusterQueue, workload.PositionInLocalQueue, explanation.Ahead, explanation.NearestAhead = nil, nil, nil, nil
	}
	if t.Admission != nil {
		v.describeStart(t, out)
		return out
	}

	out.Outcome, out.Message = waits, "It would wait. "+workload.Message
	out.Explanation, out.Estimate = explanation, describeEstimate(t.Estimate)
	if t.Estimate.Basis == forecast.Never {
		out.Outcome, out.Message = never, "It would never start. "+workload.Message
	}
	return out
}

func (v *view) describeStart(t *forecast.Trial, out *visibilityv1.DryRunResponse) {
	given := quota.Amounts{}
	for _, podSet := range t.Admission.PodSets {
		given.Add(podSet.Grants, podSet.Count)
		out.AdmittedPods += podSet.Count
	}
	out.Usage = describeUsage(given)

	out.Outcome, out.Message = startsNow, "It would start now"
	if n := len(t.Victims); n > 0 {
		out.Outcome, out.Message = preempts, fmt.Sprintf("It would preempt %d %s, and then start", n, plural(n, "workload"))
		out.Victims, out.OtherVictims = v.describeVictims(t.Victims)
	}
	flavors := slices.Compact(slices.Sorted(slices.Values(each(out.Usage, (*visibilityv1.Usage).GetFlavor))))
	if len(flavors) > 0 {
		out.Message += fmt.Sprintf(" on %s %s", plural(len(flavors), "flavor"), strings.Join(flavors, " and "))
	}
	if out.AdmittedPods < out.Workload.Pods {
		out.Message += fmt.Sprintf(", with %d of its %d pods", out.AdmittedPods, out.Workload.Pods)
	}
	if checks := t.Workload.Queue().ClusterQueue.Checks(t.Admission); len(checks) > 0 {
		out.Message += ", once these admission checks have passed: " + strings.Join(checks, ", ")
	}
}

func (v *view) describeVictims(victims []*state.Workload) (named []*visibilityv1.Workload, others *visibilityv1.Group) {
	rest := &group{totals: map[string]int64{}}
	for _, w := range victims {
		if v.scope.Sees(w.Object.Namespace) && len(named) < maxVictimsNamed {
			named = append(named, v.describeWorkload(w))
			continue
		}
		rest.workloads++
		for key, amount := range w.Reservation.Amounts() {
			rest.addAmount(key.Resource, amount)
		}
	}
	if rest.workloads == 0 {
		return named, nil
	}
	return named, &visibilityv1.Group{Workloads: rest.workloads, Amounts: describeTotals(rest.totals)}
}

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
