// Package leader elects one process for a role with a Postgres advisory lock.
//
// # Invariants
//
//   - The lock gives liveness only. A holder can freeze between checking it and
//     writing, and a Postgres failover can grant it twice; the log's fence makes
//     both harmless.
//   - The lock lives on a connection of its own, and closing that releases it.
//   - It is a lease: Postgres ends a session that is idle for leaseTime, so a frozen
//     holder loses it. TCP keepalives would not, as its kernel still answers.
//   - A term builds all that it needs and leaves nothing behind. When it ends, for
//     any reason, the lock is given back and the process queues for it again.
package leader

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/host"
)

const (
	leaseTime   = 5 * time.Second
	renewPeriod = time.Second

	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 2 * time.Second
)

// Election is one process's candidacy for one role.
type Election struct {
	role    string
	config  *pgx.ConnConfig
	service *host.Service
	leading metric.Int64Gauge
}

// New checks the URL, but does not connect.
func New(postgresURL, role string, service *host.Service) (*Election, error) {
	config, err := configure(postgresURL)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = "usher-" + role
	leading, err := service.Meter.Int64Gauge("usher_leader", metric.WithDescription("1 while this process holds the role's lock."))
	return &Election{role: role, config: config, service: service, leading: leading}, err
}

// Run calls term each time that this process wins the lock, until ctx ends. The
// term's context ends when the lock is lost.
func (e *Election) Run(ctx context.Context, term func(context.Context) error) {
	e.report(ctx, 0)
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		began := time.Now()
		err := e.campaign(ctx, term)
		if ctx.Err() != nil {
			return
		}
		e.service.Logger.Warn("not leading; queueing for the lock again", "error", err)
		if time.Since(began) > leaseTime {
			backoff = firstBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return
		}
	}
}

func (e *Election) campaign(ctx context.Context, term func(context.Context) error) error {
	conn, err := openSession(ctx, e.config)
	if err != nil {
		return err
	}
	defer closeSession(ctx, conn)
	if err := e.lock(ctx, conn); err != nil {
		return fmt.Errorf("wait for the lock: %w", err)
	}
	e.service.Logger.Info("leading")
	e.report(ctx, 1)
	defer e.report(ctx, 0)

	group, leading := errgroup.WithContext(ctx)
	group.Go(func() error { return renew(leading, conn) })
	group.Go(func() error {
		if err := term(leading); err != nil {
			return err
		}
		return errors.New("the term ended")
	})
	return group.Wait()
}

func (e *Election) lock(ctx context.Context, conn *pgx.Conn) error {
	var won bool
	if err := conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1)", lockKey(e.role)).Scan(&won); err != nil || won {
		return err
	}
	e.service.Logger.Info("standing by: another process holds the lock")
	_, err := conn.Exec(ctx, "SELECT pg_advisory_lock($1)", lockKey(e.role))
	return err
}

func renew(ctx context.Context, conn *pgx.Conn) error {
	for ticks := time.Tick(renewPeriod); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		attempt, cancel := context.WithTimeout(ctx, leaseTime-renewPeriod)
		err := conn.Ping(attempt)
		cancel()
		if err != nil {
			return fmt.Errorf("lost the lock: %w", err)
		}
	}
}

func (e *Election) report(ctx context.Context, leading int64) {
	e.leading.Record(ctx, leading, metric.WithAttributes(attribute.String("role", e.role)))
}

// lockKey must never change: old and new versions contend during an upgrade.
func lockKey(role string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte("usher/" + role))
	return int64(hash.Sum64())
}
