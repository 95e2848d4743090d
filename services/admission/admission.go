// Package admission is the service that decides. Every replica folds the log; the
// one that holds the lock runs the scheduler after each record and appends what it
// decides. It also writes the snapshots and trims the log. It never talks to Kubernetes.
package admission

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/leader"
)

// Config is all that the service needs.
type Config struct {
	Service              *host.Service
	Log                  eventlog.Config
	PostgresURL          string
	Kueue                config.Config
	TopologyOnQuotaAlone bool
	Upkeep               eventlog.Upkeep
	// Observe keeps it from deciding even before ingest has logged that Usher is observing.
	Observe bool
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	election, err := leader.New(leader.Config{PostgresURL: c.PostgresURL, Role: string(eventlog.Admission), Shards: 1, Fit: log.Check}, c.Service)
	if err != nil {
		return err
	}
	metrics := newMetrics(c.Kueue.Metrics, log.Read)
	if err := c.Service.Registry.Register(metrics); err != nil {
		return err
	}
	if err := reportKueue(c.Service.Meter, log, c.Observe); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return log.Follow(ctx) })
	group.Go(func() error {
		election.Run(ctx, func(ctx context.Context, _ []int) error { return c.lead(ctx, log, metrics) })
		return nil
	})
	c.Service.Waiting("for the log")
	if log.AwaitCaughtUp(ctx) == nil {
		c.Service.Ready()
	}
	return group.Wait()
}

func (c Config) lead(ctx context.Context, log *eventlog.Log, metrics *metrics) error {
	err := log.Lead(ctx, c.policy(), []eventlog.Role{eventlog.Admission}, func(ctx context.Context, journal *eventlog.Term) error {
		group, ctx := errgroup.WithContext(ctx)
		if !c.Observe {
			group.Go(func() error { return c.decideUntilFailure(ctx, journal, metrics) })
		}
		group.Go(func() error { log.Keep(ctx, c.Upkeep); return nil })
		return group.Wait()
	})
	if errors.Is(err, eventlog.ErrNotStored) {
		// No term can begin on a full log, so this is the only chance to make room.
		err = errors.Join(err, log.Trim(ctx, c.Upkeep.Retention))
	}
	return err
}

func (c Config) decideUntilFailure(ctx context.Context, journal *eventlog.Term, metrics *metrics) error {
	term := NewTerm(journal)
	reporter, end := metrics.report(journal, c.Service)
	defer end()
	err := journal.AwaitVouched(ctx)
	for err == nil {
		if err = reporter.pass(ctx, term); err == nil {
			err = journal.Await(ctx, term.Due)
		}
	}
	return err
}
