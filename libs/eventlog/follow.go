package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrBroken marks a log that this process can no longer follow.
var ErrBroken = errors.New("cannot follow the log")

const (
	// idleCheck is how long a reader accepts silence before it checks the stream.
	// A consumer that is ahead of a rewound log would otherwise wait for ever.
	idleCheck = 10 * time.Second

	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 2 * time.Second
)

// cursor proves that a stream continues the history that was read so far.
type cursor struct {
	identity string
	sequence uint64
	record   []byte
}

// Follow folds the log until ctx ends. It outlasts outages of NATS, and returns an
// error, which wraps ErrBroken, only if it cannot go on without skipping a record.
func (l *Log) Follow(ctx context.Context) error {
	backoff := firstBackoff
	for {
		before := l.position().sequence
		err := l.consume(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrBroken):
			return err
		case l.position().sequence > before:
			backoff = firstBackoff
		}
		l.service.Logger.Warn("cannot read the log; trying again", "error", err)
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
		}
		backoff = min(2*backoff, lastBackoff)
	}
}

func (l *Log) consume(ctx context.Context) error {
	stream, err := l.verifyNext(ctx)
	if err != nil {
		return err
	}
	end := stream.CachedInfo().State.LastSeq
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       l.position().sequence + 1,
		InactiveThreshold: 30 * time.Second,
		MaxResetAttempts:  1, // Follow does the retrying, and verifies first
	})
	if err != nil {
		return err
	}
	verified := consumer.CachedInfo().Name
	messages, err := consumer.Messages(jetstream.PullMaxBytes(16 << 20))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for {
		if l.position().sequence >= end {
			l.markCaughtUp()
		}
		message, err := messages.Next(jetstream.NextMaxWait(idleCheck))
		if errors.Is(err, nats.ErrTimeout) {
			if _, err := l.verifyNext(ctx); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return err
		}
		meta, err := message.Metadata()
		if err != nil {
			return err
		}
		// The client replaces its consumer by itself after any interruption.
		if meta.Consumer != verified {
			if _, err := l.verify(ctx); err != nil {
				return err
			}
			verified = meta.Consumer
		}
		if err := l.apply(meta.Sequence.Stream, message.Data()); err != nil {
			return fmt.Errorf("%w: %w", ErrBroken, err)
		}
	}
}

// verify returns the stream if it still holds the last record that was folded.
func (l *Log) verify(ctx context.Context) (jetstream.Stream, error) {
	at := l.position()
	stream, err := l.stream(ctx, at.identity == "")
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("%w: stream %s was deleted; restart every service to rebuild it from the cluster", ErrBroken, Stream)
	} else if err != nil {
		return nil, err
	}
	identity := stream.CachedInfo().Config.Metadata[identityKey]
	switch {
	case identity == "":
		return nil, fmt.Errorf("%w: stream %s was not created by Usher", ErrBroken, Stream)
	case at.identity == "":
		l.mu.Lock()
		defer l.mu.Unlock()
		l.cursor.identity = identity
		return stream, nil
	case identity != at.identity:
		return nil, fmt.Errorf("%w: stream %s was replaced by another; restart every service", ErrBroken, Stream)
	case at.sequence == 0:
		return stream, nil
	}
	stored, err := stream.GetMsg(ctx, at.sequence)
	missing := errors.Is(err, jetstream.ErrMsgNotFound)
	if missing && at.sequence <= stream.CachedInfo().State.LastSeq {
		return nil, gapAt(at.sequence)
	}
	if missing || err == nil && !bytes.Equal(stored.Data, at.record) {
		return nil, fmt.Errorf("%w: record %d is not the one that was read, so the log was rewound; restart every service", ErrBroken, at.sequence)
	}
	return stream, err
}

// verifyNext is verify, and also finds a gap that no later record would reveal.
func (l *Log) verifyNext(ctx context.Context) (jetstream.Stream, error) {
	stream, err := l.verify(ctx)
	next := l.position().sequence + 1
	if err != nil || next > stream.CachedInfo().State.LastSeq {
		return stream, err
	}
	if _, err = stream.GetMsg(ctx, next); errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, gapAt(next)
	}
	return stream, err
}

func gapAt(sequence uint64) error {
	return fmt.Errorf("%w: record %d was purged or lost: the log has a gap", ErrBroken, sequence)
}

func (l *Log) apply(sequence uint64, record []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	effects, err := l.state.Apply(sequence, record)
	if err != nil {
		return err
	}
	l.cursor.sequence, l.cursor.record = sequence, record
	for observer := range l.observers {
		(*observer)(l.state, effects)
	}
	close(l.advanced)
	l.advanced = make(chan struct{})
	return nil
}

func (l *Log) position() cursor {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.cursor
}

func (l *Log) markCaughtUp() {
	select {
	case <-l.caughtUp:
	default:
		close(l.caughtUp)
	}
}
