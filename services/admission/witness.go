package admission

import (
	"maps"
	"sync"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// witness counts what happens to workloads during one term. It goes by the fold, so a void
// decision counts for nothing. The fold keeps only what decisions need, and the witness remembers
// the little more that Kueue's metrics do.
type witness struct {
	metrics *metrics

	mu sync.Mutex
	// notes has no entry for a workload that is in line for the first time. It is nil until it has been filled.
	notes    map[string]note
	finished map[queueName]int
	// decisions are those that have yet to be announced.
	decisions []decision
}

type queueName struct{ namespace, name string }

// note is what a witness remembers of a workload.
type note struct {
	// requeued is when it last went back in line, if it did.
	requeued time.Time
	// unready says that it holds quota, and that its pods have yet to be ready.
	unready bool
	// finishedIn is set once it has finished.
	finishedIn queueName
}

// watch returns the witness of a term, and a function to call when that is over.
func (m *metrics) watch(log eventlog.Journal) (w *witness, end func()) {
	w = &witness{metrics: m, finished: map[queueName]int{}}
	stop := log.Observe(w.observe)
	log.Read(func(s *state.State) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.notes = map[string]note{}
		for workload := range s.Workloads() {
			w.renew(s, workload)
		}
	})
	m.witness.Store(w)
	return w, func() { m.witness.Store(nil); stop() }
}

func (w *witness) finishedByQueue() map[queueName]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.finished)
}

func (w *witness) observe(s *state.State, effects state.Effects) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notes == nil {
		return
	}
	for _, event := range effects.Decisions {
		w.decided(s, effects.Record, event)
	}
	for _, workload := range effects.Workloads {
		// Before the first sync the log is being told of the past.
		if was, is := w.renew(s, workload); s.Synced > 0 {
			w.progressed(s, workload, was, is)
		}
	}
}

// renew brings a workload's note up to date.
func (w *witness) renew(s *state.State, workload *state.Workload) (was, is note) {
	uid := workload.Object.Uid
	was = w.notes[uid]
	switch live := s.Workload(uid); {
	case live == nil:
	case live.Fact.Finished != nil:
		is.finishedIn = queueName{live.Object.Namespace, live.Fact.Demand.GetQueue()}
	case live.Stop == nil:
		is = note{requeued: was.requeued, unready: live.Reservation != nil && live.Reservation.ReadyChanged.IsZero()}
	case live.Stop.RequeueAt.IsZero():
		is.requeued = live.Stop.Time
	default:
		is.requeued = live.Stop.RequeueAt
	}
	if is == was {
		return was, is
	}
	if w.notes[uid] = is; is == (note{}) {
		delete(w.notes, uid)
	}
	w.tally(was.finishedIn, -1)
	w.tally(is.finishedIn, +1)
	return was, is
}

func (w *witness) tally(queue queueName, change int) {
	if queue == (queueName{}) {
		return
	}
	if w.finished[queue] += change; w.finished[queue] == 0 {
		delete(w.finished, queue)
	}
}

// progressed counts what a fact has shown.
func (w *witness) progressed(s *state.State, workload *state.Workload, was, is note) {
	if r := workload.Reservation; was.unready && !is.unready && r != nil && r.Ready {
		w.metrics.count(workload, r.ClusterQueue, r.LocalQueue, func(q *queueCounters, labels ...string) {
			q.readinessWait.WithLabelValues(labels...).Observe(w.waited(s, workload).Seconds())
		})
	}
	if was.finishedIn == (queueName{}) && is.finishedIn != (queueName{}) {
		if lq := s.LocalQueue(is.finishedIn.namespace, is.finishedIn.name); lq != nil && lq.ClusterQueue != nil {
			w.metrics.count(workload, lq.ClusterQueue, lq, func(q *queueCounters, labels ...string) { q.finished.WithLabelValues(labels...).Inc() })
		}
	}
}

// waited is the time since a workload was created, or went back in line.
func (w *witness) waited(s *state.State, workload *state.Workload) time.Duration {
	since := w.notes[workload.Object.Uid].requeued
	if since.IsZero() {
		since = time.Unix(workload.Fact.CreatedUnix, 0)
	}
	return max(0, s.Time.Sub(since))
}

// decided counts a decision that took effect, and keeps it to be announced.
func (w *witness) decided(s *state.State, record *logv1.Record, event *logv1.Event) {
	keep := func(verb verb, workload *state.Workload) *decision {
		w.decisions = append(w.decisions, newDecision(verb, s, record, workload))
		return &w.decisions[len(w.decisions)-1]
	}
	switch e := event.Kind.(type) {
	case *logv1.Event_Admitted:
		workload, verb := s.Workload(e.Admitted.Uid), admit
		if e.Admitted.AwaitsChecks {
			verb = reserve
		}
		keep(verb, workload).waited = w.waited(s, workload)
		w.countAdmission(s, workload, true, !e.Admitted.AwaitsChecks)
	case *logv1.Event_Cleared:
		workload := s.Workload(e.Cleared.Uid)
		keep(admit, workload).waited = w.waited(s, workload)
		w.countAdmission(s, workload, false, true)
	case *logv1.Event_Evicted:
		workload := s.Workload(e.Evicted.Uid)
		keep(evict, workload).reason = e.Evicted.Reason
		w.countEviction(workload, e.Evicted.Reason)
	case *logv1.Event_Preempted:
		preemptor := s.Workload(e.Preempted.Uid)
		keep(preempt, preemptor).clusterQueue = e.Preempted.Claim.ClusterQueue
		for _, victim := range e.Preempted.Victims {
			workload := s.Workload(victim.Uid)
			d := keep(evict, workload)
			d.reason, d.preemptor = state.StopPreempted, preemptor.Object
			w.countEviction(workload, state.StopPreempted)
			w.metrics.counters.countPreemption(e.Preempted.Claim.ClusterQueue, victim.Reason)
		}
	}
}

func (w *witness) countAdmission(s *state.State, workload *state.Workload, reserved, admitted bool) {
	r, waited := workload.Reservation, w.waited(s, workload).Seconds()
	if r == nil {
		return
	}
	w.metrics.count(workload, r.ClusterQueue, r.LocalQueue, func(q *queueCounters, labels ...string) {
		if reserved {
			q.reserved.WithLabelValues(labels...).Inc()
			q.reservedWait.WithLabelValues(labels...).Observe(waited)
		} else {
			q.checksWait.WithLabelValues(labels...).Observe(s.Time.Sub(r.Since).Seconds())
		}
		if admitted {
			q.admitted.WithLabelValues(labels...).Inc()
			q.admittedWait.WithLabelValues(labels...).Observe(waited)
		}
	})
}

func (w *witness) countEviction(workload *state.Workload, stopReason string) {
	r := workload.Reservation
	if r == nil {
		return // it ran without quota
	}
	reason, cause := state.SplitStopReason(stopReason)
	if workload.Evictions[stopReason] == 1 {
		w.metrics.counters.evictedOnce.WithLabelValues(r.ClusterQueue.Name, workload.Class().Name, reason, cause).Inc()
	}
	w.metrics.count(workload, r.ClusterQueue, r.LocalQueue, func(q *queueCounters, labels ...string) {
		q.evicted.WithLabelValues(append(labels, reason, cause)...).Inc()
	})
}

// takeDecisions returns those that were folded since the last call.
func (w *witness) takeDecisions() (decisions []decision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	decisions, w.decisions = w.decisions, nil
	return decisions
}
