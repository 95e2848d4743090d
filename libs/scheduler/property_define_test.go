package scheduler_test

import (
	"time"

	"pgregory.net/rapid"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The world of a random history is small, so that its changes collide.
var (
	namespaceNames    = []string{"east", "west"}
	flavorNames       = []string{"spot", "reserved", "accelerator"}
	clusterQueueNames = []string{"main", "side"}
	localQueueNames   = []string{"east/a", "east/b", "west/a"}
	classNames        = []string{"gold", "silver"}
)

// definable is a kind of object that an administrator owns.
type definable struct {
	kind   state.Kind
	names  []string
	define func(*history, string)
}

var definables = []definable{
	{state.KindClusterQueue, clusterQueueNames, (*history).defineClusterQueue},
	{state.KindLocalQueue, localQueueNames, (*history).defineLocalQueue},
	{state.KindFlavor, flavorNames, func(h *history, name string) { h.putFlavor(name, h.rarely("tainted")) }},
	{state.KindNamespace, namespaceNames, (*history).defineNamespace},
	{state.KindWorkloadPriorityClass, classNames, (*history).defineClass},
}

func pick[T any](h *history, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(h.t, label)
}

func (h *history) maybe(label string) bool { return rapid.Bool().Draw(h.t, label) }

// rarely is true about one time in eight, and shrinks to false.
func (h *history) rarely(label string) bool {
	// Rapid's integers lean towards small values, and its booleans are fair.
	for range 3 {
		if !h.maybe(label) {
			return false
		}
	}
	return true
}

func newHistory(t *rapid.T) *history {
	h := &history{cluster: newCluster(t), t: t}
	h.model = newModel(h.cluster)
	h.newTerm()
	for _, d := range rapid.Permutation(definables).Draw(t, "order") {
		for _, name := range d.names {
			d.define(h, name)
		}
	}
	if h.synced = !h.rarely("unsynced"); h.synced {
		h.sync()
	}
	return h
}

// redefine edits an object, re-creates it, or now and then deletes it.
func (h *history) redefine() {
	d := pick(h, "kind", definables...)
	name := pick(h, "name", d.names...)
	switch exists := h.get(d.kind, name) != nil; {
	case exists && h.rarely("delete"):
		h.gone(&logv1.Gone{Uid: h.forget(d.kind, name)})
	case exists && h.rarely("re-create, and report the deletion last"):
		uid := h.forget(d.kind, name)
		d.define(h, name)
		h.gone(&logv1.Gone{Uid: uid})
	default:
		d.define(h, name)
	}
}

func (h *history) newTerm() {
	h.policy = &logv1.Policy{}
	if !h.rarely("no fair sharing") {
		h.policy.FairSharing = &logv1.FairSharing{
			HalfLifeNanos: int64(pick(h, "half-life", time.Hour, time.Minute, 168*time.Hour)), SamplingIntervalNanos: int64(5 * time.Minute),
			ResourceWeights: pick(h, "weights", nil, map[string]float64{quota.CPU: 0.3, "gpu": 7}),
		}
	}
	h.startTerm(h.policy)
}

func (h *history) defineNamespace(name string) {
	h.put(state.KindNamespace, name, func(o *logv1.Object) {
		o.Kind = &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: pick(h, "labels", map[string]string{"batch": ""}, nil)}}
	})
}

func (h *history) putFlavor(name string, tainted bool) {
	flavor := &logv1.Flavor{}
	if name != "accelerator" {
		flavor.NodeLabels = map[string]string{"pool": name}
	}
	if tainted {
		flavor.Taints = []*logv1.Taint{{Key: "special", Effect: "NoSchedule"}}
	}
	h.put(state.KindFlavor, name, func(o *logv1.Object) { o.Kind = &logv1.Object_Flavor{Flavor: flavor} })
}

func (h *history) defineClusterQueue(name string) {
	cq := &logv1.ClusterQueue{
		ResourceGroups: groupsWith(func() int64 { return pick[int64](h, "quota", 4, 6, 2, 9, 0) }), NamespaceSelector: &logv1.Selector{},
		StrictFifo: h.maybe("strict"), UsageBased: h.maybe("fair"), StopPolicy: h.stopPolicy(),
	}
	if h.rarely("selective") {
		cq.NamespaceSelector.Requirements = []*logv1.Requirement{{Key: "batch", Operator: "Exists"}}
	}
	if h.rarely("no GPUs") {
		cq.ResourceGroups = cq.ResourceGroups[:1]
	}
	h.put(state.KindClusterQueue, name, func(o *logv1.Object) { o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: cq} })
}

func groupsWith(amount func() int64) []*logv1.ResourceGroup {
	return []*logv1.ResourceGroup{
		{Resources: []string{quota.CPU, quota.Pods}, Flavors: []*logv1.FlavorQuota{
			{Flavor: "spot", Nominal: []int64{1000 * amount(), amount()}},
			{Flavor: "reserved", Nominal: []int64{1000 * amount(), amount()}},
		}},
		{Resources: []string{"gpu"}, Flavors: []*logv1.FlavorQuota{{Flavor: "accelerator", Nominal: []int64{amount()}}}},
	}
}

func (h *history) defineLocalQueue(name string) {
	lq := &logv1.LocalQueue{ClusterQueue: "main", Weight: pick(h, "weight", 1, 1, 3, 0.5, 0), StopPolicy: h.stopPolicy()}
	if h.rarely("side") {
		lq.ClusterQueue = "side"
	}
	h.put(state.KindLocalQueue, name, func(o *logv1.Object) { o.Kind = &logv1.Object_LocalQueue{LocalQueue: lq} })
}

func (h *history) stopPolicy() logv1.StopPolicy {
	if !h.rarely("stopped") {
		return logv1.StopPolicy_STOP_POLICY_UNSPECIFIED
	}
	return pick(h, "policy", logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN, logv1.StopPolicy_STOP_POLICY_HOLD)
}

func (h *history) defineClass(name string) {
	value := pick[int32](h, "value", 1, 2, -1)
	h.put(state.KindWorkloadPriorityClass, name, func(o *logv1.Object) {
		o.Kind = &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: value}}
	})
	h.resolveClasses()
}
