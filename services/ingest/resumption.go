package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func isStarted(job frameworks.Job) bool { return frameworks.StampOf(job).Started() }

// reviewResumption brings a part that its controller lets run in line with its owner's start, if
// the part can be older than that: a Job that was suspended, or the JobSet of a TrainJob.
func (r jobRules) reviewResumption(ctx context.Context, ownerKind *kinds.Definition, old, part frameworks.Job) error {
	current := isStarted
	job, isBatch := part.(frameworks.Batch)
	sourceIn := func(owner frameworks.Job) *corev1.PodTemplateSpec { return owner.(*frameworks.Custom).SourceOf(job) }
	switch {
	case isBatch && old != nil:
		current = func(owner frameworks.Job) bool { return !owner.Suspended() && sourceIn(owner) != nil }
	case ownerKind.HasPodSets():
		return nil
	}
	owner, err := r.ownerOf(ctx, part, current)
	if owner == nil {
		return err
	}
	if isBatch && old != nil {
		if source := sourceIn(owner); source != nil {
			job.ShedPlacement(old.(frameworks.Batch), source)
		}
	}
	return r.fitsOwner(part, owner)
}

// fitsOwner refuses a part that asks for more than its owner was given. An MPIJob's launcher is
// made while that waits, and a TrainJob's JobSet from a copy of the runtime. Neither shrinks
// when what Usher counts is made smaller.
func (r jobRules) fitsOwner(part, owner frameworks.Job) error {
	fact := part.Describe()
	if !isStarted(owner) || fact.Finished != nil {
		return nil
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
