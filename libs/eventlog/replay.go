package eventlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"usher.dev/usher/libs/state"
)

// Step is one state of a replay. It is valid until the visitor returns.
type Step struct {
	// Identity tells this log from one that replaces it.
	Identity string
	// End is where the log ended when the replay began.
	End   uint64
	State *state.State
	// Effects are those of the state's last record. A state that was not reached by a record has
	// none: the first, and one after records that were lost.
	Effects state.Effects
}

// Replay folds the log anew, for a reader that keeps its own place and needs every record
// after it. It begins at the newest snapshot that is no later than that sequence and time,
// or else as early as the log allows, which may be later.
//
// It visits that state and each one after, and follows the log until visit fails, ctx ends,
// NATS is away or the log is ErrBroken. Where records are lost it goes on from the next
// snapshot, if there is one. visit may block, and holds back trimming meanwhile.
func (l *Log) Replay(ctx context.Context, sequence uint64, at time.Time, visit func(Step) error) error {
	stream, err := l.stream(ctx)
	if err != nil {
		return err
	}
	h, err := l.begin(ctx, stream, func(shelf *shelf) (*history, error) { return l.restoreBefore(ctx, shelf, sequence, at) })
	for err == nil {
		if err = l.replay(ctx, h, stream.CachedInfo().State.LastSeq, visit); errors.Is(err, ErrBroken) {
			h, err = l.resume(ctx, h, err)
		}
	}
	return err
}

func (l *Log) replay(ctx context.Context, h *history, end uint64, visit func(Step) error) error {
	step := Step{Identity: h.identity, End: end, State: h.state}
	if err := visit(step); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	h.Observe(func(_ *state.State, effects state.Effects) {
		step.Effects = effects
		if err := visit(step); err != nil {
			stop(err)
		}
	})
	// A slow visitor can outlast its consumer, so an interruption is final only if it repeats at once.
	for {
		before := h.state.Sequence
		err := l.consume(ctx, h.trail, func() {})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if errors.Is(err, ErrBroken) || h.state.Sequence == before {
			return err
		}
	}
}

func (l *Log) restoreBefore(ctx context.Context, shelf *shelf, sequence uint64, at time.Time) (*history, error) {
	for i, s := range shelf.snapshots {
		if s.sequence > sequence {
			continue
		}
		// A log that was rewound or replaced uses the same sequences for later times.
		if h, err := l.restore(ctx, shelf, shelf.snapshots[i:i+1]); err != nil || h != nil && !h.state.Time.After(at) {
			return h, err
		}
	}
	if h, err := fromFirstRecord(ctx, shelf.log); h != nil || err != nil {
		return h, err
	}
	return l.restoreAfter(ctx, shelf, 0)
}

// resume begins at the first snapshot past a history that broke. If the log has none, it fails with why.
func (l *Log) resume(ctx context.Context, broke *history, why error) (*history, error) {
	stream, err := l.stream(ctx)
	if err != nil || identityOf(stream) != broke.identity {
		return nil, why
	}
	shelf, err := l.openShelf(ctx, stream)
	if err != nil {
		return nil, err
	}
	h, err := l.restoreAfter(ctx, shelf, broke.state.Sequence)
	if h == nil && err == nil {
		return nil, why
	}
	return h, err
}

func (l *Log) restoreAfter(ctx context.Context, shelf *shelf, sequence uint64) (*history, error) {
	later := slices.DeleteFunc(slices.Clone(shelf.snapshots), func(s snapshot) bool { return s.sequence <= sequence })
	slices.Reverse(later)
	return l.restore(ctx, shelf, later)
}
