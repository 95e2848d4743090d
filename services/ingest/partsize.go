package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func isStarted(job frameworks.Job) bool { return frameworks.StampOf(job).Started() }

// fitsOwner refuses a part that asks for more than its owner was given. An MPIJob's launcher is
// made while that waits, and a TrainJob's JobSet from a copy of the runtime. Neither shrinks
// when what Usher counts is made smaller.
func (r jobRules) fitsOwner(ctx context.Context, part frameworks.Job) error {
	owner, err := r.ownerOf(ctx, part, isStarted)
	fact := part.Describe()
	if owner == nil || !isStarted(owner) || fact.Finished != nil {
		return err
	}
	fact.Running = false // or it would have no charges
	r.tariff(part.GetNamespace()).Charge(fact, frameworks.PodSpecs(part)...)
	name := owner.GroupVersionKind().Kind + " " + owner.GetName()
	if fact.Blocked.GetReason() == state.ReasonInadmissible {
		return fmt.Errorf("it cannot be held to the quota of %s. %s", name, fact.Blocked.Message)
	}
	granted, needed := grantedTo(part, frameworks.StampOf(owner)), neededBy(fact)
	for _, resource := range slices.Sorted(maps.Keys(needed)) {
		if excess := needed[resource] - granted[resource]; excess > 0 {
			return fmt.Errorf("it asks for %s more %s than %s was admitted for; it is from before that was made smaller, so create %[3]s again",
				quota.Format(resource, excess), resource, name)
		}
	}
	return nil
}

// grantedTo sums what the owner's pod sets were given: those that the part's pods are labelled with, or else all.
func grantedTo(part frameworks.Job, start frameworks.Stamp) map[string]int64 {
	labelled, granted := map[string]bool{}, map[string]int64{}
	for _, template := range part.Templates() {
		labelled[template.Labels[frameworks.PodSetLabel]] = true
	}
	for _, podSet := range start.PodSets {
		for resource, grant := range podSet.Grants {
			if labelled[podSet.Name] || labelled[""] {
				granted[resource] += int64(podSet.Count) * grant.PerPod
			}
		}
	}
	return granted
}

func neededBy(fact *logv1.Workload) map[string]int64 {
	w, needed := &state.Workload{Fact: fact}, map[string]int64{}
	for i := range fact.Demand.PodSets {
		for _, request := range w.Requests(i) {
			needed[request.Resource] += int64(w.Pods(i)) * request.Amount
		}
	}
	return needed
}
