// Package replay folds a span of a log that is already written, wherever that is kept.
//
// # Invariants
//
//   - A source gives a state, and then every record after it in sequence, from one history. It
//     stops with a Damage at the first that it cannot give.
//   - A span is cut by log time, which never runs backwards. So spans that meet share no record and
//     leave none out.
//   - Nothing is kept of a record once it is folded: memory follows the state, not the log.
package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"usher.dev/usher/libs/state"
)

// Source is a log that can be read through once.
type Source interface {
	// Scan visits a state that is before from, or else the earliest that it has, and all that
	// follows. It may return a time before which the log has nothing more.
	Scan(ctx context.Context, from Point, visit func(Entry) error) (until time.Time, err error)
}

// Entry is a record or a state.
type Entry struct {
	// Log is the identity of the log.
	Log      string
	Sequence uint64

	Record []byte
	// Writer is the role that stored the record.
	Writer string

	// State, which is the visitor's to keep, is set in place of a record. After the first entry
	// it is a stored snapshot, which should equal the fold so far.
	State *state.State
	// From is when the source begins to stand for the log, if that is after the state's time.
	From time.Time
}

// Damage is the first record that a source cannot give, or that does not fold.
type Damage struct {
	Sequence uint64
	Cause    error
}

func (d *Damage) Error() string { return d.Cause.Error() }
func (d *Damage) Unwrap() error { return d.Cause }

// apply folds in a record. What a later Usher wrote is not Damage.
func apply(s *state.State, e Entry) (state.Effects, error) {
	effects, err := s.Apply(e.Sequence, e.Record)
	if err != nil && !errors.Is(err, state.ErrTooNew) {
		err = &Damage{s.Sequence + 1, err}
	}
	return effects, err
}

// Step is one state of a fold. It is valid until the visitor returns.
type Step struct {
	// Entry has the record that led here. In the first step it has only the log's identity.
	Entry Entry
	State *state.State
	// Effects are empty in the first step.
	Effects state.Effects
	// Time is log time. In the first step it is when the span begins, or zero if the log begins in the span.
	Time time.Time
}

// First reports whether this is the state before the span.
func (s Step) First() bool { return s.Effects.Record == nil }

// Fold visits the state just before a span, and then the state after each record in it. It returns
// the time up to which those tell everything: the span's end, unless the log ends sooner.
func Fold(ctx context.Context, source Source, span Span, visit func(Step) error) (until time.Time, err error) {
	f := folder{span: span, visit: visit}
	until, err = source.Scan(ctx, span.From, f.take)
	switch {
	case errors.Is(err, errSpanEnded):
		until = span.To.Time
	case err != nil:
		return until, err
	case span.From.Sequence > f.state.Sequence+1:
		return until, &EndedError{f.state.Sequence}
	case !span.To.Time.IsZero() && span.To.Time.Before(until):
		until = span.To.Time
	}
	until = later(until, f.state.Time)
	if f.from.After(until) {
		f.from = until
	}
	return until, f.begin()
}

var errSpanEnded = errors.New("the span has ended")

type folder struct {
	span  Span
	visit func(Step) error
	log   string
	state *state.State
	from  time.Time
	begun bool
}

func (f *folder) take(e Entry) error {
	switch {
	case f.state == nil:
		if err := f.start(e); err != nil {
			return err
		}
	case e.State == nil:
		if err := f.fold(e); err != nil {
			return err
		}
	}
	// Not at the next record, which may be damaged or a long time coming.
	if last := f.span.To.Sequence; last > 0 && f.state.Sequence >= last {
		return errSpanEnded
	}
	return nil
}

func (f *folder) start(e Entry) error {
	f.log, f.state, f.from = e.Log, e.State, f.span.From.Time
	if f.from.IsZero() {
		f.from = e.From
	}
	return f.span.checkStart(e.State)
}

func (f *folder) fold(e Entry) error {
	at := later(f.state.Time, timeOf(e.Record))
	if f.span.endsBefore(f.state.Sequence+1, at) {
		return errSpanEnded
	}
	within := f.span.Has(f.state.Sequence+1, at)
	if within {
		if err := f.begin(); err != nil {
			return err
		}
	}
	effects, err := apply(f.state, e)
	if err != nil || !within {
		return err
	}
	return f.visit(Step{e, f.state, effects, f.state.Time})
}

func (f *folder) begin() error {
	if f.begun {
		return nil
	}
	f.begun = true
	step := Step{Entry: Entry{Log: f.log, Sequence: f.state.Sequence}, State: f.state}
	if !IsBeginning(f.state) {
		step.Time = later(f.state.Time, f.from)
	}
	return f.visit(step)
}

// IsBeginning reports whether nothing was logged before s that a later record depends on.
func IsBeginning(s *state.State) bool { return s.Digest == state.Digest{} }

// EndedError says that the log does not reach the record asked for.
type EndedError struct{ Last uint64 }

func (e *EndedError) Error() string { return fmt.Sprintf("the log ends at record %d", e.Last) }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
