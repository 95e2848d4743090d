// Package forecast says when workloads will start, and what would become of a new one, by
// running the real scheduler forward on a copy of the state.
//
// # Invariants
//
//   - An answer is a function of the state alone, so replicas agree. Even the bound on a
//     simulation counts work, and not time.
//   - Only Evident, Cut and CutFor read the live state. An Excerpt shares nothing with it that changes.
//   - No rule of scheduling is repeated here. Decisions come from scheduler.Decide, and
//     take effect through state.Apply. This package plays only the cluster.
//   - An estimate states what it rests on, and no message names another workload.
package forecast

import (
	"context"
	"time"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Forecast is the estimates for one tree's workloads. It never changes.
type Forecast struct {
	// Sequence and Time are those of the state that it was made from.
	Sequence uint64
	Time     time.Time

	estimates map[string]Estimate
	partial   bool
}

// Of returns the estimate for a workload of the tree.
func (f *Forecast) Of(uid string) Estimate {
	if estimate, found := f.estimates[uid]; found {
		return estimate
	}
	if f.partial {
		return unknown(tooFarBack)
	}
	return unknown("It has just left the line")
}

// Forecast estimates the start of every workload in the excerpt.
func (e *Excerpt) Forecast(ctx context.Context) (*Forecast, error) {
	s, err := state.Restore(e.snapshot)
	if err != nil {
		return nil, err
	}
	f := &Forecast{Sequence: s.Sequence, Time: s.Time, estimates: map[string]Estimate{}, partial: len(e.shortened) > 0}
	var open []string
	explainer := scheduler.NewExplainer(s)
	for _, saved := range e.snapshot.Workloads {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		uid := saved.Object.Uid
		if estimate, evident := Evident(s, explainer, s.Workload(uid)); evident {
			f.estimates[uid] = estimate
		} else {
			open = append(open, uid)
		}
	}
	return f, e.estimate(ctx, s, open, f.estimates)
}

// Estimate is Forecast for one workload that is not Evident. It stops at that one's start.
func (e *Excerpt) Estimate(ctx context.Context, uid string) (Estimate, error) {
	s, err := state.Restore(e.snapshot)
	if err != nil {
		return Estimate{}, err
	}
	if s.Workload(uid) == nil {
		return unknown(tooFarBack), nil
	}
	estimates := map[string]Estimate{}
	err = e.estimate(ctx, s, []string{uid}, estimates)
	return estimates[uid], err
}

// estimate adds those workloads' estimates, and leaves s as it is. A guess has mattered
// only to a workload that would start at another time without any.
func (e *Excerpt) estimate(ctx context.Context, s *state.State, uids []string, estimates map[string]Estimate) error {
	snapshot := s.Snapshot()
	likely, err := play(ctx, snapshot, uids, byPastRuntimes)
	if err != nil {
		return err
	}
	sure := likely
	if likely.Finishes > 0 && len(likely.starts) > 0 {
		if sure, err = play(ctx, snapshot, uids, byLimitsAlone); err != nil {
			return err
		}
	}
	explainer := scheduler.NewExplainer(likely.State)
	for _, uid := range uids {
		first, starts := likely.starts[uid]
		if !starts {
			estimates[uid] = whyNoStart(likely, explainer, uid)
			continue
		}
		basis := PastRuntimes
		if first.at.Equal(s.Time) {
			basis = Now
		} else if first.at.Equal(sure.starts[uid].at) {
			basis = TimeLimits
		}
		estimates[uid] = Estimate{basis, first.at, e.explainStart(s, s.Workload(uid), basis, first)}
	}
	return nil
}

// run is a simulation that has ended, and the first starts in it of those that it was run for.
type run struct {
	*Simulation
	starts map[string]start
}

type start struct {
	at                      time.Time
	preempted, awaitsChecks bool
}

func play(ctx context.Context, snapshot *logv1.Snapshot, uids []string, runtime Runtime) (*run, error) {
	sim, err := NewSimulation(snapshot, runtime)
	if err != nil {
		return nil, err
	}
	r, waiting := &run{sim, map[string]start{}}, map[string]bool{}
	for _, uid := range uids {
		waiting[uid] = true
	}
	for more := true; more && len(waiting) > 0 && sim.Work < maxWork; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var decisions []*logv1.Event
		if decisions, more, err = sim.Step(); err != nil {
			return nil, err
		}
		for _, event := range decisions {
			if d := event.GetAdmitted(); waiting[d.GetUid()] {
				delete(waiting, d.Uid)
				r.starts[d.Uid] = start{sim.State.Time, sim.State.Workload(d.Uid).Claimed > snapshot.Sequence, d.AwaitsChecks}
			}
		}
	}
	return r, nil
}
