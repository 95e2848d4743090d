// Package admission is the service that decides. Every replica folds the log; the
// one that holds the lock runs the scheduler after each record and appends what it
// decides. It never talks to Kubernetes.
package admission

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Config is all that the service needs.
type Config struct {
	Service     *host.Service
	Log         eventlog.Config
	PostgresURL string
	// FairSharing is nil if it is off.
	FairSharing          *config.FairSharing
	TopologyOnQuotaAlone bool
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	election, err := leader.New(c.PostgresURL, string(eventlog.Admission), c.Service)
	if err != nil {
		return err
	}
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	metrics, err := newMetrics(c.Service.Meter, log)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return log.Follow(ctx) })
	c.Service.Waiting("for the log")
	if log.AwaitCaughtUp(ctx) == nil {
		c.Service.Ready()
		election.Run(ctx, func(ctx context.Context) error { return lead(ctx, log, c.policy(), metrics) })
	}
	return group.Wait()
}

func (c Config) policy() *logv1.Policy {
	policy := &logv1.Policy{SchedulerVersion: scheduler.Version, TopologyOnQuotaAlone: c.TopologyOnQuotaAlone}
	if f := c.FairSharing; f != nil {
		policy.FairSharing = &logv1.FairSharing{
			HalfLifeNanos: int64(f.HalfLife), SamplingIntervalNanos: int64(f.SamplingInterval), ResourceWeights: f.ResourceWeights,
		}
	}
	return policy
}

// lead is one term. It learns what its decisions did only by folding them, as
// every other reader does, so it has no state of its own to lose.
func lead(ctx context.Context, log *eventlog.Log, policy *logv1.Policy, metrics *metrics) error {
	writer, err := log.Claim(ctx, eventlog.Admission, policy)
	if err != nil {
		return err
	}
	var cause string // guarded by the log's lock
	defer log.Observe(func(s *state.State, effects state.Effects) {
		cause = effects.Record.TraceParent
		metrics.count(ctx, s, effects)
	})()

	for settled := uint64(0); ; {
		var batch eventlog.Batch
		log.Read(func(s *state.State) {
			batch = decide(s, settled)
			batch.Cause = cause
		})
		if !batch.Full() {
			settled = batch.Basis.Sequence
		}
		if len(batch.Events) > 0 {
			err = writer.Append(ctx, batch)
		} else {
			err = log.Await(ctx, func(s *state.State) bool { return s.Sequence > settled })
		}
		if err != nil {
			return err
		}
	}
}

// decide returns as much of one pass as a record can hold.
func decide(s *state.State, settled uint64) eventlog.Batch {
	// Round(0) leaves the wall clock's reading, which is what the record will carry.
	batch := eventlog.Batch{Time: time.Now().Round(0), Basis: s.Basis()}
	if batch.Time.Before(s.Time) {
		batch.Time = s.Time
	}
	for event := range scheduler.Decide(s, batch.Time, settled) {
		if batch.Add(event); batch.Full() {
			break
		}
	}
	return batch
}
