package podgroup

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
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
