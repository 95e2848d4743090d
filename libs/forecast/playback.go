package forecast

import (
	"context"
	"slices"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// playbackGlance stands for admission's five seconds, at which a month would take half a million passes.
const playbackGlance = 5 * time.Minute

// Playback is a Simulation of a time whose jobs are known: its caller brings them as they
// came, and its Runtime says how long they really ran.
type Playback struct {
	State *state.State
	sim   *Simulation
}

// NewPlayback begins at a snapshot, and calls watch after each record.
func NewPlayback(snapshot *logv1.Snapshot, runtime Runtime, watch func(state.Effects)) (*Playback, error) {
	sim, err := NewSimulation(snapshot, runtime)
	if err != nil {
		return nil, err
	}
	sim.cluster.lived, sim.glance, sim.watch = true, playbackGlance, watch
	return &Playback{sim.State, sim}, nil
}

// Advance plays all that happens before a time, and then Tells the facts at that time.
func (p *Playback) Advance(ctx context.Context, to time.Time, facts []*logv1.Event) error {
	if to.After(p.State.Time) {
		if err := p.playUntil(ctx, to); err != nil {
			return err
		}
	}
	p.sim.began = to
	return p.sim.moveTo(to, facts)
}

// Tell writes facts at the present time. The scheduler sees them at the next Settle, Advance or Drain.
func (p *Playback) Tell(facts []*logv1.Event) error { return p.sim.moveTo(p.State.Time, facts) }

// Settle plays all that takes no time.
func (p *Playback) Settle(ctx context.Context) error {
	for ctx.Err() == nil {
		decisions, more, err := p.sim.react()
		// Showing starts at once saves a pass. Stops, which are slow in any cluster, wait for the scheduler to rest.
		if err == nil && len(decisions) > 0 && !anyLeaves(p.State) {
			_, err = p.sim.answer()
		}
		if err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

func anyLeaves(s *state.State) bool {
	return slices.ContainsFunc(slices.Collect(s.Trees()), anyLeaving)
}

// Drain plays until nothing more can happen.
func (p *Playback) Drain(ctx context.Context) error { return p.playUntil(ctx, time.Time{}) }

// playUntil takes a zero time for no end.
func (p *Playback) playUntil(ctx context.Context, end time.Time) error {
	for bounded := !end.IsZero(); ; {
		if err := p.Settle(ctx); err != nil {
			return err
		}
		at, found := p.sim.next(bounded)
		if !found || bounded && !at.Before(end) {
			return nil
		}
		if err := p.sim.moveTo(at, nil); err != nil {
			return err
		}
	}
}
