package forecast

import (
	"context"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Trial is what admission would do with a new workload, before the cluster has done anything.
type Trial struct {
	// State is a copy in which Workload still waits. Whatever would be decided first has been.
	State    *state.State
	Workload *state.Workload
	// Admission is what it would be given at once or, if it has Victims, when they have stopped.
	// It is nil if it would wait.
	Admission *logv1.Admission
	Victims   []*state.Workload
	// Estimate is set if it would wait.
	Estimate Estimate
	// Unplaced says that it stands behind the part of its line that was copied, so that
	// State does not have all who are ahead of it.
	Unplaced bool
}

// Try submits a workload, whose UID must be new, to the LocalQueue that the excerpt was cut for.
// It counts as created at the excerpt's time.
func (e *Excerpt) Try(ctx context.Context, o *logv1.Object) (*Trial, error) {
	sim, err := NewSimulation(e.snapshot, byLimitsAlone)
	if err != nil {
		return nil, err
	}
	s, o := sim.State, proto.CloneOf(o)
	o.GetWorkload().CreatedUnix = s.Time.Unix()
	if _, err := sim.write(s.Time, []*logv1.Event{{Kind: &logv1.Event_Observed{Observed: o}}}); err != nil {
		return nil, err
	}
	t := &Trial{State: s, Workload: s.Workload(o.Uid)}
	t.Unplaced = e.behindTheCut(s, t.Workload)
	for decisions := sim.decide(); len(decisions) > 0 && sim.Work < maxWork; decisions = sim.decide() {
		if t.isDecidedBy(decisions) {
			return t, nil
		}
		if _, err := sim.write(s.Time, decisions); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}

	switch estimate, evident := Evident(s, scheduler.NewExplainer(s), t.Workload); {
	case evident:
		t.Estimate = estimate
	case t.Unplaced:
		t.Estimate = unknown(tooFarBack)
	default:
		estimates := map[string]Estimate{}
		err = e.estimate(ctx, s, []string{o.Uid}, estimates)
		t.Estimate = estimates[o.Uid]
	}
	return t, err
}

func (t *Trial) isDecidedBy(decisions []*logv1.Event) bool {
	for _, event := range decisions {
		switch t.Workload.Object.Uid {
		case event.GetAdmitted().GetUid():
			t.Admission = event.GetAdmitted().Admission
		case event.GetPreempted().GetUid():
			t.Admission = event.GetPreempted().Claim
			for _, victim := range event.GetPreempted().Victims {
				t.Victims = append(t.Victims, t.State.Workload(victim.Uid))
			}
		}
	}
	return t.Admission != nil
}

func (e *Excerpt) behindTheCut(s *state.State, w *state.Workload) bool {
	if !w.Waiting() || w.Queue().ClusterQueue == nil {
		return false
	}
	cq := w.Queue().ClusterQueue
	if last, shortened := e.shortened[cq.Name]; shortened {
		for other := range scheduler.Line(s, cq, s.Time) {
			if other == w || other.Object.Uid == last {
				return other != w
			}
		}
	}
	return false
}
