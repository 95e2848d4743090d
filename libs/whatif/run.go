package whatif

import (
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Options is what a run does besides measuring waits.
type Options struct {
	// Estimates is how many jobs, evenly spread, have their start estimated as they are submitted.
	Estimates int
	// Submitted, if set, is told how many more jobs have been.
	Submitted func(jobs int)
}

// run is one Demand under one Policy.
type run struct {
	*Demand
	*forecast.Playback
	policy *Policy
	meter  *meter
	// These are what is yet to come of the Demand's.
	changes               []change
	arrivals, withdrawals []jobID
	reranks               []rerank
	// misfits wait and can never fit, and aside are those that have been taken out of line for it.
	misfits, aside []jobID
}

// Run plays the demand under a policy. A log ends where it ended, and a trace when its last job does.
func (d *Demand) Run(ctx context.Context, policy *Policy, options Options) (*Result, error) {
	if err := d.Check(policy); err != nil {
		return nil, err
	}
	r := &run{Demand: d, policy: policy, changes: d.changes, arrivals: d.arrivals, withdrawals: d.withdrawals, reranks: d.reranks}
	if err := r.start(); err != nil {
		return nil, err
	}
	sample := sampler{jobs: len(d.arrivals), size: min(options.Estimates, len(d.arrivals))}
	for at, more := r.next(); more; at, more = r.next() {
		arrived, err := r.moveTo(ctx, at)
		if err == nil {
			err = sample.ask(ctx, r.Playback, arrived)
		}
		if err != nil {
			return nil, err
		}
		if options.Submitted != nil {
			options.Submitted(len(arrived))
		}
	}
	if err := r.finish(ctx); err != nil {
		return nil, err
	}
	result := r.meter.result(policy.Name)
	result.Estimates = sample.accuracy(r.meter)
	return result, nil
}

func (r *run) start() (err error) {
	runtime := func(w *state.Workload, _ time.Duration) (time.Duration, bool) {
		id := idOf(w.Object)
		return r.jobs[id].runtime - r.meter.done(id), r.jobs[id].runtime != unknownRuntime
	}
	if r.Playback, err = forecast.NewPlayback(r.policy.snapshot(r.first), runtime, r.watch); err != nil {
		return err
	}
	r.meter = newMeter(r.Demand, r.State)
	r.review()
	// As a record, so that past usage has aged by the old half-life up to here.
	if settings := r.policy.settings(r.first.Policy); !proto.Equal(settings, r.first.Policy) {
		return r.Tell([]*logv1.Event{settingsChanged(settings)})
	}
	return nil
}

func (r *run) finish(ctx context.Context) (err error) {
	if r.recorded == nil {
		err = r.Drain(ctx)
	} else if err = r.Advance(ctx, r.end, nil); err == nil {
		err = r.Settle(ctx)
	}
	r.meter.close()
	return err
}

// next is when something next comes from outside.
func (r *run) next() (at time.Time, found bool) {
	first := int64(math.MaxInt64)
	if len(r.changes) > 0 {
		first = r.changes[0].at.UnixNano()
	}
	if len(r.arrivals) > 0 {
		first = min(first, r.jobs[r.arrivals[0]].submitted)
	}
	if len(r.withdrawals) > 0 {
		first = min(first, r.jobs[r.withdrawals[0]].withdrawn)
	}
	if len(r.reranks) > 0 {
		first = min(first, r.reranks[0].at)
	}
	return time.Unix(0, max(first, r.begin.UnixNano())).UTC(), first != math.MaxInt64
}

// moveTo brings all that comes at one time, before the scheduler sees any of it.
func (r *run) moveTo(ctx context.Context, at time.Time) (arrived []jobID, err error) {
	var facts []*logv1.Event
	for ; len(r.changes) > 0 && !r.changes[0].at.After(at); r.changes = r.changes[1:] {
		facts = append(facts, r.policy.event(r.changes[0].event))
	}
	redefined := len(facts) > 0
	for ; len(r.arrivals) > 0 && r.jobs[r.arrivals[0]].submitted <= at.UnixNano(); r.arrivals = r.arrivals[1:] {
		id := r.arrivals[0]
		if arrived = append(arrived, id); !r.jobs[id].early {
			facts = append(facts, observed(r.object(id)))
		}
	}
	for ; len(r.withdrawals) > 0 && r.jobs[r.withdrawals[0]].withdrawn <= at.UnixNano(); r.withdrawals = r.withdrawals[1:] {
		facts = append(facts, &logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: r.withdrawals[0].uid()}}})
	}
	if err := r.Advance(ctx, at, facts); err != nil {
		return nil, err
	}
	if err := r.rerank(at); err != nil {
		return nil, err
	}
	if redefined {
		if err := r.recall(); err != nil {
			return nil, err
		}
	}
	return arrived, r.setAside()
}

func (r *run) rerank(at time.Time) error {
	var ids []jobID
	priorities := map[jobID]int32{}
	for ; len(r.reranks) > 0 && r.reranks[0].at <= at.UnixNano(); r.reranks = r.reranks[1:] {
		ids, priorities[r.reranks[0].job] = append(ids, r.reranks[0].job), r.reranks[0].priority
	}
	return r.edit(ids, func(id jobID, fact *logv1.Workload) {
		fact.Priority = &logv1.Workload_PriorityValue{PriorityValue: priorities[id]}
	})
}

// edit changes those of the jobs that are there.
func (r *run) edit(ids []jobID, change func(jobID, *logv1.Workload)) error {
	var facts []*logv1.Event
	for _, id := range ids {
		if o := proto.CloneOf(r.State.Object(id.uid())); o != nil {
			o.Turn++
			change(id, o.GetWorkload())
			facts = append(facts, observed(o))
		}
	}
	if len(facts) == 0 {
		return nil
	}
	return r.Tell(facts)
}

func (r *run) object(id jobID) *logv1.Object {
	j := r.jobs[id]
	kind := r.kinds[j.kind]
	fact := &logv1.Workload{
		Demand: kind.fact.Demand, Charges: kind.fact.Charges, Reclaimable: kind.fact.Reclaimable, Priority: kind.fact.Priority, CreatedUnix: j.createdUnix,
	}
	if !r.policy.ignoresLimits {
		fact.MaxExecutionSeconds = kind.fact.MaxExecutionSeconds
	}
	return &logv1.Object{Uid: id.uid(), Namespace: r.tenants[kind.tenant].namespace, Name: id.uid(), Kind: &logv1.Object_Workload{Workload: fact}}
}

func (r *run) watch(effects state.Effects) {
	r.meter.advance(r.State.Time)
	for _, w := range effects.Workloads {
		r.follow(w)
	}
}

func (r *run) review() {
	r.meter.redefine(r.State)
	for w := range r.State.WorkloadsFrom("", "", "") {
		r.follow(w)
	}
}

func (r *run) follow(w *state.Workload) {
	id := idOf(w.Object)
	if hasEnded(r.State, w) {
		r.meter.leave(id)
		return
	}
	if r.meter.follow(r.State, id, w); w.Waiting() && r.meter.tooLarge[r.jobs[id].kind] {
		r.misfits = append(r.misfits, id)
	}
}
