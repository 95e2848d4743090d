package ingest

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/throttle"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// TickPeriod is how often a Term's Tick is due.
	TickPeriod = time.Second
	// longestSilence is the most time between two heartbeats while all is well.
	longestSilence = 5 * time.Second
)

// Term is one spell as leader. One goroutine calls Sync, and then Drain and Tick as they
// fall due. An error from any of them ends it.
type Term struct {
	log     eventlog.Journal
	cluster *Cluster
	logger  *slog.Logger

	backlog   *backlog
	facts     *throttle.Throttle[objectKey]
	looks     *throttle.Throttle[objectKey] // at large groups of pods
	postponed *backlog                      // until the next tick
	recounts  *recounts
	// rescope says that a namespace has changed, which can bring its Jobs into scope.
	rescope atomic.Bool
	// reframed says that a framework has changed.
	reframed atomic.Bool
	// armadaChanged says that Armada's CRD has.
	armadaChanged atomic.Bool
	// awaited says that a heartbeat is due, as when another role has a new leader.
	awaited atomic.Bool

	listed  map[string]*corev1.Pod // the answer to compare's latest listing
	batch   eventlog.Batch
	spans   []trace.Span // of the batch
	vouched time.Time
}

// NewTerm returns a term that hears of changes until ctx ends.
func NewTerm(ctx context.Context, log eventlog.Journal, cluster *Cluster, logger *slog.Logger) (*Term, error) {
	t := &Term{
		log: log, cluster: cluster, logger: logger, backlog: newBacklog(), postponed: newBacklog(), recounts: newRecounts(),
		facts: throttle.New[objectKey](burstFacts, factInterval), looks: throttle.New[objectKey](burstFacts, factInterval),
	}
	context.AfterFunc(ctx, log.Observe(func(_ *state.State, effects state.Effects) {
		if slices.ContainsFunc(effects.Record.Events, func(e *logv1.Event) bool { return e.GetTermStarted() != nil }) {
			t.awaited.Store(true)
			t.backlog.signal()
		}
	}))
	return t, t.watch(ctx)
}

// Changed has a value when Drain is due.
func (t *Term) Changed() <-chan struct{} { return t.backlog.wake }

func (t *Term) watch(ctx context.Context) error {
	scoped := !t.cluster.jobRules.settings.ManagedJobsNamespaceSelector.Empty()
	for _, kind := range t.cluster.kinds {
		if err := t.cluster.sources[kind].onChange(ctx, func(uid string, deleted bool) {
			if kind == state.KindNamespace && scoped {
				t.rescope.Store(true)
			}
			t.backlog.add(change{objectKey{kind, uid}, deleted})
		}); err != nil {
			return err
		}
	}
	t.watchFrameworks(ctx)
	t.watchArmada(ctx)
	if err := t.watchLease(ctx); err != nil {
		return err
	}
	if err := t.watchTariffs(ctx); err != nil {
		return err
	}
	if err := t.watchPods(ctx); err != nil {
		return err
	}
	return t.cluster.Pods.OnChange(ctx, func(pod *corev1.Pod, ended bool) {
		if ended {
			t.backlog.add(change{objectKey: objectKey{state.KindJob, jobOf(pod)}})
		}
	})
}

// Drain logs the backlog. Whatever changes meanwhile shares the next record.
func (t *Term) Drain(ctx context.Context) error {
	if err := t.reviewKueue(ctx); err != nil {
		return err
	}
	began := time.Now()
	beats := t.awaited.Swap(false) && t.cluster.Check() == nil
	if t.rescope.Swap(false) {
		for _, uid := range t.cluster.sources[state.KindJob].uids() {
			t.backlog.add(change{objectKey: objectKey{state.KindJob, uid}})
		}
	}
	if t.reframed.Swap(false) {
		t.reframe()
	}
	if t.armadaChanged.Swap(false) {
		t.reviewArmada()
	}
	t.recount(time.Now())
	if err := t.compare(ctx, t.pace(t.backlog.take()), func(c change, events []*logv1.Event, err error) error {
		switch {
		case err != nil:
			t.logger.Warn("cannot confirm a deletion or a stop; trying again", "kind", c.kind, "uid", c.uid, "error", err)
			t.postponed.add(c)
		case len(events) == 0:
		// No tenant can change a CRD's state, and all of its objects wait for that fact.
		case !c.deleted && c.kind != state.KindFramework && c.kind != state.KindArmadaCRD && !t.facts.Allow(c.objectKey, time.Now()):
			t.postponed.add(c)
		default:
			return t.add(ctx, events...)
		}
		return nil
	}); err != nil {
		return err
	}
	if beats {
		return t.vouch(ctx, began, &logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
	}
	return t.flush(ctx)
}

// Tick retries what was put off, and keeps log time moving.
func (t *Term) Tick(ctx context.Context) error {
	now := time.Now()
	t.facts.ForgetIdle(now)
	t.looks.ForgetIdle(now)
	for _, c := range t.postponed.take() {
		t.backlog.add(c)
	}

	// A heartbeat times workloads out, so it must follow whatever is known of them.
	if t.heartbeatDue(now) {
		t.awaited.Store(true)
	}
	return t.Drain(ctx)
}

func (t *Term) heartbeatDue(now time.Time) (due bool) {
	t.log.Read(func(s *state.State) {
		// Readers answer as of log time, so it must move as often as they report usage.
		silence := min(longestSilence, s.Aging.SamplingInterval)
		deadline, timed := s.NextDeadline()
		due = now.Add(TickPeriod/2).Sub(t.vouched) >= silence || timed && !deadline.After(now)
	})
	return due
}

// vouch ends a comparison with a mark that is dated when it began, since what changed
// while it waited for NATS or the API server is still in the backlog. The facts get a
// record of their own, or a start that was seen late would lose some of its time.
func (t *Term) vouch(ctx context.Context, began time.Time, mark *logv1.Event) error {
	if err := t.flush(ctx); err != nil {
		return err
	}
	t.vouched = began
	return t.log.Append(ctx, eventlog.Ingest, eventlog.Batch{Time: began, Events: []*logv1.Event{mark}})
}

func (t *Term) add(ctx context.Context, events ...*logv1.Event) error {
	for _, event := range events {
		t.trace(ctx, event)
	}
	if t.batch.Add(events...); t.batch.Full() {
		return t.flush(ctx)
	}
	return nil
}

func (t *Term) flush(ctx context.Context) error {
	if len(t.batch.Events) == 0 {
		return nil
	}
	batch := t.batch
	t.batch = eventlog.Batch{}
	err := t.log.Append(ctx, eventlog.Ingest, batch)
	t.endSpans(err)
	return err
}
