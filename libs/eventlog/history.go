package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/state"
)

// ErrBroken marks a stream that does not continue what this process has read.
var ErrBroken = errors.New("cannot follow the log")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{ErrBroken}, args...)...)
}

func gapAt(sequence uint64) error {
	return broken("record %d was purged or lost: the log has a gap", sequence)
}

// history is the fold of one unbroken run of records.
type history struct {
	*Fold
	identity string
	// start is the sequence of the snapshot that it began from, or zero.
	start uint64
	// reloaded is when it took the place of one that was abandoned, if it did.
	reloaded time.Time

	// valid ends, with the cause, once the stream is found not to continue it.
	valid   context.Context
	abandon context.CancelCauseFunc
}

func newHistory(identity string, s *state.State) *history {
	h := &history{Fold: NewFold(s), identity: identity}
	h.valid, h.abandon = context.WithCancelCause(context.Background())
	return h
}

// bind returns a context that also ends when the history is abandoned.
func (h *history) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.valid, func() { cancel(context.Cause(h.valid)) })
	return ctx, func() { stop(); cancel(nil) }
}

// load begins a history at the newest snapshot that is sound, or else at the first record.
func (l *Log) load(ctx context.Context) (*history, error) {
	stream, err := l.ensureStream(ctx)
	if err != nil {
		return nil, err
	}
	l.replicas = stream.CachedInfo().Config.Replicas
	return l.begin(ctx, stream, func(shelf *shelf) (*history, error) { return l.restore(ctx, shelf, shelf.snapshots) })
}

// begin begins a history where choose says, or at the first record if that returns nil.
func (l *Log) begin(ctx context.Context, stream jetstream.Stream, choose func(*shelf) (*history, error)) (*history, error) {
	identity, stored := identityOf(stream), stream.CachedInfo().State
	switch {
	case identity == "":
		return nil, broken("stream %s was not created by Usher", Stream)
	case stored.Msgs == 0:
		return newHistory(identity, state.After(stored.LastSeq)), nil
	}
	shelf, err := l.openShelf(ctx, stream)
	if err != nil {
		return nil, err
	}
	if h, err := choose(shelf); h != nil || err != nil {
		return h, err
	}
	h, err := fromFirstRecord(ctx, stream)
	if h == nil && err == nil {
		err = broken("the records before %d are gone, and no sound snapshot covers them", stored.FirstSeq)
	}
	return h, err
}

// restore begins a history at the first of the snapshots that is sound. It returns nil if none is.
func (l *Log) restore(ctx context.Context, shelf *shelf, snapshots []snapshot) (*history, error) {
	for _, snapshot := range snapshots {
		s, err := shelf.read(ctx, snapshot)
		if err == nil {
			h := newHistory(identityOf(shelf.log), s)
			h.start, h.record = snapshot.sequence, snapshot.record
			return h, nil
		}
		if !errors.Is(err, errDamaged) {
			return nil, err
		}
		l.passOver(ctx, snapshot.Name, err)
	}
	return nil, nil
}

// fromFirstRecord returns nil if that record needs others before it.
func fromFirstRecord(ctx context.Context, stream jetstream.Stream) (*history, error) {
	first, err := stream.GetMsg(ctx, stream.CachedInfo().State.FirstSeq)
	if err != nil {
		return nil, fmt.Errorf("read the first record: %w", err)
	}
	if !state.BeginsHistory(first.Sequence, first.Data) {
		return nil, nil
	}
	return newHistory(identityOf(stream), state.After(first.Sequence-1)), nil
}

// verify returns the stream if it continues h, and abandons h if it does not.
func (l *Log) verify(ctx context.Context, h *history) (jetstream.Stream, error) {
	if err := context.Cause(h.valid); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.compare(ctx, h)
	if errors.Is(err, ErrBroken) {
		h.abandon(err)
	}
	return stream, err
}

func (l *Log) compare(ctx context.Context, h *history) (jetstream.Stream, error) {
	sequence, record := h.position()
	stream, err := l.stream(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, broken("stream %s was deleted", Stream)
	case err != nil:
		return nil, err
	case identityOf(stream) != h.identity:
		return nil, broken("stream %s was replaced by another", Stream)
	}
	last := stream.CachedInfo().State.LastSeq
	if last < sequence {
		return nil, broken("it ends before record %d, which was read, so it was rewound", sequence)
	}
	if record != nil {
		if stored, err := recordAt(ctx, stream, sequence); err != nil {
			return nil, err
		} else if !bytes.Equal(stored, record) {
			return nil, broken("record %d is not the one that was read, so it was rewound", sequence)
		}
	}
	if last > sequence { // a gap here might have no later record to reveal it
		_, err = recordAt(ctx, stream, sequence+1)
	}
	return stream, err
}

func recordAt(ctx context.Context, stream jetstream.Stream, sequence uint64) ([]byte, error) {
	stored, err := stream.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, gapAt(sequence)
	} else if err != nil {
		return nil, fmt.Errorf("read record %d: %w", sequence, err)
	}
	return stored.Data, nil
}
