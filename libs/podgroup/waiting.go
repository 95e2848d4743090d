package podgroup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// describeWait describes a group that has yet to start: it asks for what its pods need.
func (g *Group) describeWait() *logv1.Workload {
	fact, line := g.begin(), g.line()
	switch {
	case g.owner != nil:
		g.askAsOwner(fact, line)
	case g.noOwner != nil:
		frameworks.Block(fact, "Its size is unknown: %v", g.noOwner)
	default:
		g.askAsPods(fact, line)
	}
	return fact
}

// line returns the pods that may have a seat, with the best claim first.
func (g *Group) line() []*member {
	dissolves := g.dissolves()
	line := g.all(func(m *member) bool { return g.contends(m) && (!dissolves || g.knows(m)) })
	rank := func(m *member) int {
		switch {
		case runs(m.Pod) && m.stamp.Epoch > 0:
			return 0
		case g.seat[m.id] != "":
			return 1
		case runs(m.Pod):
			return 2
		case g.named[m.id]:
			return 3
		}
		return 4
	}
	slices.SortStableFunc(line, func(a, b *member) int { return cmp.Compare(rank(a), rank(b)) })
	return line
}

// askAsPods asks for one pod set for each shape, or for the whole group in the shape of its first pod if that says so.
func (g *Group) askAsPods(fact *logv1.Workload, line []*member) {
	total, group := g.total(), fact.PodGroup
	if total == 0 {
		frameworks.Block(fact, "Its pods need the annotation %s, with a number from 1 to %d", TotalAnnotation, MaxPods)
		return
	}
	need := max(0, total-g.succeeded())
	chosen := line[:min(len(line), int(need))]
	for _, m := range line {
		g.checkAgreement(fact, m, total)
	}
	for _, m := range line[len(chosen):] {
		// Pods that disagree may not be too many, and those that come after it has finished are a new group.
		if fact.Blocked == nil && need > 0 {
			group.Surplus = append(group.Surplus, m.id)
		}
	}
	byName := map[string][]*member{}
	for _, m := range chosen {
		name := mainRole
		if !g.lone {
			name = nameOf(shapeOf(m.template()))
		}
		byName[name] = append(byName[name], m)
		frameworks.ReadMetadata(fact, m)
	}
	if len(byName) > kinds.MaxPodSets {
		frameworks.Block(fact, "Its pods come in %d shapes, and a Workload can have %d", len(byName), kinds.MaxPodSets)
		return
	}
	fast := len(byName) == 1 && g.says(fastAnnotation, "true")
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pods := byName[name]
		count := int32(len(pods))
		if fast {
			count = need
		}
		frameworks.AddPodSet(fact, name, count, 0, pods[0].template())
		group.Seats = append(group.Seats, seatsFor(pods))
	}
	if missing := need - int32(len(chosen)); missing > 0 && !fast {
		await(fact, "The pod group has %d of its %d pods, and waits for %d more", total-missing, total, missing)
	}
}

func (g *Group) checkAgreement(fact *logv1.Workload, m *member, total int32) {
	switch queue := m.Labels[frameworks.QueueLabel]; {
	case queue != fact.Demand.Queue:
		frameworks.Block(fact, "Pod %s names the queue %q, and its group %q", m.Name, queue, fact.Demand.Queue)
	case !g.lone && totalOf(m.Pod) != total:
		frameworks.Block(fact, "Pod %s has %s %q, and its group %d", m.Name, TotalAnnotation, m.Annotations[TotalAnnotation], total)
	}
}

// askAsOwner asks for all the pods that the owner will make. A pod may need more than its template
// says, as when a webhook adds a sidecar, so each pod set asks for the most that it has been seen to need.
func (g *Group) askAsOwner(fact *logv1.Workload, line []*member) {
	group, last := fact.PodGroup, g.past.Fact
	line = slices.DeleteFunc(line, func(m *member) bool {
		// Its controller replaces only pods that are ready, so one from a template that was too large would wait for ever.
		outdated := isGated(m.Pod) && g.owner.outdates(m.Pod)
		if outdated {
			group.Surplus = append(group.Surplus, m.id)
		}
		return outdated
	})
	size := g.size()
	if size > MaxPods {
		frameworks.Block(fact, "It has %d pods, and a group can have %d", size, MaxPods)
		return
	}
	for i, role := range g.owner.roles(size) {
		frameworks.AddPodSet(fact, role.name, role.count, 0, role.template)
		podSet := fact.Demand.PodSets[i]
		pods := slices.DeleteFunc(slices.Clone(line), func(m *member) bool { return !plays(m.Pod, role.name) })
		pods = pods[:min(len(pods), int(role.count))]
		for _, m := range pods {
			seen := &logv1.Workload{Demand: &logv1.Demand{}}
			frameworks.AddPodSet(seen, role.name, role.count, 0, m.template())
			podSet.Requests, fact.Blocked = larger(podSet.Requests, seen.Demand.PodSets[0].Requests), cmp.Or(fact.Blocked, seen.Blocked)
			if key := conflict(m.Spec.NodeSelector, podSet.NodeSelector); key != "" && isGated(m.Pod) {
				frameworks.Block(fact, "Pod %s and its template select different nodes by %s; a partition cannot span two kinds of node", m.Name, key)
			}
		}
		if len(pods) == 0 && last.GetPodGroup().GetOwner().GetGeneration() == g.owner.GetGeneration() {
			podSet.Requests = larger(podSet.Requests, podSetNamed(last, role.name).GetRequests())
		}
		group.Seats = append(group.Seats, seatsFor(pods))
	}
	if frameworks.ReadMetadata(fact, g.owner); len(line) == 0 || size == 0 {
		await(fact, "It waits for its %s to make a pod", Kinds[g.origin.Framework].Kind)
	}
}

// size is how many pods its owner wants. A replica of a LeaderWorkerSet keeps its size until it is updated.
func (g *Group) size() int32 {
	for _, m := range slices.Backward(g.pods) {
		if n := size(m.Annotations[sizeAnnotation]); n > 0 && g.contends(m) && g.origin.Framework == config.LeaderWorkerSets {
			return n
		}
	}
	return g.owner.size
}

func await(fact *logv1.Workload, format string, args ...any) {
	fact.Blocked = cmp.Or(fact.Blocked, &logv1.Outcome{Reason: state.ReasonPending, Message: fmt.Sprintf(format, args...)})
}

func seatsFor(pods []*member) *logv1.Seats {
	seats := &logv1.Seats{}
	for _, m := range pods {
		seats.Pods = append(seats.Pods, m.id)
	}
	return seats
}

// podSetNamed returns nil if the fact, which may be nil, has none of that name.
func podSetNamed(fact *logv1.Workload, name string) *logv1.PodSet {
	podSet, _ := findPodSet(fact, name)
	return podSet
}

// findPodSet also returns how many of its pods the fact has as reclaimable.
func findPodSet(fact *logv1.Workload, name string) (_ *logv1.PodSet, reclaimable int32) {
	for i, podSet := range fact.GetDemand().GetPodSets() {
		if podSet.Name == name && i < len(fact.Reclaimable) {
			return podSet, fact.Reclaimable[i]
		} else if podSet.Name == name {
			return podSet, 0
		}
	}
	return nil, 0
}
