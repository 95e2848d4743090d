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
	"go.opentelemetry.io/otel/propagation"

	"usher.dev/usher/libs/state"
)

var (
	// ErrFenced means that the role's last record is not this term's.
	ErrFenced = errors.New("another leader has written to the log, or this one's last record was trimmed")
	// ErrNotStored means that NATS answered, and would not store a record.
	ErrNotStored = errors.New("NATS cannot store records; is its disk full?")
)

const (
	// maxSkew is how far a writer's clock may be from NATS's. Log time never runs
	// backwards, so one record from the future would stop it for everyone.
	maxSkew = 10 * time.Second

	appendTimeout = 10 * time.Second
)

// writer appends for one term of one role.
type writer struct {
	log     *Log
	history *history
	subject string
	checked time.Time // when our clock was last compared with NATS's

	mu    sync.Mutex
	last  uint64 // the subject's newest record, as far as this term knows
	spent error
	// verified is the connection's count of reconnections when the history was last checked.
	verified uint64
}

func (w *writer) append(ctx context.Context, batch Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.spent != nil {
		return w.spent
	}
	ctx, unbind := w.history.bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	if err := w.publish(ctx, batch); err != nil {
		w.spent = fmt.Errorf("append to the log: %w", err)
	}
	return w.spent
}

func (w *writer) publish(ctx context.Context, batch Batch) error {
	// Round(0) drops the monotonic reading, so this is how far the clock was set.
	now := time.Now()
	if jump := now.Round(0).Sub(w.checked.Round(0)) - now.Sub(w.checked); jump.Abs() > maxSkew {
		return fmt.Errorf("this machine's clock jumped by %s", jump.Round(time.Second))
	}
	if err := w.checkHistory(ctx); err != nil {
		return err
	}

	const traceParent = "traceparent"
	carrier := propagation.MapCarrier{traceParent: batch.Cause}
	ctx, span := w.log.service.Tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier), "append")
	defer span.End()
	propagation.TraceContext{}.Inject(ctx, carrier)

	data, err := batch.Encode(carrier[traceParent])
	if err != nil {
		return err
	}
	ack, err := w.log.js.PublishMsg(ctx, &nats.Msg{Subject: w.subject, Data: data},
		jetstream.WithExpectStream(Stream), jetstream.WithExpectLastSequencePerSubject(w.last))
	if refusal, refused := errors.AsType[*jetstream.APIError](err); refused {
		return w.explain(refusal)
	} else if err != nil {
		return err
	}
	w.last = ack.Sequence
	return w.history.Await(ctx, func(s *state.State) bool { return s.Sequence >= ack.Sequence })
}

// checkHistory fails if NATS is away, or has come back with another history.
func (w *writer) checkHistory(ctx context.Context) error {
	if err := cmp.Or(context.Cause(w.history.valid), w.log.conn.check()); err != nil {
		return err
	}
	reconnects := w.log.conn.Stats().Reconnects
	if reconnects == w.verified {
		return nil
	}
	w.verified = reconnects
	_, err := w.log.verify(ctx, w.history)
	return err
}

func (w *writer) explain(refusal *jetstream.APIError) error {
	// A replicated stream has a code of its own for a rival's append that is still in flight.
	const inFlight jetstream.ErrorCode = 10164
	if refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == inFlight {
		return ErrFenced
	}
	err := fmt.Errorf("%w (%s)", ErrNotStored, refusal.Description)
	w.log.storage.Report(err)
	return err
}

// checkSkew compares NATS's clock with ours just before and after it was read.
func checkSkew(before, theirs, after time.Time) error {
	if theirs.Before(before.Add(-maxSkew)) || theirs.After(after.Add(maxSkew)) {
		return fmt.Errorf("this machine's clock says %s and NATS's says %s: they may differ by %s at most",
			after.UTC().Format(time.RFC3339), theirs.UTC().Format(time.RFC3339), maxSkew)
	}
	return nil
}
