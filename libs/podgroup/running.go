package podgroup

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// bench is one pod set of a reservation.
type bench struct {
	asked *logv1.PodSet
	given *logv1.PodSetAssignment
	// seats is how many pods it still has quota for.
	seats int32
	pods  []*member
}

func (b *bench) vacancies() int32 { return b.seats - int32(len(b.pods)) }

// frees reports whether a seat is about to be vacant.
func (b *bench) frees() bool {
	return slices.ContainsFunc(b.pods, func(m *member) bool { return isDeleting(m.Pod) })
}

// describeRun describes a group that has started: it asks for what it was given, and new pods take the
// seats of those that fail or go. If it has outgrown that, it asks anew, and the fold stops it.
func (g *Group) describeRun() *logv1.Workload {
	fact, benches := g.begin(), g.benches()
	standing, misfits := g.seatAll(benches, g.past.Admission.LocalQueue)
	if g.outgrows(benches, misfits, fact.Demand.Queue) {
		if asked := g.describeWait(); g.exceeds(asked.Demand, benches) {
			return asked
		}
	}

	fact.Demand.Queue, fact.Ready = g.past.Admission.LocalQueue, true
	if last := g.past.Fact; last != nil && !g.past.adopted {
		fact.MaxExecutionSeconds = last.MaxExecutionSeconds // or a replacement could lengthen it
	}
	var seats, seated int32
	for _, b := range benches {
		if g.owner != nil {
			// A pod that is scaled away may be removed only once the others are ready, so it needs a seat beside theirs.
			condemned := slices.DeleteFunc(slices.Clone(b.pods), func(m *member) bool { return !g.owner.condemns(m.Pod) })
			b.seats = min(b.seats, max(g.wanted(b.asked.Name)+int32(len(condemned)), int32(len(b.pods))))
		}
		fact.Demand.PodSets, fact.Reclaimable = append(fact.Demand.PodSets, b.asked), append(fact.Reclaimable, b.asked.Count-b.seats)
		fact.PodGroup.Seats = append(fact.PodGroup.Seats, seatsFor(b.pods))
		fact.Ready = fact.Ready && b.vacancies() == 0 && !slices.ContainsFunc(b.pods, func(m *member) bool { return !isReady(m.Pod) })
		seats, seated = seats+b.seats, seated+int32(len(b.pods))
	}
	if slices.Max(append(fact.Reclaimable, 0)) == 0 {
		fact.Reclaimable = nil
	}

	full := seats == seated && !slices.ContainsFunc(benches, (*bench).frees)
	for _, m := range slices.Concat(standing, misfits) {
		// Those that come after it has finished are a new group.
		if runs(m.Pod) || !g.origin.HasOwner() && seats > 0 && (full || g.isSpare(m, benches)) {
			fact.PodGroup.Surplus = append(fact.PodGroup.Surplus, m.id)
		}
	}
	if full && g.origin.HasOwner() && len(standing) > 0 {
		fact.Ready, fact.PodGroup.Shortfall = false, fmt.Sprintf("Pod %s stays gated until another gives up its quota", standing[0].Name)
	} else {
		fact.PodGroup.Shortfall = g.shortfall(seats-seated, misfits)
	}
	return fact
}

// exceeds reports whether the fold would stop the group for asking that. If not, its new seats would start on the old quota.
func (g *Group) exceeds(demand *logv1.Demand, benches []*bench) bool {
	same := slices.EqualFunc(demand.PodSets, benches, func(asked *logv1.PodSet, b *bench) bool { return proto.Equal(asked, b.asked) && asked.Count == b.seats })
	return len(demand.PodSets) > 0 && (!same || demand.Queue != g.past.Admission.LocalQueue)
}

func (g *Group) shortfall(vacancies int32, misfits []*member) string {
	switch {
	case vacancies == 0:
	case len(misfits) > 0:
		return fmt.Sprintf("Pod %s stays gated: its queue, count, requests or node constraints are not those of the pods that were admitted", misfits[0].Name)
	case !g.lone && !g.origin.HasOwner() && !g.says(fastAnnotation, "true"):
		return fmt.Sprintf("%d of its %d pods failed or went, and it keeps their quota for replacements", vacancies, g.total())
	}
	return ""
}

// benches finds again what each pod set asked for when it was admitted, and what it has given back since.
func (g *Group) benches() (benches []*bench) {
	for _, given := range g.past.Admission.PodSets {
		b := g.loggedBench(given)
		if g.past.adopted {
			b = g.adoptedBench(given)
		}
		if !g.serves() {
			done := g.all(func(m *member) bool {
				return hasSucceeded(m.Pod) && m.stamp.Epoch == g.past.Epoch && roleOf(m) == given.Name
			})
			b.seats = min(b.seats, given.Count-int32(len(done)))
		}
		b.seats = max(0, b.seats)
		benches = append(benches, b)
	}
	return benches
}

// loggedBench carries on from the last fact, less the seats of pods that have succeeded since.
func (g *Group) loggedBench(given *logv1.PodSetAssignment) *bench {
	asked, reclaimed := findPodSet(g.past.Fact, given.Name)
	if asked == nil || asked.Count < given.Count {
		return &bench{asked: g.guess(given), given: given, seats: given.Count}
	}
	since := g.all(func(m *member) bool { return !g.serves() && hasSucceeded(m.Pod) && g.seat[m.id] == given.Name })
	return &bench{asked: asked, given: given, seats: min(given.Count, asked.Count-reclaimed) - int32(len(since))}
}

