// Package logtest gives a test a log with no cluster, in real NATS or in memory. The test plays
// ingest, and the real scheduler plays admission.
package logtest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/localnats"
)

// Log is a log in NATS. Its time is ahead of the clock, so that no other writer moves it.
type Log struct {
	*eventlog.Log
	*Script
	Config eventlog.Config
}

// New starts a NATS server, which ends with the test. Its log is synced, and has the Policy and the flavor "standard".
func New(t testing.TB) *Log {
	t.Helper()
	l := Open(t, StartNATS(t))
	l.begin()
	return l
}

// Open takes over whatever log is there, and adds only its claim.
func Open(t testing.TB, config eventlog.Config) *Log {
	t.Helper()
	log, err := eventlog.Open(config, NewHost(t).Service("writer"))
	check(t, err)
	t.Cleanup(log.Close)
	Background(t, log.Follow)
	writer, err := log.Claim(t.Context(), Policy(), eventlog.Admission)
	check(t, err)
	script := &Script{t: t, Now: time.Now().Add(time.Hour).Truncate(time.Second), read: log.Read, store: func(batch eventlog.Batch) error {
		return writer.Append(t.Context(), eventlog.Admission, batch)
	}}
	script.version = int(script.Sequence()-1) << 20 // beyond any that the log has
	return &Log{log, script, config}
}

// StartNATS starts a server with no log in it.
func StartNATS(t testing.TB) eventlog.Config {
	t.Helper()
	nats, err := localnats.Start(t.TempDir(), 0)
	check(t, err)
	t.Cleanup(func() { check(t, nats.Stop()) })
	return eventlog.Config{URL: nats.URL(), Replicas: 1}
}

// NewHost returns one that logs to the test.
func NewHost(t testing.TB) *host.Host {
	t.Helper()
	h, err := host.New(slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	return h
}

// Background runs run until the test ends, when it must return nil.
func Background(t testing.TB, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
