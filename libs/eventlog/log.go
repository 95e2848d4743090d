// Package eventlog keeps the log in NATS JetStream, and this process's fold of it.
//
// # Invariants
//
//   - There is one stream, with one literal subject for each writer role.
//   - An append names the last record of its subject and is refused if there is a
//     newer one. A term's first append therefore fences every earlier writer of the
//     role, whatever the lock says, and any append of theirs still in flight.
//   - A writer has one append in flight. After any failure its outcome is unknown
//     and the writer is spent: the next term's claim reads the log to find out.
//   - A writer checks the history again after a reconnection. The fence covers only
//     its own subject, and a decision whose basis was lost would stop every reader.
//   - A reader takes every record, in sequence, from one history. JetStream skips
//     lost records silently and reuses sequences after a rewind, so the reader
//     checks both itself, and stops for good rather than carry on in doubt.
package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
)

const (
	// Stream is the name of the JetStream stream.
	Stream = "USHER"

	subjectPrefix = "usher.log."
	identityKey   = "usher.dev/log-id"
)

// Config says where the log is.
type Config struct {
	URL string
	// Replicas is used only by the service that finds no stream and creates it.
	Replicas int
}

// Log is a connection to the log and the state folded from it.
type Log struct {
	config  Config
	service *host.Service
	conn    *connection
	js      jetstream.JetStream

	caughtUp chan struct{}

	mu        sync.RWMutex
	state     *state.State
	cursor    cursor
	advanced  chan struct{} // closed and replaced after each record
	observers map[*Observer]struct{}
}

// Open returns at once, even if NATS is down. Nothing is read until Follow runs.
func Open(config Config, service *host.Service) (*Log, error) {
	conn, err := connect(config.URL, service)
	if err != nil {
		return nil, err
	}
	l := &Log{
		config: config, service: service, conn: conn,
		caughtUp: make(chan struct{}), state: state.New(), advanced: make(chan struct{}), observers: map[*Observer]struct{}{},
	}
	if l.js, err = jetstream.New(conn.Conn); err == nil {
		err = l.exportMetrics()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the connection.
func (l *Log) Close() { l.conn.Close() }

// Read calls f with the current state, which f must neither change nor keep. Only
// the protobuf messages in it, which never change, may outlive the call.
func (l *Log) Read(f func(*state.State)) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	f(l.state)
}

// Await returns once holds, which is called as by Read, is true of the state.
func (l *Log) Await(ctx context.Context, holds func(*state.State) bool) error {
	for {
		l.mu.RLock()
		done, advanced := holds(l.state), l.advanced
		l.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// AwaitCaughtUp returns once the fold has reached where the log ended at start-up.
func (l *Log) AwaitCaughtUp(ctx context.Context) error {
	select {
	case <-l.caughtUp:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Observer is told of each record just after it is folded. It must not block.
type Observer func(*state.State, state.Effects)

// Observe calls observer for every record from now until stop is called.
func (l *Log) Observe(observer Observer) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observers[&observer] = struct{}{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.observers, &observer)
	}
}

// stream finds the stream. It creates one only for a process that has never seen
// any: to any other, a missing stream means that the log was lost.
func (l *Log) stream(ctx context.Context, create bool) (jetstream.Stream, error) {
	if err := l.conn.check(); err != nil {
		return nil, err
	}
	stream, err := l.js.Stream(ctx, Stream)
	if !create || !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	stream, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        Stream,
		Description: "Usher's facts and decisions",
		Subjects:    []string{subjectPrefix + ">"},
		Retention:   jetstream.LimitsPolicy,
		Discard:     jetstream.DiscardNew, // when full, refuse writes and keep history
		Storage:     jetstream.FileStorage,
		Compression: jetstream.S2Compression,
		Replicas:    l.config.Replicas,
		DenyDelete:  true,
		Metadata:    map[string]string{identityKey: rand.Text()},
	})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return l.js.Stream(ctx, Stream) // another service was quicker
	}
	return stream, err
}

func (l *Log) exportMetrics() error {
	meter, service := l.service.Meter, metric.WithAttributes(attribute.String("service", l.service.Name))
	sequence, err1 := meter.Int64ObservableGauge("usher_log_sequence", metric.WithDescription("The last record that the service has folded."))
	age, err2 := meter.Float64ObservableGauge("usher_log_age_seconds", metric.WithDescription("How long ago that record was written."))
	_, err3 := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		l.Read(func(s *state.State) {
			o.ObserveInt64(sequence, int64(s.Sequence), service)
			if s.Sequence > 0 {
				o.ObserveFloat64(age, time.Since(s.Time).Seconds(), service)
			}
		})
		return nil
	}, sequence, age)
	return errors.Join(err1, err2, err3)
}
