// Package whatif plays the jobs of a trace or a log under other policies, and measures the result.
//
// # Invariants
//
//   - A Result is a function of a Demand and a Policy. Nothing here does I/O or reads a clock.
//   - No rule of scheduling is repeated here: package forecast plays the cluster around the real
//     scheduler and fold.
//   - A Demand never changes once it is built, so runs may share it. It keeps one row for each job
//     and the changes of definition, and no record.
//   - One meter measures what was recorded and what is simulated, so their figures compare.
//   - No job is dropped in silence: each has a fate, or is counted in the Summary.
package whatif

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Demand is what tenants asked of a cluster, and how that cluster was defined.
type Demand struct {
	// resource is the one that sizes, utilisation and fairness are measured in.
	resource string
	// first has the definitions, the usage and the early jobs.
	first   *logv1.Snapshot
	changes []change
	// begin and end bound the log, or the submissions of a trace.
	begin, end time.Time

	jobs    []job
	kinds   []kind
	tenants []tenant
	// arrivals and withdrawals are jobs by the time of each.
	arrivals, withdrawals []jobID
	reranks               []rerank

	// recorded is nil for a trace.
	recorded *meter
	summary  Summary
}

// change is a new definition, or new settings.
type change struct {
	at    time.Time
	event *logv1.Event
}

// rerank is a new priority for a job, which keeps its wait.
type rerank struct {
	at       int64 // in Unix nanoseconds
	job      jobID
	priority int32
}

// jobID is a place in Demand.jobs.
type jobID int32

const uidPrefix = "job-"

func (id jobID) uid() string { return uidPrefix + strconv.Itoa(int(id)) }

// idOf takes a workload of a simulation.
func idOf(o *logv1.Object) jobID {
	id, _ := strconv.Atoi(strings.TrimPrefix(o.Uid, uidPrefix))
	return jobID(id)
}

// job has no pointers, so that the collector need not look through a million of them.
type job struct {
	// submitted and withdrawn are in Unix nanoseconds. withdrawn is zero unless its owner gave up on it.
	submitted, withdrawn int64
	createdUnix          int64
	runtime              time.Duration
	kind                 int32
	// early says that it is in the first snapshot, and carried that it has its quota there.
	early, carried bool
	// resumes says that its runtime is over all its runs. Otherwise each begins anew.
	resumes bool
}

const unknownRuntime time.Duration = -1

// kind is what equal jobs share.
type kind struct {
	fact   *logv1.Workload
	tenant int
	size   int64 // of the resource
}

// tenant is a LocalQueue. A trace's have no namespace.
type tenant struct{ namespace, name string }

func (t tenant) String() string { return path.Join(t.namespace, t.name) }

// catalog gives equal kinds and tenants one place in a Demand that is being built.
type catalog struct {
	*Demand
	kindAt   map[kindKey]int32
	tenantAt map[tenant]int
}

type kindKey struct {
	tenant
	needs string
}

func newCatalog(resource string) catalog {
	return catalog{&Demand{resource: resource}, map[kindKey]int32{}, map[tenant]int{}}
}

// intern calls describe only for a key that is new.
func (c catalog) intern(key kindKey, describe func() (fact *logv1.Workload, size int64)) int32 {
	if i, known := c.kindAt[key]; known {
		return i
	}
	if _, known := c.tenantAt[key.tenant]; !known {
		c.tenantAt[key.tenant], c.tenants = len(c.tenants), append(c.tenants, key.tenant)
	}
	fact, size := describe()
	c.kindAt[key], c.kinds = int32(len(c.kinds)), append(c.kinds, kind{fact, c.tenantAt[key.tenant], size})
	return c.kindAt[key]
}

// seal ends the building.
func (d *Demand) seal() {
	for i, j := range d.jobs {
		if !j.carried {
			d.arrivals = append(d.arrivals, jobID(i))
		}
		if j.withdrawn != 0 {
			d.withdrawals = append(d.withdrawals, jobID(i))
		}
	}
	slices.SortFunc(d.arrivals, func(a, b jobID) int {
		return cmp.Or(cmp.Compare(d.jobs[a].submitted, d.jobs[b].submitted), cmp.Compare(a, b))
	})
	slices.SortFunc(d.withdrawals, func(a, b jobID) int {
		return cmp.Or(cmp.Compare(d.jobs[a].withdrawn, d.jobs[b].withdrawn), cmp.Compare(a, b))
	})
	d.summarize()
}

// definitions yields every version of every definition.
func (d *Demand) definitions(yield func(*logv1.Object) bool) {
	for _, o := range d.first.Objects {
		if !yield(o) {
			return
		}
	}
	for _, c := range d.changes {
		if o := c.event.GetObserved(); o != nil && !yield(o) {
			return
		}
	}
}

func observed(o *logv1.Object) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}}
}

func settingsChanged(settings *logv1.Policy) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: "admission", Policy: settings}}}
}
