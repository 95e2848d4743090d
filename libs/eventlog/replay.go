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
	// Effects are those of the state's last record. The first step has none.
	Effects state.Effects
}

// Replay folds the log anew, for a reader that keeps its own place and needs every record
// after it. It begins at the newest snapshot that is no later than that sequence and time,
// or else as early as the log allows, which may be later.
//
// It visits that state and each one after, and follows the log until visit fails, ctx ends,
// NATS is away or the log is ErrBroken. visit may block, and holds back trimming meanwhile.
func (l *Log) Replay(ctx context.Context, sequence uint64, at time.Time, visit func(Step) error) error {
	stream, err := l.stream(ctx)
	if err != nil {
		return err
	}
	h, err := l.begin(ctx, stream, func(shelf *shelf) (*history, error) { return l.restoreBefore(ctx, shelf, sequence, at) })
	if err != nil {
		return err
	}
	step := Step{Identity: h.identity, End: stream.CachedInfo().State.LastSeq, State: h.state}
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
		err := l.consume(ctx, h, func() {})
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
	oldestFirst := slices.Clone(shelf.snapshots)
	slices.Reverse(oldestFirst)
	return l.restore(ctx, shelf, oldestFirst)
}
