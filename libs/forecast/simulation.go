package forecast

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxWork ends a run within a few seconds.
const maxWork = 500_000

// Simulation moves a state of its own forward, record by record. Admission is faster than the
// cluster, which in turn takes no time: it answers once the scheduler has come to rest.
type Simulation struct {
	State *state.State
	// Work is a rough measure of what its passes have cost.
	Work int
	// Finishes counts the runs that its Runtime has ended.
	Finishes int

	cluster *cluster
	settled uint64 // see scheduler.Decide
	// began is the last time that anything came from outside, and glance the least time
	// between two passes that only time calls for.
	began  time.Time
	glance time.Duration
	watch  func(state.Effects)
}

// NewSimulation begins at a snapshot.
func NewSimulation(snapshot *logv1.Snapshot, runtime Runtime) (*Simulation, error) {
	s, err := state.Restore(snapshot)
	if err != nil {
		return nil, err
	}
	sim := &Simulation{State: s, cluster: newCluster(s, runtime), began: s.Time, glance: time.Minute, watch: func(state.Effects) {}}
	sim.cluster.touched = slices.Collect(s.WorkloadsFrom("", "", ""))
	return sim, nil
}

// Step writes one record: the scheduler's decisions, which it returns, or else the cluster's
// answer to them, or else whatever happens next. It reports whether there was any to write.
func (sim *Simulation) Step() (decisions []*logv1.Event, more bool, err error) {
	if decisions, more, err = sim.react(); more || err != nil {
		return decisions, more, err
	}
	at, more := sim.next(false)
	if !more {
		return nil, false, nil
	}
	return nil, true, sim.moveTo(at, nil)
}

// react is Step, but for letting time pass.
func (sim *Simulation) react() (decisions []*logv1.Event, more bool, err error) {
	if decisions = sim.decide(); len(decisions) > 0 {
		decisions, err = sim.write(sim.State.Time, decisions)
		return decisions, true, err
	}
	more, err = sim.answer()
	return nil, more, err
}

// answer writes what the cluster does about the decisions so far, and reports whether it did anything.
func (sim *Simulation) answer() (answered bool, err error) {
	facts := sim.cluster.answer()
	if len(facts) > 0 {
		_, err = sim.write(sim.State.Time, append(facts, heartbeat))
	}
	return len(facts) > 0, err
}

// moveTo writes the end of the runs that are due, and the facts, as one record.
func (sim *Simulation) moveTo(at time.Time, facts []*logv1.Event) error {
	ended := sim.cluster.finish(at)
	sim.Finishes += len(ended)
	_, err := sim.write(at, append(append(ended, facts...), heartbeat))
	return err
}

var heartbeat = &logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}}

// decide runs one pass, whose decisions must be written next.
func (sim *Simulation) decide() []*logv1.Event {
	s := sim.State
	sim.Work += passCost(s)
	decisions := slices.Collect(scheduler.Decide(s, s.Time, sim.settled))
	sim.settled = s.Sequence
	return decisions
}

// write returns the decisions that took effect.
func (sim *Simulation) write(at time.Time, events []*logv1.Event) ([]*logv1.Event, error) {
	s := sim.State
	record, err := proto.Marshal(&logv1.Record{Format: state.Format, TimeUnixNano: at.UnixNano(), Basis: s.Basis(), Events: events})
	if err != nil {
		return nil, err
	}
	effects, err := s.Apply(s.Sequence+1, record)
	if err != nil {
		return nil, err
	}
	sim.cluster.touched = append(sim.cluster.touched, effects.Workloads...)
	sim.watch(effects)
	return effects.Decisions, nil
}

// next is the first time at which something can change. expecting says that more will come from outside.
func (sim *Simulation) next(expecting bool) (at time.Time, found bool) {
	s := sim.State
	consider := func(t time.Time, exists bool) {
		if exists && (!found || t.Before(at)) {
			at, found = t, true
		}
	}
	consider(s.NextDeadline())
	consider(sim.cluster.nextFinish())
	drifts := false
	for cq := range s.ClusterQueues() {
		consider(nextOverdue(cq, s.Time))
		drifts = drifts || (cq.FairSharing || cq.Tree.UsageBased) && (cq.Spec.StrictFifo || cq.Reserves()) && cq.Pending() > 0
	}
	// Scores move with time alone, and can put another workload at a blocked head. Admission
	// looks at every heartbeat. We look less and less often, and only while there is more to come.
	consider(s.Time.Add(max(sim.glance, (s.Time.Sub(sim.began)/64).Truncate(time.Minute))), drifts && (found || expecting))
	if at.Before(s.Time) {
		at = s.Time // a deadline that no heartbeat has vouched for
	}
	return at, found && at.Sub(sim.began) <= horizon
}

// horizon keeps the longest time limits, one after another, within the range of log time.
const horizon = 100 * 365 * 24 * time.Hour

// nextOverdue is when the head of one of cq's shapes next passes its reserve-after.
func nextOverdue(cq *state.ClusterQueue, now time.Time) (at time.Time, found bool) {
	patience := time.Duration(cq.Spec.ReserveAfterNanos)
	if patience == 0 {
		return at, false
	}
	for lq := range cq.LocalQueues() {
		for shape := range lq.Shapes() {
			if due := shape.First().WaitingSince().Add(patience); due.After(now) && (!found || due.Before(at)) {
				at, found = due, true
			}
		}
	}
	return at, found
}

// passCost follows the scheduler's: a pass tries each shape, and a try that may preempt or
// reserve looks through the holders.
func passCost(s *state.State) (cost int) {
	shapes, holders, searches := 0, 0, false
	for cq := range s.ClusterQueues() {
		policy := cq.Spec.Preemption
		searches = searches || cq.Reserves() || policy.GetWithinClusterQueue()+policy.GetReclaimWithinCohort() > 0
		cost, holders = cost+1, holders+cq.Reserving()
		for lq := range cq.LocalQueues() {
			shapes += lq.Variety()
		}
	}
	if cost += 4 + 2*shapes; searches {
		cost += holders/2 + shapes*holders/64
	}
	return cost
}
