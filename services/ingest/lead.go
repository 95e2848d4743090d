package ingest

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// settleTime lets the starts of a lost log land and reach the caches. Queue-sync stops
// sending them within moments, but a sync that missed one would give its quota away.
const settleTime = 5 * time.Second

func settle(ctx context.Context, journal *eventlog.Term, cluster *Cluster, logger *slog.Logger) error {
	if cluster.kueue.observe {
		return nil // no quota is given away
	}
	lost := journal.Reloaded()
	journal.Read(func(s *state.State) {
		if s.Synced == 0 && len(cluster.ClusterQueues.List()) > 0 {
			lost = time.Now()
		}
	})
	wait := time.Until(lost.Add(settleTime))
	if wait <= 0 {
		return nil
	}
	logger.Info("rebuilding the log from the cluster, once starts that are under way have landed", "in", wait.Round(time.Second))
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// listTime is how long a term waits for kinds that are being listed. It saves the log a
// spell in which they are not available; one that takes longer holds up no other.
const listTime = 2 * time.Second

func awaitCRDs(ctx context.Context, cluster *Cluster) {
	ctx, cancel := context.WithTimeout(ctx, listTime)
	defer cancel()
	look := func() {
		if !cluster.Jobs.Starting() && cluster.ArmadaQueues.Status().State != logv1.FrameworkState_FRAMEWORK_STATE_STARTING {
			cancel()
		}
	}
	cluster.Jobs.OnStatus(ctx, func(string) { look() })
	cluster.ArmadaQueues.OnStatus(ctx, look)
	look()
	<-ctx.Done()
}

// Every record costs a sync to disk, and wakes every service. So once a burst is over, changes
// wait up to recordInterval to share one.
const (
	burstRecords   = 20
	recordInterval = 25 * time.Millisecond
)

// paced rests after an append and not before, so that what it appends is fresh.
type paced struct {
	eventlog.Journal
	records *rate.Limiter
}

func (p paced) Append(ctx context.Context, role eventlog.Role, batch eventlog.Batch) error {
	if err := p.Journal.Append(ctx, role, batch); err != nil {
		return err
	}
	return p.records.Wait(ctx)
}

func lead(ctx context.Context, journal *eventlog.Term, cluster *Cluster, logger *slog.Logger) error {
	if err := settle(ctx, journal, cluster, logger); err != nil {
		return err
	}
	awaitCRDs(ctx, cluster)
	term, err := NewTerm(ctx, paced{journal, rate.NewLimiter(rate.Every(recordInterval), burstRecords)}, cluster, logger)
	if err != nil {
		return err
	}
	if err := term.Sync(ctx); err != nil {
		return fmt.Errorf("compare the cluster with the log: %w", err)
	}
	for ticks := time.Tick(TickPeriod); err == nil; {
		select {
		case <-term.Changed():
			err = term.Drain(ctx)
		case <-ticks:
			err = term.Tick(ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}
