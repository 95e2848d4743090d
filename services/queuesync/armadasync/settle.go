package armadasync

import (
	"context"
	"errors"
	"time"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/queues"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxSteps is more than a hand-over between two resources takes.
const maxSteps = 16

var (
	errContended = errors.New("someone else keeps changing the queue")
	errBehind    = errors.New("the log and the cache disagree about the owner")
)

// settle takes steps until none is left, and keeps s as the log has it. Its resources stay as they
// were read, so that a spec which is edited meanwhile is written next, and is not taken for drift.
func (t *Term) settle(ctx context.Context, s *queues.Situation) error {
	err := t.takeSteps(ctx, s)
	failure, failed := errors.AsType[*armada.Error](err)
	switch {
	case err == nil:
		t.agenda.close(s.Name)
		return nil
	case errors.Is(err, errBehind):
		return nil // whichever is behind brings us back
	case !failed && !errors.Is(err, errContended):
		return err
	case failed && failure.Permanent:
		t.agenda.shelve(*s)
	default:
		t.shards.Schedule(s.Name, t.agenda.postpone(*s, time.Now()))
	}
	step := s.Failed(err)
	if step.Report != nil {
		t.logger.Warn("cannot sync an Armada queue; trying again", "queue", s.Name, "error", err)
	}
	return t.record(s, step.Report)
}

func (t *Term) takeSteps(ctx context.Context, s *queues.Situation) (err error) {
	var written int
	for range maxSteps {
		var live *armadapb.Queue
		if s.AsksArmada() {
			if live, err = t.Client.Get(ctx, s.Name); err != nil {
				return err
			}
		}
		step, owner := s.Plan(live, written), s.Standing.GetOwnership().GetUid()
		if step.Report != nil && step.Report.Standing.Ownership.GetUid() != owner {
			owner, written = step.Report.Standing.Ownership.GetUid(), 0
		}
		if step.Writes() {
			if err := t.hold(ctx, s.Resource(owner)); err != nil {
				return err
			}
		}
		switch {
		case step.Report != nil:
			err = t.record(s, step.Report)
		case step.Put != nil:
			err, written = t.Client.Put(ctx, step.Put), written+1
		case step.Delete:
			err, written = t.Client.Delete(ctx, s.Name), written+1
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errContended
}

// hold gives the finalizer to a resource that is about to be written for.
func (t *Term) hold(ctx context.Context, resource *logv1.Object) error {
	object := t.resources.Find(resource.Uid)
	if object == nil || object.GetGeneration() != resource.GetArmadaQueue().Generation {
		return errBehind
	}
	_, err := t.setFinalizer(ctx, object, true)
	return err
}

// record logs a report, which may be nil, and then tells everyone else of its changes.
func (t *Term) record(s *queues.Situation, report *logv1.ArmadaReported) error {
	if report == nil {
		return nil
	}
	if err := t.shards.Append(s.Name, &logv1.Event{Kind: &logv1.Event_ArmadaReported{ArmadaReported: report}}); err != nil {
		return err
	}
	s.Standing = report.Standing
	for _, change := range report.Changes {
		t.announce(*s, change)
	}
	return nil
}
