package stores_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/leader"
	"usher.dev/usher/tests/rig"
)

// candidate is one process that runs for a role.
type candidate struct {
	t      *testing.T
	logged *output
	terms  chan term
	// stop returns once Run has.
	stop func()
}

// term lasts until its context ends, or until it is sent what to return.
type term struct {
	ctx    context.Context
	shards []int
	result chan error
}

func singleton(url, role string) leader.Config {
	return leader.Config{PostgresURL: url, Role: role, Shards: 1, Fit: func() error { return nil }}
}

func nominate(t *testing.T, url, role string) *candidate {
	t.Helper()
	return nominateFor(t, singleton(url, role))
}

func nominateFor(t *testing.T, config leader.Config) *candidate {
	t.Helper()
	c := &candidate{t: t, terms: make(chan term, 1)}
	c.logged, c.stop = run(t, config, func(ctx context.Context, shards []int) error {
		current := term{ctx, shards, make(chan error, 1)}
		select {
		case c.terms <- current:
		case <-ctx.Done():
		}
		select {
		case err := <-current.result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return c
}

func run(t *testing.T, config leader.Config, lead leader.Term) (logged *output, stop func()) {
	t.Helper()
	service, logged := newService(t)
	election, err := leader.New(config, service)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { election.Run(ctx, lead) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return logged, stop
}

func (c *candidate) awaitTerm() term {
	c.t.Helper()
	return receive(c.t, "a term to begin", c.terms)
}

func (c *candidate) wantNoTerm() {
	c.t.Helper()
	if len(c.terms) > 0 {
		c.t.Error("a candidate began a term that it should not have")
	}
}

func (m term) awaitEnd(t *testing.T) {
	t.Helper()
	receive(t, "the term to end", m.ctx.Done())
}

// query returns one value, on a connection of its own.
func query[T any](t *testing.T, url, sql string) (value T) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	must(t, conn.QueryRow(t.Context(), sql).Scan(&value))
	return value
}

// awaitSessions waits until Postgres has that many candidates that hold a lock, and that hold none.
func awaitSessions(t *testing.T, url string, holding, standingBy int) {
	t.Helper()
	rig.Eventually(t, "the sessions", func() error {
		got := query[[2]int](t, url, `SELECT ARRAY[count(*) FILTER (WHERE holds), count(*) FILTER (WHERE NOT holds)] FROM (
			SELECT pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory') AS holds
			FROM pg_stat_activity WHERE application_name LIKE 'usher-%') AS sessions`)
		if got != [2]int{holding, standingBy} {
			return fmt.Errorf("%d hold a lock and %d stand by, want %d and %d", got[0], got[1], holding, standingBy)
		}
		return nil
	})
}

func terminateHolder(t *testing.T, url string) {
	t.Helper()
	if !query[bool](t, url, `SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted`) {
		t.Fatal("Postgres did not end the holder's session")
	}
}
