package whatif

import (
	"cmp"
	"time"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// meter follows the jobs of one history, recorded or simulated.
type meter struct {
	demand *Demand
	now    time.Time
	// outcomes has one for each job, and stays one for each that waits or holds quota.
	outcomes []outcome
	stays    map[jobID]stay
	// tooLarge says of a kind whether it would not fit if nothing else ran, as things are defined now.
	tooLarge map[int32]bool

	shares   shares
	timeline timeline
	present  level
}

type outcome struct {
	// wait ends with its first start, or else with the job or the history.
	wait time.Duration
	// slowdown is zero unless it ran to its end.
	slowdown    float32
	preemptions uint16
	fate        fate
	outOfTime   bool
}

type fate uint8

const (
	stillWaiting fate = iota
	started
	withdrawn
	neverFits
)

// stay is what a job adds to the present.
type stay struct {
	held, wanted, waiting int64
	// since is when its present run began, or zero.
	since time.Time
	// ran and longest are of its earlier runs.
	ran, longest time.Duration
	epoch        uint64
}

func (s stay) holds() bool { return !s.since.IsZero() }

// slowdownBound keeps the shortest jobs from swamping the mean. Ten seconds is the custom.
const slowdownBound = 10 * time.Second

func newMeter(d *Demand, s *state.State) *meter {
	m := &meter{demand: d, now: s.Time, outcomes: make([]outcome, len(d.jobs)), stays: map[jobID]stay{}, timeline: timeline{step: time.Second}}
	m.redefine(s)
	return m
}

// redefine notes new definitions. The caller must then follow every workload.
func (m *meter) redefine(s *state.State) {
	m.tooLarge, m.present.quota = map[int32]bool{}, 0
	for tree := range s.Trees() {
		m.present.quota += float64(tree.Total[m.demand.resource])
	}
}

// advance counts the time up to now as things stand.
func (m *meter) advance(now time.Time) {
	if !now.After(m.now) {
		return
	}
	// A trace runs on after its last submission, in a cluster that empties for want of jobs.
	measured := max(0, min(now.Sub(m.now), m.demand.end.Sub(m.now)))
	m.timeline.add(measured, m.present)
	m.shares.add(now.Sub(m.now).Seconds(), measured.Seconds(), m.present.waiting > 0)
	m.now = now
}

// follow notes where a job that has not ended stands.
func (m *meter) follow(s *state.State, id jobID, w *state.Workload) {
	j, o := m.demand.jobs[id], &m.outcomes[id]
	kind := m.demand.kinds[j.kind]
	old, known := m.stays[id]
	next := stay{ran: old.ran, longest: old.longest, epoch: w.Epoch}
	if old.holds() && w.Reservation == nil {
		next.ran, next.longest = old.ran+m.now.Sub(old.since), max(old.longest, m.now.Sub(old.since))
	}
	switch r := w.Reservation; {
	case r != nil:
		if next.since = old.since; !known && j.carried {
			next.since = r.Started
		}
		next.since, next.held = cmp.Or(next.since, m.now), m.heldBy(r)
		if o.fate != started {
			o.fate, o.wait = started, m.waited(id)
		}
	case w.Waiting() && m.cannotFit(s, j.kind, w):
		if o.fate != started {
			if o.fate = neverFits; old.waiting > 0 {
				o.wait = m.waited(id) // for as long as it could have started
			}
		}
	case w.Waiting():
		if next.wanted, next.waiting = kind.size, 1; o.fate != started {
			o.fate = stillWaiting
		}
	}
	if known && w.Stop != nil && w.Epoch != old.epoch {
		o.outOfTime = o.outOfTime || w.Stop.Reason == state.StopOutOfTime
		if w.Stop.Reason == state.StopPreempted {
			o.preemptions++
		}
	}
	m.stays[id] = next
	m.move(kind.tenant, old, next)
	m.shares.define(kind.tenant, s.QueueNamedBy(w))
}

func (m *meter) heldBy(r *state.Reservation) (amount int64) {
	for i, podSet := range r.Admission.PodSets {
		for _, grant := range podSet.Grants {
			if grant.Resource == m.demand.resource {
				amount += grant.PerPod * int64(r.Pods[i])
			}
		}
	}
	return amount
}

func (m *meter) cannotFit(s *state.State, kind int32, w *state.Workload) bool {
	tooLarge, known := m.tooLarge[kind]
	if !known {
		tooLarge = scheduler.NewExplainer(s).Diagnose(w).Obstacle == scheduler.NeverFits
		m.tooLarge[kind] = tooLarge
	}
	return tooLarge
}

// leave notes that a job has ended, if it had not.
func (m *meter) leave(id jobID) {
	old, known := m.stays[id]
	if !known {
		return
	}
	switch j, o := m.demand.jobs[id], &m.outcomes[id]; {
	case o.fate == stillWaiting:
		o.fate, o.wait = withdrawn, m.waited(id)
	case old.holds() && j.runtime != unknownRuntime:
		useful := m.now.Sub(old.since) + m.done(id)
		o.slowdown = float32(max(1, m.waited(id).Seconds()/max(useful, slowdownBound).Seconds()))
	}
	delete(m.stays, id)
	m.move(m.demand.kinds[m.demand.jobs[id].kind].tenant, old, stay{})
}

// done is how much of a job's runtime its earlier runs have taken off.
func (m *meter) done(id jobID) time.Duration {
	if m.demand.jobs[id].resumes {
		return m.stays[id].ran
	}
	return 0
}

func (m *meter) move(tenant int, from, to stay) {
	m.present.used += float64(to.held - from.held)
	m.present.waiting += float64(to.waiting - from.waiting)
	m.shares.move(tenant, to.held-from.held, to.wanted-from.wanted)
}

func (m *meter) waited(id jobID) time.Duration {
	return m.now.Sub(time.Unix(0, m.demand.jobs[id].submitted))
}

// close ends the waits that are still going on. Leaving them out would reward a policy for starving a job.
func (m *meter) close() {
	for id := range m.stays {
		if o := &m.outcomes[id]; o.fate == stillWaiting {
			o.wait = m.waited(id)
		}
	}
}
