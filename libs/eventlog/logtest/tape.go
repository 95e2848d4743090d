package logtest

import (
	"context"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Records is a whole log as a replay.Source.
type Records [][]byte

// Scan implements replay.Source.
func (r Records) Scan(_ context.Context, _ replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	const identity = "TAPE"
	err := visit(replay.Entry{Log: identity, State: state.New()})
	for i := 0; i < len(r) && err == nil; i++ {
		err = visit(replay.Entry{Log: identity, Sequence: uint64(i + 1), Record: r[i], Writer: "test"})
	}
	return time.Time{}, err
}

// Tape is a log in memory. The same script always gives it the same bytes.
type Tape struct {
	*Script
	Records
	State *state.State
}

// NewTape returns one that begins as New's log does, at noon UTC on the last day of 2029.
func NewTape(t testing.TB) *Tape {
	t.Helper()
	tape := &Tape{State: state.New()}
	tape.Script = &Script{t: t, Now: time.Date(2029, time.December, 31, 12, 0, 0, 0, time.UTC), store: tape.Store, read: func(read func(*state.State)) { read(tape.State) }}
	tape.StartTerm(Policy())
	tape.begin()
	return tape
}

// Store appends a record just as it is given.
func (tape *Tape) Store(batch eventlog.Batch) error {
	record, err := batch.Encode("")
	if err == nil {
		tape.Records = append(tape.Records, record)
		_, err = tape.State.Apply(tape.State.Sequence+1, record)
	}
	return err
}

// StartTerm logs a new leader of admission.
func (l *Script) StartTerm(policy *logv1.Policy) {
	l.t.Helper()
	l.Append(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: string(eventlog.Admission), Holder: "test/1", Policy: policy}}})
}
