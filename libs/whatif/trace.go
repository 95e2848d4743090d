package whatif

import (
	"fmt"
	"math"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/swf"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The names of a trace's one ClusterQueue and flavor.
const (
	traceQueue  = "trace"
	traceFlavor = "default"
)

// traceEpoch is when every trace begins. Its own first second may be 0, which the fold takes for never.
var traceEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// TraceBuilder makes a Demand of a trace's jobs, which may come in any order.
type TraceBuilder struct{ catalog catalog }

// NewTraceBuilder returns one with no jobs.
func NewTraceBuilder() *TraceBuilder { return &TraceBuilder{newCatalog(quota.CPU)} }

// Add takes a job as one pod, in its user's LocalQueue.
func (b *TraceBuilder) Add(j swf.Job) {
	millicores, limit := max(1, int64(math.Round(j.CPUs*1000))), int32((j.Limit+time.Second-1)/time.Second)
	kind := b.catalog.intern(kindKey{tenant{name: j.User}, fmt.Sprint(millicores, limit)}, func() (*logv1.Workload, int64) {
		pods := &logv1.PodSet{Name: "main", Count: 1, Requests: []*logv1.Request{{Resource: quota.CPU, Amount: millicores}}}
		return &logv1.Workload{Demand: &logv1.Demand{Queue: j.User, PodSets: []*logv1.PodSet{pods}}, MaxExecutionSeconds: limit}, millicores
	})
	b.catalog.jobs = append(b.catalog.jobs, job{submitted: int64(j.Submit), runtime: j.Runtime, kind: kind})
}

// Demand gives the jobs, of which there must be one, a ClusterQueue with that many CPUs and fair sharing.
func (b *TraceBuilder) Demand(trace *swf.Trace, cpus int64) *Demand {
	d := b.catalog.Demand
	first, last := int64(math.MaxInt64), int64(0)
	for _, j := range d.jobs {
		first, last = min(first, j.submitted), max(last, j.submitted)
	}
	// Whole seconds, since creation times have no more.
	shift := traceEpoch.UnixNano() - int64(time.Duration(first).Truncate(time.Second))
	for i := range d.jobs {
		j := &d.jobs[i]
		j.submitted += shift
		j.createdUnix = j.submitted / int64(time.Second)
	}
	d.begin, d.end = time.Unix(0, first+shift).UTC(), time.Unix(0, last+shift).UTC()
	d.first = traceCluster(d.tenants, cpus, d.begin)

	d.summary.Begin = dateOf(trace, time.Duration(first))
	for _, s := range trace.Skipped {
		d.summary.Skipped = append(d.summary.Skipped, Skipped(s))
	}
	d.seal()
	return d
}

// dateOf is zero if the trace does not tell. No trace's first job is an offset of ten years.
func dateOf(trace *swf.Trace, submit time.Duration) time.Time {
	switch {
	case submit > 10*365*24*time.Hour:
		return time.Unix(0, int64(submit)).UTC()
	case !trace.Start.IsZero():
		return trace.Start.Add(submit)
	}
	return time.Time{}
}

func traceCluster(users []tenant, cpus int64, now time.Time) *logv1.Snapshot {
	snapshot := state.After(1).Snapshot()
	snapshot.Synced, snapshot.TimeUnixNano = 1, now.UnixNano()
	snapshot.Policy = &logv1.Policy{FairSharing: defaultFairSharing()}
	snapshot.Objects = []*logv1.Object{
		{Uid: "flavor", Name: traceFlavor, Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}},
		{Uid: "queue", Name: traceQueue, Kind: &logv1.Object_ClusterQueue{ClusterQueue: &logv1.ClusterQueue{
			NamespaceSelector: &logv1.Selector{},
			UsageBased:        true,
			ResourceGroups: []*logv1.ResourceGroup{{
				Resources: []string{quota.CPU}, Flavors: []*logv1.FlavorQuota{{Flavor: traceFlavor, Nominal: []int64{cpus * 1000}}},
			}},
		}}},
	}
	for _, user := range users {
		snapshot.Objects = append(snapshot.Objects, &logv1.Object{
			Uid: "user-" + user.name, Name: user.name, Kind: &logv1.Object_LocalQueue{LocalQueue: &logv1.LocalQueue{ClusterQueue: traceQueue, Weight: 1}},
		})
	}
	return snapshot
}
