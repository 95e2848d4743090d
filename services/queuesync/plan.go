package queuesync

import (
	"maps"
	"strings"
	"time"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// plan is what the log says of one workload, copied out so that no request to the
// API server holds up the fold.
type plan struct {
	object *logv1.Object
	fact   *logv1.Workload
	gone   bool
	policy *logv1.Policy

	epoch, kueueEpoch uint64
	// admission is set while it holds quota, which it does until a stop is done.
	admission              *logv1.Admission
	reservedAt, admittedAt time.Time
	awaitsChecks           bool
	// updates is what its checks add to its pods.
	updates []*logv1.PodSetUpdate
	stop    *state.Stop
	// doomed says that a stop is called for and has yet to be decided.
	doomed bool
	// seenByIngest says that it is a job of a kind that ingest is watching.
	seenByIngest bool

	// The rest only shows in its Workload object, and is set by detail.
	class         state.Name
	classPriority int32
	requests      [][]*logv1.Request // per pod, for each pod set
	checks        []string
	ready         bool
	readyChanged  time.Time
	ran           time.Duration
	timeouts      int32
	evictions     map[string]int32
	preemptor     WorkloadKey
	why           *state.Cause
	// requeued says that whatever stopped it no longer keeps it from being admitted.
	requeued bool
	// requeueAt is set until a backoff ends.
	requeueAt time.Time
}

// planFor returns nil if the log has no such workload.
func (t *Term) planFor(uid string, detailed bool) (p *plan) {
	t.log.Read(func(s *state.State) {
		w := s.Workload(uid)
		if w == nil {
			return
		}
		p = &plan{object: w.Object, fact: w.Fact, gone: w.Gone, policy: s.Policy, epoch: w.Epoch, kueueEpoch: w.KueueEpoch, doomed: w.StopCause != nil}
		p.seenByIngest = s.Sees(w.Fact.Framework)
		if r := w.Reservation; r != nil {
			p.admission, p.reservedAt, p.admittedAt = r.Admission, r.Since, r.Admitted
			p.awaitsChecks, p.updates = r.AwaitsChecks(), r.Updates
		}
		if w.Stop != nil {
			p.stop = new(*w.Stop)
		}
		if detailed {
			p.detail(s, w)
			t.forgetReasons(w.Object.Namespace, w.Fact.Demand.GetQueue())
		}
	})
	return p
}

func (p *plan) detail(s *state.State, w *state.Workload) {
	p.class, p.classPriority = w.Class(), w.ClassPriority
	p.ran, p.timeouts, p.evictions = w.Ran, w.Timeouts, maps.Clone(w.Evictions)
	for i := range w.Fact.Demand.GetPodSets() {
		p.requests = append(p.requests, w.Requests(i))
	}
	if r := w.Reservation; r != nil {
		p.checks, p.ready, p.readyChanged = r.ClusterQueue.Checks(r.Admission), r.Ready, r.ReadyChanged
	}
	p.why = scheduler.Explain(s, w)
	p.requeued = w.Waiting() && (p.why == nil || p.why.Reason != state.ReasonInadmissible)
	if p.stop == nil {
		return
	}
	if p.stop.RequeueAt.After(s.VouchedAt) {
		p.requeueAt = p.stop.RequeueAt
	}
	if p.stop.Reason == state.StopPreempted {
		p.requeued = w.Waiting() || w.Stopping()
		if preemptor := s.Workload(p.stop.Preemptor); preemptor != nil {
			p.preemptor = keyOf(preemptor)
		}
	}
}

// reserved reports whether the latest epoch is a reservation that still stands.
func (p *plan) reserved() bool { return p.admission != nil && p.stop == nil && !p.doomed }

// starting reports whether that reservation also lets its pods run.
func (p *plan) starting() bool { return p.reserved() && !p.awaitsChecks }

func (p *plan) stopping() bool { return p.stop != nil && !p.stop.Done }

// underWay reports whether it holds quota or is being stopped.
func (p *plan) underWay() bool { return p.admission != nil || p.stopping() }

// isPast reports whether a stamp is a stop that is complete, with no start due after it. A later
// epoch awaits checks, or holds nothing: a refused start, or one that a lost log had reserved.
func (p *plan) isPast(stamp frameworks.Stamp) bool {
	if p.stop != nil {
		return p.stop.Done && stamp.Epoch == p.epoch
	}
	return (p.admission == nil || p.awaitsChecks) && stamp.Stopped != "" && stamp.Epoch < p.epoch
}

// deactivated reports whether the latest epoch is a stop that calls for active to be
// set to false, whether or not that has been done, or undone, since.
func (p *plan) deactivated() bool {
	return p.stop != nil && (p.stop.Deactivating || strings.HasPrefix(p.stop.Reason, state.DeactivatedDueTo))
}
