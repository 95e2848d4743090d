package scheduler_test

import (
	"fmt"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The names in a random tree. Each ClusterQueue has one LocalQueue, of its own name.
var (
	cohortParents = map[string]string{"org": "", "left": "org", "right": "org", "twig": "left"}
	treeQueues    = []string{"a", "b", "c", "d"}
	treeFlavors   = []string{"f", "g"}
	treeResources = []string{quota.CPU, "memory"}
)

func oneOf[T any](g *grove, from ...T) T { return from[g.random.IntN(len(from))] }

func (g *grove) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func (g *grove) define() {
	const final, initial = logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL, logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL
	g.startTerm(&logv1.Policy{ShareStrategies: oneOf(g, nil, nil, nil, []logv1.ShareStrategy{final, initial}, []logv1.ShareStrategy{final}, []logv1.ShareStrategy{initial})})
	g.flavors, g.resources, g.deep = treeFlavors[:oneOf(g, 1, 2)], treeResources[:oneOf(g, 1, 2)], g.oneIn(2)
	for _, name := range g.flavors {
		g.put(state.KindFlavor, name, func(o *logv1.Object) {
			o.Kind = &logv1.Object_Flavor{Flavor: &logv1.Flavor{Price: oneOf(g, nil, new(2.5))}}
		})
	}
	for _, name := range treeQueues {
		g.defineQueue(name)
		g.put(state.KindLocalQueue, name, func(o *logv1.Object) {
			o.Kind = &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: name, Weight: 1}}
		})
	}
	for _, name := range []string{"org", "left", "right", "twig"} {
		if g.deep || name == "org" {
			g.defineCohort(name)
		}
	}
	g.sync()
}

func (g *grove) quotas(limited bool) []*logv1.ResourceGroup {
	group := &logv1.ResourceGroup{Resources: g.resources}
	for _, name := range g.flavors {
		flavor := &logv1.FlavorQuota{Flavor: name, BorrowingLimits: map[string]int64{}, LendingLimits: map[string]int64{}}
		for _, resource := range g.resources {
			flavor.Nominal = append(flavor.Nominal, g.random.Int64N(6))
			if limited && g.oneIn(6) {
				flavor.BorrowingLimits[resource] = g.random.Int64N(5)
			}
			if limited && g.oneIn(6) {
				flavor.LendingLimits[resource] = g.random.Int64N(5)
			}
		}
		group.Flavors = append(group.Flavors, flavor)
	}
	return []*logv1.ResourceGroup{group}
}

func (g *grove) weight() *float64 { return oneOf(g, nil, nil, new(2.0), new(3.0), new(0.0)) }

func (g *grove) defineCohort(name string) {
	cohort := &logv1.Cohort{Parent: cohortParents[name], Weight: g.weight(), UsageBased: name == "org" && g.oneIn(5)}
	if g.oneIn(3) {
		cohort.ResourceGroups = g.quotas(name != "org")
	}
	g.put(state.KindCohort, name, func(o *logv1.Object) { o.Kind = &logv1.Object_Cohort{Cohort: cohort} })
}

func (g *grove) defineQueue(name string) {
	const (
		lower   = logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY
		newer   = logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY
		anybody = logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY
	)
	cq := &logv1.ClusterQueue{
		Cohort: "org", NamespaceSelector: &logv1.Selector{}, StrictFifo: g.oneIn(4), Weight: g.weight(),
		Preemption:  &logv1.Preemption{WithinClusterQueue: oneOf(g, 0, lower, lower, newer), ReclaimWithinCohort: oneOf(g, 0, lower, anybody, anybody)},
		Fungibility: &logv1.Fungibility{AvoidBorrowing: g.oneIn(3), SettleForPreemption: g.oneIn(4), PreferPreemption: g.oneIn(4)},
	}
	if g.deep {
		cq.Cohort = oneOf(g, "org", "left", "left", "right", "right", "twig", "")
	}
	cq.ResourceGroups = g.quotas(cq.Cohort != "")
	if cq.Preemption.ReclaimWithinCohort != 0 && g.oneIn(3) {
		cq.Preemption.WhileBorrowing, cq.Preemption.MaxPriorityThreshold = true, oneOf(g, nil, new(int32(1)))
	}
	if g.reserving && g.oneIn(4) {
		cq.MinRuntimeNanos = int64(time.Minute)
	}
	if g.oneIn(20) {
		cq.StopPolicy = oneOf(g, logv1.StopPolicy_STOP_POLICY_HOLD, logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN)
	}
	if g.reserving && g.oneIn(2) {
		cq.ReserveAfterNanos = int64(oneOf(g, time.Second, time.Minute))
	}
	g.put(state.KindClusterQueue, name, func(o *logv1.Object) { o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: cq} })
}

// submit gives each job its own second, so that the reference needs no order of arrival.
func (g *grove) submit() {
	g.now = g.now.Add(time.Second)
	podSet := &logv1.PodSet{Name: "main", Count: oneOf[int32](g, 1, 1, 1, 2, 3)}
	if podSet.Count > 1 && g.oneIn(3) {
		podSet.MinCount = 1
	}
	for _, resource := range g.resources {
		podSet.Requests = append(podSet.Requests, &logv1.Request{Resource: resource, Amount: oneOf[int64](g, 1, 1, 2, 2, 3, 4)})
	}
	name, framework := fmt.Sprint("j", g.version), "batch/job"
	if g.flipping && g.oneIn(2) {
		framework = "jobset"
	}
	g.jobs = append(g.jobs, name)
	g.put(state.KindJob, name, func(o *logv1.Object) {
		o.Namespace, o.Kind = defaultNamespace, &logv1.Object_Workload{Workload: &logv1.Workload{
			Framework: framework, CreatedUnix: g.now.Unix(), Priority: &logv1.Workload_PriorityValue{PriorityValue: g.random.Int32N(4)},
			Demand: &logv1.Demand{Queue: oneOf(g, treeQueues...), PodSets: []*logv1.PodSet{podSet}}, MaxExecutionSeconds: oneOf[int32](g, 0, 0, 0, 90, 600),
		}}
	})
}
