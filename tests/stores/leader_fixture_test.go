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
	result chan error
}

func nominate(t *testing.T, url, role string) *candidate {
	t.Helper()
	c := &candidate{t: t, terms: make(chan term, 1)}
	c.logged, c.stop = run(t, url, role, func(ctx context.Context) error {
		current := term{ctx, make(chan error, 1)}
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

func run(t *testing.T, url, role string, lead func(context.Context) error) (logged *output, stop func()) {
	t.Helper()
	service, logged := newService(t)
	election, err := leader.New(url, role, service)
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

// awaitLocks waits until Postgres has that many sessions that hold a lock, and that wait for one.
func awaitLocks(t *testing.T, url string, holding, waiting int) {
	t.Helper()
	rig.Eventually(t, "the locks", func() error {
		got := query[[2]int](t, url, `SELECT ARRAY[count(*) FILTER (WHERE granted), count(*) FILTER (WHERE NOT granted)]
			FROM pg_locks WHERE locktype = 'advisory'`)
		if got != [2]int{holding, waiting} {
			return fmt.Errorf("%d hold one and %d wait, want %d and %d", got[0], got[1], holding, waiting)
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
