package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/scheduler"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var backlogSize = flag.Int("backlog", 1_000_000, "how many `workloads` wait in the benchmarks of scale, with a LocalQueue for every 100 and a ClusterQueue for every 1,000")

var preempt = flag.Bool("preempt", false, "let the queues of one cohort in four preempt, in the benchmarks of scale")

// conditions is what a row says of those flags.
func conditions() string {
	if *preempt {
		return fmt.Sprintf(", %d waiting, with preemption", *backlogSize)
	}
	return fmt.Sprintf(", %d waiting, no preemption", *backlogSize)
}

const (
	workloadsPerTeam = 100
	teamsPerPool     = 10
	shapesPerTeam    = 5
	poolsPerCohort   = 10
	// poolCores lets about 50 jobs run in each ClusterQueue.
	poolCores = 400
	// sparePool comes last by name, and has room for whatever is sent to it.
	sparePool = "spare"
)

func fairPolicy() *logv1.Policy {
	return &logv1.Policy{SchedulerVersion: scheduler.Version, FairSharing: &logv1.FairSharing{
		HalfLifeNanos: int64(fairshare.DefaultHalfLife), SamplingIntervalNanos: int64(fairshare.DefaultSamplingInterval),
	}}
}

// campus makes up the facts of a large cluster. A team is a namespace with one LocalQueue, and a
// pool is a ClusterQueue. Of every 100 pools 60 stand alone, and the rest form four cohorts: two
// that only lend, one that is ordered by usage, and one in which queues may preempt.
type campus struct {
	random  *rand.Rand
	version int
	pools   []*logv1.Object
	teams   []team
}

type team struct {
	namespace string
	// habits are the jobs that it submits, but for their names.
	habits []*logv1.Workload
}

func newCampus(workloads int) *campus {
	c := &campus{random: rand.New(rand.NewPCG(1, 2)), version: 100_000_000}
	for i := range max(1, workloads/workloadsPerTeam/teamsPerPool) {
		c.pools = append(c.pools, &logv1.Object{Uid: c.uid(), Name: fmt.Sprintf("department-%04d", i)})
	}
	for i := range len(c.pools) * teamsPerPool {
		t := team{namespace: fmt.Sprintf("research-team-%05d", i)}
		for range shapesPerTeam {
			t.habits = append(t.habits, c.habit(queueOf(i)))
		}
		c.teams = append(c.teams, t)
	}
	return c
}

func queueOf(team int) string { return fmt.Sprintf("batch-queue-%05d", team) }

func (c *campus) uid() string {
	a, b := c.random.Uint64(), c.random.Uint64()
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", uint32(a), uint16(a>>32), a>>48, b>>48, b&(1<<48-1))
}

func (c *campus) nextVersion() string {
	c.version++
	return strconv.Itoa(c.version)
}

func (c *campus) habit(queue string) *logv1.Workload {
	podSet := &logv1.PodSet{Name: "main", Count: 1 + c.random.Int32N(4), Requests: []*logv1.Request{
		{Resource: "cpu", Amount: 500 * (1 + c.random.Int64N(12))}, {Resource: "memory", Amount: (1 + c.random.Int64N(64)) << 28},
	}}
	habit := &logv1.Workload{Framework: "batch/job", Demand: &logv1.Demand{Queue: queue, PodSets: []*logv1.PodSet{podSet}}}
	if c.random.IntN(5) == 0 {
		podSet.NodeSelector = map[string]string{"kubernetes.io/arch": "amd64"}
		podSet.Tolerations = []*logv1.Toleration{{Key: "example.com/batch", Operator: "Exists", Effect: "NoSchedule"}}
	}
	if c.random.IntN(5) == 0 {
		habit.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: "urgent"}
	}
	return habit
}