// adoptedBench is for a run that the last fact knows nothing of. That may still have its demand, and its Workload what it gave back.
func (g *Group) adoptedBench(given *logv1.PodSetAssignment) *bench {
	shown, reclaimed := findPodSet(g.past.shown, given.Name)
	b := &bench{asked: podSetNamed(g.past.Fact, given.Name), given: given, seats: given.Count}
	if b.asked.GetCount() < given.Count {
		b.asked = shown
	}
	if b.asked == nil || b.asked.Count < given.Count {
		b.asked = g.guess(given)
	}
	if shown != nil {
		started := g.all(func(m *member) bool { return runs(m.Pod) && roleOf(m) == given.Name })
		b.seats = min(b.seats, max(shown.Count-reclaimed, int32(len(started)))) // it may show an earlier run
	}
	return b
}

// guess is for a pod set that neither the log nor a Workload remembers. With no pod left, only its name says its shape.
func (g *Group) guess(given *logv1.PodSetAssignment) *logv1.PodSet {
	podSet := cmp.Or(podSetNamed(g.describeWait(), given.Name), &logv1.PodSet{Name: given.Name})
	podSet.Count = given.Count
	return podSet
}

// roleOf returns the pod set that Usher or Kueue started a pod in.
func roleOf(m *member) string {
	return cmp.Or(m.Labels[frameworks.PodSetLabel], m.Annotations[roleAnnotation])
}

// seatAll returns the pods for which no seat is free, and those that fit none.
func (g *Group) seatAll(benches []*bench, queue string) (standing, misfits []*member) {
	for _, m := range g.line() {
		i := slices.IndexFunc(benches, func(b *bench) bool { return g.keeps(m, b) })
		if i < 0 {
			i = g.benchFor(m, benches, queue)
		}
		switch {
		case i < 0:
			misfits = append(misfits, m)
		case benches[i].vacancies() <= 0:
			standing = append(standing, m)
		default:
			benches[i].pods = append(benches[i].pods, m)
		}
	}
	return standing, misfits
}

// keeps reports whether a pod already has its seat on that bench.
func (g *Group) keeps(m *member, b *bench) bool {
	if runs(m.Pod) && m.Labels[frameworks.PodSetLabel] != "" {
		return roleOf(m) == b.asked.Name
	}
	return g.seat[m.id] == b.asked.Name && !g.past.adopted
}

// benchFor returns the index of a bench that a new pod fits, with a vacancy if any has one, or -1.
func (g *Group) benchFor(m *member, benches []*bench, queue string) int {
	shape, found := shapeOf(m.template()), -1
	for i, b := range benches {
		var fits bool
		switch {
		case g.lone:
			fits = true
		case g.origin.HasOwner():
			fits = plays(m.Pod, b.asked.Name) && g.keepsConstraints(b)
		default:
			fits = m.Labels[frameworks.QueueLabel] == queue && totalOf(m.Pod) == g.total() && (nameOf(shape) == b.asked.Name || sameShape(shape, b.asked))
		}
		if fits && within(shape, b.asked, b.given, g.resources) && conflict(shape.NodeSelector, b.given.NodeSelector) == "" && (found < 0 || benches[found].vacancies() <= 0) {
			found = i
		}
	}
	return found
}

// keepsConstraints reports whether its owner's template still asks for the nodes that a bench's flavors were chosen for.
func (g *Group) keepsConstraints(b *bench) bool {
	if g.owner == nil {
		return true
	}
	return slices.ContainsFunc(g.owner.roles(MaxPods), func(r role) bool {
		shape := shapeOf(r.template)
		shape.Requests = b.asked.Requests
		return r.name == b.asked.Name && sameShape(shape, b.asked)
	})
}

// isSpare reports whether a pod waits for a seat on a bench that is full, and will stay so.
func (g *Group) isSpare(m *member, benches []*bench) bool {
	i := g.benchFor(m, benches, g.past.Admission.LocalQueue)
	return i >= 0 && !benches[i].frees()
}

// wanted is how many pods of a pod set its owner asks for now.
func (g *Group) wanted(name string) int32 {
	for _, r := range g.owner.roles(g.size()) {
		if r.name == name {
			return r.count
		}
	}
	return 0
}

// outgrows reports whether the group needs another reservation. A plain one that runs is not stopped for a pod that does not fit.
func (g *Group) outgrows(benches []*bench, misfits []*member, queue string) bool {
	waits := slices.ContainsFunc(misfits, func(m *member) bool { return isGated(m.Pod) })
	if !g.origin.HasOwner() {
		return waits && !g.any(running) && slices.ContainsFunc(benches, func(b *bench) bool { return b.seats > 0 })
	}
	if g.owner == nil {
		return false
	}
	return waits || queue != g.past.Admission.LocalQueue || slices.ContainsFunc(g.owner.roles(g.size()), func(r role) bool {
		i := slices.IndexFunc(benches, func(b *bench) bool { return b.asked.Name == r.name })
		return i < 0 || r.count > benches[i].seats
	})
}
