package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	backlog = 100_000
	tenants = 100
)

// newBacklog returns one fair ClusterQueue of that many cores, whose tenants have
// submitted the backlog: jobs of one core, in the given number of shapes each.
func newBacklog(b *testing.B, cores int64, shapes int) *cluster {
	c := newCluster(b)
	c.startTerm(&logv1.Policy{FairSharing: &logv1.FairSharing{HalfLifeNanos: int64(time.Hour), SamplingIntervalNanos: int64(time.Minute)}})
	c.put(state.KindFlavor, "any", func(o *logv1.Object) { o.Kind = &logv1.Object_Flavor{Flavor: &logv1.Flavor{}} })
	c.put(state.KindClusterQueue, "main", func(o *logv1.Object) {
		o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: &logv1.ClusterQueue{
			UsageBased: true, NamespaceSelector: &logv1.Selector{},
			ResourceGroups: []*logv1.ResourceGroup{{
				Resources: []string{quota.CPU, "memory"}, Flavors: []*logv1.FlavorQuota{{Flavor: "any", Nominal: []int64{cores * 1000, 1 << 50}}},
			}},
		}}
	})
	for i := range tenants {
		c.put(state.KindLocalQueue, fmt.Sprint("team", i), func(o *logv1.Object) {
			o.Kind = &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: "main", Weight: 1}}
		})
	}
	for i := range backlog {
		requests := []*logv1.Request{{Resource: quota.CPU, Amount: 1000}, {Resource: "memory", Amount: int64(1+i/tenants%shapes) << 20}}
		c.put(state.KindJob, fmt.Sprint("job", i), func(o *logv1.Object) {
			o.Namespace, o.Kind = defaultNamespace, &logv1.Object_Workload{Workload: &logv1.Workload{
				Framework: "batch/job",
				Demand:    &logv1.Demand{Queue: fmt.Sprint("team", i%tenants), PodSets: []*logv1.PodSet{{Name: "main", Count: 1, Requests: requests}}},
			}}
		})
	}
	c.sync()
	return c
}

// BenchmarkPassAfterOneFinishes times the pass that refills one slot in one very long line. With
// 1,000 shapes no two of a tenant's jobs are alike, which is the worst case. tests/bench has the usual ones.
func BenchmarkPassAfterOneFinishes(b *testing.B) {
	for _, shapes := range []int{1, 10, 1000} {
		b.Run(fmt.Sprint("shapes=", shapes), func(b *testing.B) {
			c := newBacklog(b, 1000, shapes)
			first := slices.Collect(scheduler.Decide(c.state, c.now, 0))
			c.append(c.state.Basis(), first...)
			settled := c.state.Sequence
			c.wait(time.Minute)
			c.changeJob(nameOf(first[0].GetAdmitted().Uid), func(job *logv1.Workload) { job.Finished = &logv1.Outcome{} })
			for b.Loop() {
				if events := slices.Collect(scheduler.Decide(c.state, c.now, settled)); len(events) != 1 {
					b.Fatalf("%d decisions, want 1", len(events))
				}
			}
		})
	}
}

// BenchmarkFullCohort times a pass over one tree of 100 ClusterQueues in which 10,000
// jobs run and 10,000 wait, of ten shapes in each queue. None of them finds victims.
func BenchmarkFullCohort(b *testing.B) {
	for _, policy := range []string{"", "shares=(final, initial)"} {
		b.Run("term "+policy, func(b *testing.B) {
			s := newStream(b, "term "+policy+"\nflavor f\nsync")
			for i := range 100 {
				s.do("clusterqueue q%d f=(cpu=100) cohort=all within=lower reclaim=any", i)
				s.do("localqueue q%d clusterqueue=q%d", i, i)
				s.do("submit q%d-run1..100 queue=q%d cpu=1 priority=1", i, i)
			}
			s.do("settle")
			for i := range 1000 {
				s.do("submit wait%d-1..10 queue=q%d cpu=%d priority=1", i, i%100, 1+i/100)
			}
			for b.Loop() {
				for event := range scheduler.Decide(s.state, s.now, 0) {
					if event.GetParked() == nil {
						b.Fatalf("decided %v", event)
					}
				}
			}
		})
	}
}
