// Package history keeps in Postgres what outlives the objects: each workload's timeline,
// and each queue's usage and waits over time.
//
// # Invariants
//
//   - One replica at a time writes, from a fold of its own, and every replica reads. The
//     lock gives liveness only.
//   - Rows are stored in the transaction that moves the cursor, by compare-and-set. A rival
//     writer, a crash or a commit whose outcome is unknown therefore counts nothing twice.
//   - The rows depend on the log alone, and not on where a batch or a term ended: a writer
//     remembers only what it can derive from the state, and reads all sums from Postgres.
//   - History's time never runs backwards. It joins a log that does not continue the cursor
//     at the first state that ingest vouched for after the cursor's time. The time between
//     is a gap, and only the difference from what is stored is told.
//   - A rebuild is one transaction, which commits only if the log led back to the cursor.
//   - A record that changes nothing adds no row, and one that changes a LocalQueue adds none
//     for the others: see reading.
//   - Nothing that a tenant writes can make Postgres refuse a row: see readmodel.Text.
//   - Nothing but a question about the past ever waits for Postgres.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/readmodel"
)

const (
	// readers is how many questions a replica puts to Postgres at once.
	readers = 4
	// readTimeout includes the wait for a turn.
	readTimeout = 10 * time.Second

	awaitPeriod = 25 * time.Millisecond
)

var (
	// ErrNotKept is the answer of a replica that has no database.
	ErrNotKept = errors.New("this replica was started without --postgres-url")
	// ErrNotBegun is the answer until the first record is stored.
	ErrNotBegun = errors.New("it begins once ingest has read the whole cluster")
)

// Position says how far history has been written.
type Position struct {
	Sequence uint64
	Time     time.Time
}

// History is one replica's use of the database. Nil is that of a replica which has none.
type History struct {
	log      *eventlog.Log
	election *leader.Election
	database *host.Dependency
	// Questions have a pool of their own, so that they cannot hold up the writer.
	reads, writes *pgxpool.Pool

	position atomic.Pointer[Position]
	// checked is closed once the database has first been looked at.
	checked chan struct{}
}

// Open checks the URL, but does not connect. With none it returns nil, whose every answer is ErrNotKept.
func Open(postgresURL string, log *eventlog.Log, service *host.Service) (_ *History, err error) {
	if postgresURL == "" {
		return nil, nil
	}
	h := &History{log: log, checked: make(chan struct{})}
	h.position.Store(&Position{})
	if h.election, err = leader.New(leader.Config{PostgresURL: postgresURL, Role: "history", Shards: 1, Fit: h.fit}, service); err != nil {
		return nil, err
	}
	if h.database, err = service.Dependency("history"); err != nil {
		return nil, err
	}
	if h.reads, err = Schema.NewPool(postgresURL, readers, readTimeout); err != nil {
		return nil, err
	}
	if h.writes, err = Schema.NewPool(postgresURL, 2, 0); err != nil {
		h.reads.Close()
		return nil, err
	}
	return h, nil
}

func (h *History) kept() bool { return h != nil }

// Close ends the connections.
func (h *History) Close() {
	if h.kept() {
		h.reads.Close()
		h.writes.Close()
	}
}

// Run keeps the schema up to date, and writes history whenever this replica has the lock,
// until ctx ends. It outlasts every failure of Postgres and of the log.
func (h *History) Run(ctx context.Context) {
	if !h.kept() {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { h.watch(ctx) })
	both.Go(func() { h.election.Run(ctx, func(ctx context.Context, _ []int) error { return h.Write(ctx) }) })
	both.Wait()
}

func (h *History) fit() error { return cmp.Or(h.database.Err(), h.log.Check()) }

func (h *History) watch(ctx context.Context) {
	checked := sync.OnceFunc(func() { close(h.checked) })
	readmodel.Watch(ctx, h.locate, func(err error) { h.database.Report(err); checked() })
}

func (h *History) locate(ctx context.Context) error {
	at, err := prepare(ctx, h.writes)
	if err == nil {
		h.position.Store(new(at.position()))
	}
	return err
}

// Status returns at once what was last seen of the database. The position is zero if unknown.
func (h *History) Status() (Position, error) {
	if !h.kept() {
		return Position{}, ErrNotKept
	}
	return *h.position.Load(), h.database.Err()
}

// Await returns once history holds that record, or else after patience, with how far it has got.
func (h *History) Await(ctx context.Context, sequence uint64, patience time.Duration) (Position, error) {
	for deadline := time.Now().Add(patience); ; {
		at, err := h.read(ctx, func(context.Context, querier, Position) error { return nil })
		if at.Sequence >= sequence || err != nil && !errors.Is(err, ErrNotBegun) || time.Now().After(deadline) {
			return at, err
		}
		select {
		case <-time.After(awaitPeriod):
		case <-ctx.Done():
			return at, ctx.Err()
		}
	}
}

// read runs a question on one snapshot of the database, and returns the position of that.
func (h *History) read(ctx context.Context, question func(context.Context, querier, Position) error) (Position, error) {
	if !h.kept() {
		return Position{}, ErrNotKept
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case <-h.checked:
	case <-ctx.Done():
	}
	if err := h.database.Err(); err != nil {
		return Position{}, err
	}
	tx, err := h.reads.BeginTx(ctx, snapshot)
	if err != nil {
		return Position{}, fmt.Errorf("ask Postgres: %w", err)
	}
	defer rollBack(ctx, tx)
	at, err := readCursor(ctx, tx)
	if err != nil {
		return Position{}, err
	} else if !at.begun() {
		return Position{}, ErrNotBegun
	}
	return at.position(), question(ctx, tx, at.position())
}
