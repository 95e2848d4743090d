package ingest

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	tickPeriod = time.Second
	// longestSilence is the most time between two records while all is well.
	longestSilence = 5 * time.Second
)

// term is one spell as leader.
type term struct {
	log     *eventlog.Log
	writer  *eventlog.Writer
	cluster *cluster
	logger  *slog.Logger

	backlog   *backlog
	throttle  throttle
	postponed map[change]struct{} // until the next tick
	// rescope says that a namespace has changed, which can bring its Jobs into scope.
	rescope atomic.Bool

	batch    eventlog.Batch
	appended time.Time
}

func lead(ctx context.Context, log *eventlog.Log, cluster *cluster, logger *slog.Logger) error {
	writer, err := log.Claim(ctx, eventlog.Ingest, nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx) // takes the handlers with it
	defer cancel()
	t := &term{
		log: log, writer: writer, cluster: cluster, logger: logger,
		backlog: newBacklog(), throttle: throttle{}, postponed: map[change]struct{}{},
	}
	if err := t.watch(ctx); err != nil {
		return err
	}
	if err := t.sync(ctx); err != nil {
		return fmt.Errorf("compare the cluster with the log: %w", err)
	}
	for ticks := time.Tick(tickPeriod); err == nil; {
		select {
		case <-t.backlog.wake:
			err = t.drain(ctx)
		case now := <-ticks:
			err = t.tick(ctx, now)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (t *term) watch(ctx context.Context) error {
	scoped := !t.cluster.jobRules.settings.ManagedJobsNamespaceSelector.Empty()
	for kind, source := range t.cluster.sources {
		if err := source.onChange(ctx, func(uid string, deleted bool) {
			if kind == state.KindNamespace && scoped {
				t.rescope.Store(true)
			}
			t.backlog.add(change{objectKey{kind, uid}, deleted})
		}); err != nil {
			return err
		}
	}
	return t.cluster.pods.OnChange(ctx, func(pod *corev1.Pod, ended bool) {
		if ended {
			t.backlog.add(change{objectKey: objectKey{state.KindJob, jobOf(pod)}})
		}
	})
}

// sync appends all that the log lacks, then what it has too much, then the mark.
// In that order no record on the way shows more free quota than there is.
func (t *term) sync(ctx context.Context) error {
	var keys []objectKey
	cached := map[string]bool{}
	for _, kind := range t.cluster.kinds {
		for _, uid := range t.cluster.sources[kind].uids() {
			keys, cached[uid] = append(keys, objectKey{kind, uid}), true
		}
	}
	var first bool
	t.log.Read(func(s *state.State) {
		first = s.Synced == 0
		for o := range s.Objects() {
			if !cached[o.Uid] {
				keys = append(keys, objectKey{state.KindOf(o), o.Uid})
			}
		}
	})
	for _, key := range keys {
		events, err := t.difference(ctx, change{objectKey: key})
		if err == nil {
			err = t.add(ctx, events...)
		}
		if err != nil {
			return err
		}
	}
	if first {
		if err := t.addLeftovers(ctx); err != nil {
			return err
		}
	}
	t.batch.Add(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
	return t.flush(ctx)
}

func (t *term) addLeftovers(ctx context.Context) error {
	for _, w := range t.cluster.workloads.List() {
		events, err := t.cluster.leftover(ctx, w)
		if err == nil {
			err = t.add(ctx, events...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// drain logs the backlog. Whatever changes meanwhile shares the next record.
func (t *term) drain(ctx context.Context) error {
	if t.rescope.Swap(false) {
		for _, uid := range t.cluster.sources[state.KindJob].uids() {
			t.backlog.add(change{objectKey: objectKey{state.KindJob, uid}})
		}
	}
	for _, c := range t.backlog.take() {
		events, err := t.difference(ctx, c)
		switch {
		case err != nil:
			t.logger.Warn("cannot confirm a deletion; trying again", "kind", c.kind, "uid", c.uid, "error", err)
			t.postponed[c] = struct{}{}
		case len(events) == 0:
		case !c.deleted && !t.throttle.allow(c.objectKey, time.Now()):
			t.postponed[c] = struct{}{}
		default:
			if err := t.add(ctx, events...); err != nil {
				return err
			}
		}
	}
	return t.flush(ctx)
}

func (t *term) tick(ctx context.Context, now time.Time) error {
	t.throttle.forgetIdle(now)
	for c := range t.postponed {
		t.backlog.add(c)
	}
	clear(t.postponed)

	// Readers answer as of log time, so it must move as often as they report usage.
	silence := longestSilence
	t.log.Read(func(s *state.State) { silence = min(silence, s.Aging.SamplingInterval) })
	if now.Add(tickPeriod/2).Sub(t.appended) < silence || !t.cluster.healthy() {
		return nil
	}
	t.batch.Add(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
	return t.flush(ctx)
}

func (t *term) add(ctx context.Context, events ...*logv1.Event) error {
	if t.batch.Add(events...); t.batch.Full() {
		return t.flush(ctx)
	}
	return nil
}

func (t *term) flush(ctx context.Context) error {
	if len(t.batch.Events) == 0 {
		return nil
	}
	batch := t.batch
	t.batch, t.appended = eventlog.Batch{}, time.Now()
	return t.writer.Append(ctx, batch)
}
