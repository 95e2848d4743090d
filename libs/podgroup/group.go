package podgroup

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Past is what the log says of a workload, or is about to.
type Past struct {
	// Fact and Origin are zero if it is new.
	Fact   *logv1.Workload
	Origin Origin
	Epoch  uint64
	// Stopped says that the epoch is a stop, and ByKueue that it was Kueue's doing.
	Stopped, ByKueue bool
	// Admission is set while a reservation stands: it is not stopped, and answers the demand.
	Admission *logv1.Admission

	// adopted says that the epoch is later than Fact, and shown is what its Workload object says of it, if anything.
	adopted bool
	shown   *logv1.Workload
}

// Owners returns what an origin's owner asks for, or why that cannot be said.
type Owners func(Origin) (*Owner, error)

// Group is the pods of one key at one moment, and the workload that they are.
type Group struct {
	uid, namespace, name string
	lone                 bool
	origin               Origin
	pods                 []*member // oldest first
	resources            config.Resources

	// Of an origin that has an owner, one of these is set.
	owner   *Owner
	noOwner error

	past Past
	// What the last fact said of each pod.
	named, surplus map[uint64]bool
	seat           map[uint64]string
}

// New reads the pods that have a key as the workload of that UID. Without a past there must be a pod.
func New(key Key, uid string, pods []*corev1.Pod, past Past, owners Owners, resources config.Resources) *Group {
	namespace, name, lone := key.Split()
	g := &Group{
		uid: uid, namespace: namespace, name: name, lone: lone != "", origin: past.Origin, resources: resources, past: past,
		named: map[uint64]bool{}, surplus: map[uint64]bool{}, seat: map[uint64]string{},
	}
	for _, pod := range oldestFirst(pods) {
		g.pods = append(g.pods, newMember(pod, uid))
	}
	if past.Fact == nil {
		if g.origin = OriginOf(g.head().Pod); g.lone {
			g.origin = Origin{config.Pods, g.head().Name}
		}
		g.origin.Name = frameworks.Shorten(g.origin.Name)
	}
	if g.lone {
		g.name = frameworks.WorkloadNameOf(Kinds[config.Pods].GroupKind(), g.origin.Name, types.UID(uid))
	}
	if g.origin.HasOwner() {
		g.owner, g.noOwner = g.findOwner(owners)
	}
	g.recall()
	return g
}

func (g *Group) findOwner(owners Owners) (*Owner, error) {
	switch owner, err := owners(g.origin); {
	case err != nil:
		return nil, err
	case owner.group() != g.name:
		return nil, fmt.Errorf("the %s that made its pods was deleted", Kinds[g.origin.Framework].Kind)
	case owner.GetGeneration() < g.past.Fact.GetPodGroup().GetOwner().GetGeneration():
		return nil, fmt.Errorf("the latest change to its %s has yet to be seen", Kinds[g.origin.Framework].Kind)
	default:
		return owner, nil
	}
}

func (g *Group) recall() {
	last := g.past.Fact.GetPodGroup()
	for i, seats := range last.GetSeats() {
		for _, id := range seats.Pods {
			g.named[id], g.seat[id] = true, g.past.Fact.Demand.PodSets[i].Name
		}
	}
	for _, id := range last.GetUnseated() {
		g.named[id] = true
	}
	for _, id := range last.GetSurplus() {
		g.surplus[id] = true
	}
}

// Adopt makes it read as it will once the log has a start or stop that only the cluster showed.
func (g *Group) Adopt(adopted *logv1.Adopted, w *kueue.Workload) {
	g.past.Epoch, g.past.Stopped, g.past.ByKueue, g.past.Admission = adopted.Epoch, adopted.StopReason != "", adopted.ByKueue, nil
	if g.past.adopted = true; !g.past.Stopped {
		g.past.Admission = adopted.Admission
	}
	if shown := frameworks.AdmissionInStatus(w); shown != nil && frameworks.SameQuota(shown, g.past.Admission) {
		g.past.shown = frameworks.DescribeWorkload(w)
	}
}

// head is the pod that speaks for a plain group: the oldest that is live, or else the oldest. It may be nil.
func (g *Group) head() *member {
	for _, speaks := range []func(*member) bool{g.contends, func(*member) bool { return true }} {
		if i := slices.IndexFunc(g.pods, speaks); i >= 0 {
			return g.pods[i]
		}
	}
	return nil
}

func live(m *member) bool    { return isLive(m.Pod) }
func running(m *member) bool { return runs(m.Pod) }

// contends reports whether a pod may have a seat.
func (g *Group) contends(m *member) bool { return isLive(m.Pod) && !g.surplus[m.id] }

func (g *Group) any(f func(*member) bool) bool { return slices.ContainsFunc(g.pods, f) }

func (g *Group) all(f func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(g.pods), func(m *member) bool { return !f(m) })
}

// says reports whether one of its own pods has that annotation.
func (g *Group) says(annotation, value string) bool {
	return !g.lone && g.any(func(m *member) bool { return m.Annotations[annotation] == value && (g.knows(m) || g.contends(m)) })
}

// serves reports whether its pods are replaced however they end.
func (g *Group) serves() bool { return g.origin.HasOwner() || g.says(servingAnnotation, "true") }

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
