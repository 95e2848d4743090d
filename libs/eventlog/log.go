// Package eventlog keeps the log and its snapshots in NATS JetStream, and this
// process's fold of them.
//
// # Invariants
//
//   - There is one stream, with one literal subject for each writer role.
//   - An append names the last record of its subject and is refused if there is a
//     newer one. A term's first append therefore fences every earlier writer of the
//     role, whatever the lock says, and any append of theirs still in flight.
//   - A writer has one append in flight. After any failure its outcome is unknown
//     and the writer is spent: the next term's claim reads the log to find out.
//   - A fold takes every record, in sequence, from one history. JetStream skips lost
//     records silently and reuses sequences after a rewind, so the reader checks both
//     after every interruption. A fold that the stream does not continue is abandoned,
//     with every term on it, and a new one is begun.
//   - A writer checks the history again after a reconnection. The fence covers only
//     its own subject, and a decision whose basis was lost would stop every reader.
//   - A snapshot is used only if the stream holds the very record that it ends with. A
//     trimmed log begins with such a record.
package eventlog

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
)

// Log is a connection to the log and the state folded from it.
type Log struct {
	config  Config
	service *host.Service
	conn    *connection
	js      jetstream.JetStream
	metrics *metrics
	// storage is down while NATS answers, but the log is full or damaged.
	nats, storage *host.Dependency
	// replicas is that of the last stream that Follow found, so that the next has no fewer.
	replicas int
	skew     atomic.Pointer[verdict]

	mu sync.Mutex
	// current is the last history that caught up. Readers keep it until the next one has.
	current  *history
	replaced chan struct{} // closed and made anew when current changes
}

// Open returns at once, even if NATS is down. Nothing is read until Follow runs.
func Open(config Config, service *host.Service) (*Log, error) {
	conn, err := connect(config, service)
	if err != nil {
		return nil, err
	}
	l := &Log{config: config, service: service, conn: conn, current: newHistory("", state.New()), replaced: make(chan struct{})}
	l.current.abandon(errors.New("the log has not been read yet"))

	var errs [4]error
	l.js, errs[0] = jetstream.New(conn.Conn, jetstream.WithDefaultTimeout(requestTimeout))
	l.nats, errs[1] = service.Dependency("nats")
	l.storage, errs[2] = service.Dependency("log-storage")
	l.metrics, errs[3] = newMetrics(l)
	if err := errors.Join(errs[:]...); err != nil {
		conn.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the connection.
func (l *Log) Close() { l.conn.Close() }

// Check says why this process could not lead now, if it could not.
func (l *Log) Check() error {
	if v := l.skew.Load(); v != nil && time.Now().Before(v.until) {
		return v.err
	}
	if l.config.Hold != nil {
		if err := l.config.Hold(); err != nil {
			return err
		}
	}
	return cmp.Or(l.nats.Err(), context.Cause(l.served().valid))
}

// verdict keeps a process out of elections for a while. One that kept winning shards
// and failing would make the other replicas start their terms again each time.
type verdict struct {
	err   error
	until time.Time
}

// Read is Fold.Read on the latest state that this process has.
func (l *Log) Read(read func(*state.State)) { l.served().Read(read) }

// Await is Fold.Await on whichever history the log has.
func (l *Log) Await(ctx context.Context, holds func(*state.State) bool) error {
	for {
		h, err := l.awaitHistory(ctx)
		if err != nil {
			return err
		}
		bound, unbind := h.bind(ctx)
		err = h.Await(bound, holds)
		if unbind(); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

// AwaitCaughtUp returns once the fold has reached where the log ended when it began.
func (l *Log) AwaitCaughtUp(ctx context.Context) error {
	_, err := l.awaitHistory(ctx)
	return err
}

func (l *Log) awaitHistory(ctx context.Context) (*history, error) {
	for {
		l.mu.Lock()
		h, replaced := l.current, l.replaced
		l.mu.Unlock()
		if h.valid.Err() == nil {
			return h, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (l *Log) served() *history {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *Log) serve(h *history) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == h {
		return
	}
	sequence, _ := h.position()
	l.service.Logger.Info("caught up with the log", "snapshot", h.start, "sequence", sequence)
	l.storage.Report(nil)
	if l.current.identity != "" {
		h.reloaded = time.Now()
	}
	close(l.replaced)
	l.current, l.replaced = h, make(chan struct{})
}
