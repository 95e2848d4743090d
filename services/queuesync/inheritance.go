package queuesync

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

var errDeferring = errors.New("the cluster is Kueue's to schedule")

// awaitTurn returns once the cluster is Usher's to write to, with a context that ends when it no longer is.
func awaitTurn(ctx context.Context, journal *eventlog.Term) (context.Context, context.CancelCauseFunc, error) {
	if err := journal.Await(ctx, func(s *state.State) bool { return !s.Defers() }); err != nil {
		return nil, nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		if journal.Await(ctx, (*state.State).Defers) == nil {
			end(errDeferring)
		}
	}()
	return ctx, end, nil
}

// nextStep is jobStep, after a job that is as Kueue left it has been given a stamp that says how.
// That write never touches its spec.
func (t *Term) nextStep(job frameworks.Job, p *plan) *step {
	w := t.Workloads.Get(job.GetNamespace(), p.fact.WorkloadName)
	if w == nil || t.keyOfObject(w).UID != string(job.GetUID()) {
		w = &kueue.Workload{}
	}
	if !frameworks.IsInherited(job, w, p.kueueEpoch) || job.GetDeletionTimestamp() != nil || p.fact.Finished != nil || frameworks.StampOf(job).Epoch > p.epoch {
		return jobStep(job, p)
	}
	stamp := frameworks.InheritedStamp(job, w, p.admission)
	switch {
	case p.starting() && !job.Suspended():
		stamp.Epoch = p.epoch
		if !proto.Equal(frameworks.Restamped(job, stamp).Describe().Demand, p.fact.Demand) {
			return jobStep(job, p)
		}
	case stamp.String() == frameworks.StampOf(job).String():
		return jobStep(job, p)
	}
	return &step{patch: starting(job, stamp)}
}
