package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/state"
)

const (
	// idleCheck is how long a reader accepts silence before it checks the stream. A
	// purge tells no consumer.
	idleCheck = 10 * time.Second
	// consumerHeartbeat finds a consumer that was lost with its server.
	consumerHeartbeat = 2 * time.Second
	// consumerLife is how long the consumer of a dead reader lingers, and holds back trimming.
	consumerLife = 30 * time.Second

	// With a limit on bytes alone, the client would set aside room for a million records.
	pullRecords, pullBytes = 1024, 16 << 20

	firstBackoff = 50 * time.Millisecond
	lastBackoff  = time.Second
	// lastReloadBackoff is longer, since each try at a damaged log reads a whole snapshot.
	lastReloadBackoff = 10 * time.Second
)

// Follow folds the log until ctx ends. It outlasts outages of NATS, and starts again
// if the log is lost or rewound. It returns an error only for a record from a newer Usher.
func (l *Log) Follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { l.watchLag(ctx) })

	var h *history
	for backoff := firstBackoff; ; {
		var err error
		if h == nil {
			h, err = l.load(ctx)
		}
		if err == nil {
			err = l.consume(ctx, h.trail, func() { l.serve(h); backoff = firstBackoff })
		}
		longest := lastBackoff
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, state.ErrTooNew):
			return err
		case !errors.Is(err, ErrBroken):
			l.nats.Report(err)
		case h == l.served(): // it had caught up, so what the log now holds may be sound
			l.service.Logger.Error("starting again from the log as it now is", "error", err)
			l.metrics.reloads.Add(ctx, 1, l.metrics.labels)
			h = nil
		default: // a fresh start has failed too
			l.nats.Report(nil)
			l.storage.Report(fmt.Errorf("%w; restore a backup, or delete stream %s to have it rebuilt from the cluster", err, Stream))
			h, longest = nil, lastReloadBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
		}
		backoff = min(2*backoff, longest)
	}
}

// consume reads through one consumer, until any interruption. The client's ordered
// consumer would carry on by itself, and so onto whatever history it found.
func (l *Log) consume(ctx context.Context, t *trail, caughtUp func()) error {
	ctx, unbind := t.bind(ctx)
	defer unbind()
	ctx, unwatch := l.conn.whileUp(ctx)
	defer unwatch()

	// A consumer ends with its stream, so what is verified after this is what it reads.
	at, _ := t.position()
	consumer, createErr := l.js.CreateConsumer(ctx, Stream, jetstream.ConsumerConfig{
		Description: "usher-" + l.service.Name, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: at + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: consumerLife, Metadata: signature(l.service.Name),
	})
	if createErr == nil {
		defer l.deleteConsumer(ctx, consumer.CachedInfo().Name)
	}
	stream, err := l.verify(ctx, t)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	} else if createErr != nil {
		return fmt.Errorf("create a consumer: %w", createErr)
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(pullRecords, pullBytes), jetstream.PullHeartbeat(consumerHeartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	l.nats.Report(nil)

	for end := stream.CachedInfo().State.LastSeq; at < end; at++ {
		if err := l.takeNext(ctx, t, messages, at+1); err != nil {
			return err
		}
	}
	caughtUp()
	for ; ; at++ {
		if err := l.takeNext(ctx, t, messages, at+1); err != nil {
			return err
		}
		l.storage.Report(nil) // someone could write
	}
}

func (l *Log) takeNext(ctx context.Context, t *trail, messages jetstream.MessagesContext, sequence uint64) error {
	message, err := messages.Next(jetstream.NextMaxWait(idleCheck))
	for overdue := false; errors.Is(err, nats.ErrTimeout); {
		if overdue { // its server sends heartbeats, but has stopped following the stream's leader
			return fmt.Errorf("record %d is in the log, and does not arrive", sequence)
		}
		var stream jetstream.Stream
		if stream, err = l.verify(ctx, t); err != nil {
			break
		}
		wait := idleCheck
		if overdue = stream.CachedInfo().State.LastSeq >= sequence; overdue {
			wait = requestTimeout
		}
		message, err = messages.Next(jetstream.NextMaxWait(wait))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("read the log: %w", err)
	}
	meta, err := message.Metadata()
	if err != nil {
		return err
	}
	if meta.Sequence.Stream != sequence {
		if _, err := l.verify(ctx, t); err != nil {
			return err
		}
		return fmt.Errorf("record %d was not delivered", sequence)
	}
	if err := t.take(ctx, sequence, message); err != nil {
		t.abandon(err)
		return context.Cause(t.valid)
	}
	return nil
}

func (l *Log) deleteConsumer(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.js.DeleteConsumer(ctx, Stream, name) // it expires if this fails
}
