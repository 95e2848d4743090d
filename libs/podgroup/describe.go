package podgroup

import (
	"cmp"
	"fmt"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Describe returns the fact about it, with no version.
func (g *Group) Describe() *logv1.Object {
	var fact *logv1.Workload
	switch last := g.past.Fact; {
	case last.GetFinished() != nil:
		fact = g.repeat()
	case g.hasBegun():
		fact = g.describeRun()
	case last != nil && (g.any(running) || g.lone && !g.any(live)):
		fact = g.repeat()
		await(fact, "Its pods must end before it can be admitted")
	default:
		fact = g.describeWait()
		charge(fact, g.resources)
	}
	if fact.Finished = cmp.Or(fact.Finished, g.outcome(fact)); fact.Finished != nil {
		fact.Blocked, fact.Charges, fact.PodGroup.Seats, fact.PodGroup.Shortfall = nil, nil, nil, ""
		if len(fact.Demand.PodSets) == 0 && g.past.Fact != nil {
			fact.Demand = g.past.Fact.Demand
		}
	}
	g.nameTheRest(fact.PodGroup)
	g.describeProgress(fact)
	return &logv1.Object{Uid: g.uid, Namespace: g.namespace, Name: g.origin.Name, Kind: &logv1.Object_Workload{Workload: fact}}
}

// hasBegun reports whether the pods must fit the reservation, and no longer the other way round.
func (g *Group) hasBegun() bool {
	return g.past.Admission != nil && (g.past.ByKueue || g.past.Fact.GetRunning() || g.any(running) || g.isStamped())
}

func (g *Group) isStamped() bool {
	return g.past.Fact.GetStampEpoch() == g.past.Epoch || g.any(func(m *member) bool { return m.stamp.Epoch == g.past.Epoch })
}

// begin returns what is read alike however the group stands. Its demand has a queue, and no pod sets.
func (g *Group) begin() *logv1.Workload {
	last, head := g.past.Fact, g.head()
	var fact *logv1.Workload
	switch {
	case g.owner != nil:
		fact = frameworks.DescribeLabels(g.owner.GetLabels(), cmp.Or(g.owner.leader, g.owner.worker).Spec.PriorityClassName)
	case last != nil && (head == nil || g.origin.HasOwner()):
		fact = &logv1.Workload{Demand: &logv1.Demand{Queue: last.Demand.Queue}, Priority: last.Priority, MaxExecutionSeconds: last.MaxExecutionSeconds}
	default:
		fact = frameworks.DescribeLabels(head.Labels, head.Spec.PriorityClassName)
	}
	fact.Framework, fact.WorkloadName, fact.CreatedUnix = g.origin.Framework, g.name, last.GetCreatedUnix()
	if last == nil {
		fact.CreatedUnix = head.CreationTimestamp.Unix()
	}
	fact.PodGroup = &logv1.PodGroup{Lone: g.lone, Owner: last.GetPodGroup().GetOwner()}
	if g.owner != nil {
		fact.PodGroup.Owner = g.owner.describe()
	}
	return fact
}

// repeat describes one that is being stopped or has finished. It asks for what it did, and has no seats.
func (g *Group) repeat() *logv1.Workload {
	fact, last := g.begin(), g.past.Fact
	fact.Demand, fact.Reclaimable, fact.Finished = last.Demand, last.Reclaimable, last.Finished
	return fact
}

// succeeded counts the pods that need not run again. One that was deleted since counts only
// until the run ends, because whoever starts the group afresh will make it again.
func (g *Group) succeeded() int32 {
	if g.serves() {
		return 0
	}
	return int32(len(g.all(func(m *member) bool { return g.knows(m) && hasSucceeded(m.Pod) })))
}

// outcome returns nil unless it has finished.
func (g *Group) outcome(fact *logv1.Workload) *logv1.Outcome {
	const succeeded, failed = kueue.WorkloadFinishedReasonSucceeded, kueue.WorkloadFinishedReasonFailed
	head, done := g.head(), g.succeeded()
	if g.hasBegun() {
		done = max(done, g.total()-seatsOf(fact))
	}
	seated := slices.ContainsFunc(fact.PodGroup.Seats, func(seats *logv1.Seats) bool { return len(seats.Pods) > 0 })
	if head == nil || g.serves() || seated || g.any(running) {
		return nil
	}
	switch total := g.total(); {
	case g.lone && done > 0:
		return &logv1.Outcome{Reason: succeeded, Message: frameworks.Shorten(head.Status.Message)}
	case g.lone && hasEnded(head.Pod):
		return &logv1.Outcome{Reason: failed, Message: frameworks.Shorten(head.Status.Message)}
	case g.lone || total == 0:
	case done >= total:
		return &logv1.Outcome{Reason: succeeded, Message: fmt.Sprintf("Pods succeeded: %d/%d.", total, total)}
	case g.says(retriableAnnotation, "false") && g.any(func(m *member) bool { return g.knows(m) && hasEnded(m.Pod) && !isDeleting(m.Pod) }):
		return &logv1.Outcome{Reason: failed, Message: fmt.Sprintf("Pods succeeded: %d/%d.", done, total)}
	}
	return nil
}

// seatsOf is how many pods a fact still needs quota for.
func seatsOf(fact *logv1.Workload) int32 {
	pods, _ := (&state.Workload{Fact: fact}).TotalRequests()
	return pods
}

// total is the size of a plain group, as the pods that it has had declare it.
func (g *Group) total() int32 {
	if i := slices.IndexFunc(g.pods, g.knows); i >= 0 && !g.lone {
		return totalOf(g.pods[i].Pod)
	} else if head := g.head(); head != nil && !g.lone {
		return totalOf(head.Pod)
	}
	return 1
}

// nameTheRest keeps hold of every pod without a seat that is surplus, runs, or was named before.
func (g *Group) nameTheRest(group *logv1.PodGroup) {
	placed := map[uint64]bool{}
	for _, seats := range group.Seats {
		for _, id := range seats.Pods {
			placed[id] = true
		}
	}
	// A group that named no pod would be over at once.
	founds := g.past.Fact == nil && len(placed) == 0 && !g.any(g.knows)
	condemned := group.Surplus[:min(len(group.Surplus), mostSurplus)]
	group.Surplus = nil
	for _, m := range g.pods {
		switch {
		case placed[m.id] || !isLive(m.Pod):
		case g.surplus[m.id], len(g.surplus) < mostSurplus && slices.Contains(condemned, m.id):
			group.Surplus = append(group.Surplus, m.id)
		case g.named[m.id], (runs(m.Pod) || founds) && len(group.Unseated) < MaxPods:
			group.Unseated = append(group.Unseated, m.id)
		}
	}
}

// mostSurplus bounds a fact. More are named as these are deleted.
const mostSurplus = 500

// describeProgress says how far the pods have carried out the latest start or stop.
func (g *Group) describeProgress(fact *logv1.Workload) {
	fact.StampEpoch = g.past.Fact.GetStampEpoch()
	if fact.Finished != nil {
		fact.StampEpoch, fact.Ready = max(fact.StampEpoch, g.Stamp().Epoch), false
		return
	}
	if !g.past.Stopped {
		if g.isStamped() {
			fact.StampEpoch = g.past.Epoch
		}
		// A run goes on while it waits for replacements, even if no pod is left.
		fact.Running = g.any(running) || g.hasBegun() && (g.isStamped() || g.past.Fact.GetRunning())
		return
	}
	unreached := func(m *member) bool { return isLive(m.Pod) && !isDeleting(m.Pod) && m.stamp.Epoch < g.past.Epoch }
	if !g.any(func(m *member) bool { return unreached(m) && (runs(m.Pod) || g.named[m.id] || g.surplus[m.id]) }) {
		fact.StampEpoch = g.past.Epoch
	}
	fact.Running = g.any(func(m *member) bool { return runs(m.Pod) && unreached(m) })
	fact.Draining = !fact.Running && g.any(running)
}
