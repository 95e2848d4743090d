// Package leader gives a role, or each of its shards, to one process at a time, with
// Postgres advisory locks.
//
// # Invariants
//
//   - A lock gives liveness only. A holder can freeze between checking it and
//     writing, and a Postgres failover can grant it twice; the log's fence makes
//     both harmless.
//   - A process's locks live on a connection of their own, and closing that releases them.
//   - They are a lease: Postgres ends a session that is idle for leaseTime, so a frozen
//     holder loses them. TCP keepalives would not, as its kernel still answers.
//   - Candidates poll, and never queue for a lock. Postgres would hand it to the first
//     in the queue even if that one had frozen.
//   - A term is for one set of shards. It builds all that it needs and leaves nothing
//     behind, and it has ended before any of its locks is given back.
//   - A process whose term fails, or that is unfit to lead, gives back all that it holds.
package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/host"
)

const (
	leaseTime = 5 * time.Second
	// pollPeriod bounds a handover. A process that has nothing to win only renews.
	pollPeriod  = 50 * time.Millisecond
	renewPeriod = 250 * time.Millisecond

	// After a failed term a process stays away for longer than a poll, so that another can win.
	firstBackoff = 2 * pollPeriod
	lastBackoff  = 2 * time.Second
)

// Config describes a candidacy.
type Config struct {
	PostgresURL string
	Role        string
	// Shards is how many locks the role has. Every candidate must give the same number.
	Shards int
	// Fit says why this process could not lead now, or returns nil. It must not block.
	Fit func() error
}

// Term leads some shards, given in order, until its context ends.
type Term func(ctx context.Context, shards []int) error

// Election is one process's candidacy for one role.
type Election struct {
	Config
	session  *pgx.ConnConfig
	service  *host.Service
	postgres *host.Dependency

	role           metric.MeasurementOption
	leading, locks metric.Int64Gauge
	terms          metric.Int64Counter
}

// New checks the URL, but does not connect.
func New(config Config, service *host.Service) (*Election, error) {
	session, err := Configure(config.PostgresURL)
	if err != nil {
		return nil, err
	}
	session.RuntimeParams["application_name"] = "usher-" + config.Role
	e := &Election{Config: config, session: session, service: service, role: metric.WithAttributes(attribute.String("role", config.Role))}
	var errs [4]error
	e.postgres, errs[0] = service.Dependency("postgres")
	e.leading, errs[1] = service.Meter.Int64Gauge("usher_leader", metric.WithDescription("1 while this process holds any of the role's locks."))
	e.locks, errs[2] = service.Meter.Int64Gauge("usher_locks_held", metric.WithDescription("How many of them it holds."))
	e.terms, errs[3] = service.Meter.Int64Counter("usher_terms_total", metric.WithDescription("Terms that it has begun."))
	e.report(context.Background(), 0)
	e.terms.Add(context.Background(), 0, e.role)
	return e, errors.Join(errs[:]...)
}

// Run calls lead for each set of shards that this process comes to hold, until ctx ends.
func (e *Election) Run(ctx context.Context, lead Term) {
	for backoff := firstBackoff; ; {
		began, wait := time.Now(), renewPeriod
		err := e.campaign(ctx, lead)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > leaseTime {
			backoff = firstBackoff
		}
		if _, byChoice := errors.AsType[resignation](err); byChoice {
			e.service.Logger.Warn("stepping down", "error", err)
			wait, backoff = backoff, min(2*backoff, lastBackoff)
		} else {
			e.postgres.Report(err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

// resignation is a reason of this process's own for leaving. Any other is Postgres's.
type resignation struct{ error }

// campaign lasts for one session, and returns why that ended.
func (e *Election) campaign(ctx context.Context, lead Term) error {
	conn, err := openSession(ctx, e.session)
	if err != nil {
		return err
	}
	defer closeSession(ctx, conn)
	s := newSeat(conn, e.Role, e.Shards)
	current := &term{}
	defer func() { current.end() }()

	for first := true; ; first = false {
		unfit := e.Fit()
		if unfit != nil && s.joined {
			return resignation{unfit}
		}
		share, err := s.renew(ctx, unfit == nil)
		if err != nil {
			return fmt.Errorf("lost the session that holds the locks: %w", err)
		}
		e.postgres.Report(nil)
		if !slices.Equal(share, current.shards) {
			current.end()
			if err := s.keepOnly(ctx, share); err != nil {
				return fmt.Errorf("give back a lock: %w", err)
			}
			current = e.begin(ctx, lead, share)
		} else if first && unfit == nil {
			e.service.Logger.Info("standing by: other processes hold the locks")
		}

		period := pollPeriod
		if len(share) == e.Shards || unfit != nil {
			period = renewPeriod
		}
		select {
		case <-time.After(period):
		case <-current.done:
			return resignation{current.err}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// term is a running Term. The zero value is none.
type term struct {
	shards []int
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

func (e *Election) begin(ctx context.Context, lead Term, shards []int) *term {
	t := &term{shards: shards}
	if len(shards) == 0 {
		return t
	}
	if e.Shards == 1 {
		e.service.Logger.Info("leading")
	} else {
		e.service.Logger.Info("leading", "shards", shards)
	}
	e.report(ctx, len(shards))
	e.terms.Add(ctx, 1, e.role)
	ctx, t.cancel = context.WithCancel(ctx)
	t.done = make(chan struct{})
	go func() {
		defer close(t.done)
		t.err = cmp.Or(lead(ctx, shards), errors.New("the term ended"))
		e.report(ctx, 0)
	}()
	return t
}

func (t *term) end() {
	if t.done != nil {
		t.cancel()
		<-t.done
	}
}

func (e *Election) report(ctx context.Context, locks int) {
	e.leading.Record(ctx, int64(min(locks, 1)), e.role)
	e.locks.Record(ctx, int64(locks), e.role)
}