// definitions are all the facts but those about pools and jobs.
func (c *campus) definitions() []*logv1.Object {
	all := []*logv1.Object{
		{Name: "on-demand", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{NodeLabels: map[string]string{"example.com/capacity": "on-demand"}}}},
		{Name: "urgent", Kind: &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: 100}}},
		{Name: sparePool, Kind: &logv1.Object_ClusterQueue{ClusterQueue: poolOf(1 << 20)}},
		{Namespace: sparePool, Name: sparePool, Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: sparePool, Weight: 1}}},
	}
	for i := range c.pools {
		if cohort, kind := cohortOf(i); cohort != "" && i%poolsPerCohort == 0 {
			all = append(all, &logv1.Object{Name: cohort, Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{UsageBased: kind == byUsage}}})
		}
	}
	for i, t := range c.teams {
		queue := &logv1.LocalQueue{ClusterQueue: c.pools[i/teamsPerPool].Name, Weight: float64(1 + i%3)}
		all = append(all,
			&logv1.Object{Name: t.namespace, Kind: &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: map[string]string{"kubernetes.io/metadata.name": t.namespace}}}},
			&logv1.Object{Namespace: t.namespace, Name: queueOf(i), Kind: &logv1.Object_LocalQueue{LocalQueue: queue}})
	}
	for _, o := range all {
		o.Uid, o.Version = c.uid(), c.nextVersion()
	}
	return all
}

// The kinds of cohort, after two that only lend.
const (
	byUsage = iota + 2
	preempting
	cohortKinds
)

func cohortOf(pool int) (name string, kind int) {
	if kind = pool / poolsPerCohort % 10; kind >= cohortKinds {
		return "", kind
	}
	return fmt.Sprintf("faculty-%03d", pool/poolsPerCohort), kind
}

// quotas are the facts that give every pool that many cores.
func (c *campus) quotas(cores int64) (all []*logv1.Object) {
	for i, pool := range c.pools {
		spec := poolOf(cores)
		cohort, kind := cohortOf(i)
		if spec.Cohort = cohort; kind == preempting && *preempt {
			spec.Preemption = &logv1.Preemption{
				WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY, ReclaimWithinCohort: logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY,
			}
		}
		all = append(all, &logv1.Object{Uid: pool.Uid, Name: pool.Name, Version: c.nextVersion(), Kind: &logv1.Object_ClusterQueue{ClusterQueue: spec}})
	}
	return all
}

func poolOf(cores int64) *logv1.ClusterQueue {
	return &logv1.ClusterQueue{UsageBased: true, NamespaceSelector: &logv1.Selector{}, ResourceGroups: []*logv1.ResourceGroup{{
		Resources: []string{"cpu", "memory"}, Flavors: []*logv1.FlavorQuota{{Flavor: "on-demand", Nominal: []int64{cores * 1000, cores << 32}}},
	}}}
}

// submission is a new job of any team, so that no fact finds the last one's queue in the processor's cache.
func (c *campus) submission() *logv1.Object {
	t := c.teams[c.random.IntN(len(c.teams))]
	return c.job(t.namespace, t.habits[c.random.IntN(len(t.habits))])
}

func (c *campus) job(namespace string, habit *logv1.Workload) *logv1.Object {
	name := fmt.Sprintf("hyperparameter-sweep-%07x", c.random.Uint32()>>4)
	return &logv1.Object{Uid: c.uid(), Namespace: namespace, Name: name, Version: c.nextVersion(), Kind: &logv1.Object_Workload{Workload: &logv1.Workload{
		Framework: habit.Framework, Demand: habit.Demand, Priority: habit.Priority,
		WorkloadName: fmt.Sprintf("job-%s-%05x", name, c.random.Uint32()>>12), CreatedUnix: time.Now().Unix(),
	}}}
}

// revised is the next fact about a job.
func (c *campus) revised(o *logv1.Object, change func(*logv1.Workload)) *logv1.Object {
	was := o.GetWorkload()
	fact := &logv1.Workload{
		Framework: was.Framework, Demand: was.Demand, Priority: was.Priority, WorkloadName: was.WorkloadName, CreatedUnix: was.CreatedUnix,
		StampEpoch: was.StampEpoch, Running: was.Running,
	}
	change(fact)
	return &logv1.Object{Uid: o.Uid, Namespace: o.Namespace, Name: o.Name, Version: c.nextVersion(), Kind: &logv1.Object_Workload{Workload: fact}}
}
