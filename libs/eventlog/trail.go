package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrBroken marks a stream that does not continue what this process has read.
var ErrBroken = errors.New("cannot follow the log")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{ErrBroken}, args...)...)
}

func gapAt(sequence uint64) error {
	return broken("record %d was purged or lost: the log has a gap", sequence)
}

// trail is one unbroken run of records, as far as its reader has come.
type trail struct {
	reader
	identity string
	// valid ends, with the cause, once the stream is found not to continue it.
	valid   context.Context
	abandon context.CancelCauseFunc
}

type reader interface {
	// position returns the last record taken. Its bytes are nil if the run begins after it.
	position() (sequence uint64, record []byte)
	// take is given the next record. An error ends the trail.
	take(ctx context.Context, sequence uint64, message jetstream.Msg) error
}

func newTrail(identity string, r reader) *trail {
	t := &trail{reader: r, identity: identity}
	t.valid, t.abandon = context.WithCancelCause(context.Background())
	return t
}

// bind returns a context that also ends when the trail is abandoned.
func (t *trail) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(t.valid, func() { cancel(context.Cause(t.valid)) })
	return ctx, func() { stop(); cancel(nil) }
}

// verify returns the stream if it continues t, and abandons t if it does not.
func (l *Log) verify(ctx context.Context, t *trail) (jetstream.Stream, error) {
	if err := context.Cause(t.valid); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.compare(ctx, t)
	if errors.Is(err, ErrBroken) {
		t.abandon(err)
	}
	return stream, err
}

func (l *Log) compare(ctx context.Context, t *trail) (jetstream.Stream, error) {
	sequence, record := t.position()
	stream, err := l.stream(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, broken("stream %s was deleted", Stream)
	case err != nil:
		return nil, err
	case identityOf(stream) != t.identity:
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
