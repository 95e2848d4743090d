package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
)

var (
	// ErrFenced means that the role's last record is not this term's.
	ErrFenced = errors.New("another leader has written to the log, or this one's last record was trimmed")
	// ErrNotStored means that NATS is there, and does not store records.
	ErrNotStored = errors.New("NATS cannot store records; is its disk full?")
)

const (
	// maxSkew is how far a writer's clock may be from NATS's. Log time never runs
	// backwards, so one record from the future would stop it for everyone.
	maxSkew     = 10 * time.Second
	skewRecheck = 30 * time.Second

	ackTimeout    = 5 * time.Second
	appendTimeout = 3 * ackTimeout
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

func (w *writer) publish(ctx context.Context, batch Batch) (err error) {
	// Round(0) drops the monotonic reading, so this is how far the clock was set.
	now := time.Now()
	if jump := now.Round(0).Sub(w.checked.Round(0)) - now.Sub(w.checked); jump.Abs() > maxSkew {
		return fmt.Errorf("this machine's clock jumped by %s", jump.Round(time.Second))
	}
	if err := w.checkHistory(ctx); err != nil {
		return err
	}

	// A record serves many jobs, so it has a trace of its own. Heartbeats' would drown the rest.
	if len(batch.Events) != 1 || batch.Events[0].GetHeartbeat() == nil {
		var span trace.Span
		ctx, span = w.log.service.Tracer.Start(ctx, "append", "", trace.WithSpanKind(trace.SpanKindProducer),
			trace.WithAttributes(attribute.Int("usher.log.events", len(batch.Events))))
		defer func() { telemetry.End(span, err) }()
	}

	data, err := batch.Encode(telemetry.TraceParent(ctx))
	if err != nil {
		return err
	}
	acked, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	ack, err := w.log.js.PublishMsg(acked, &nats.Msg{Subject: w.subject, Data: data},
		jetstream.WithExpectStream(Stream), jetstream.WithExpectLastSequencePerSubject(w.last))
	if err != nil {
		return w.explain(ctx, err)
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
	_, err := w.log.verify(ctx, w.history.trail)
	return err
}

var (
	// A replicated stream has a code of its own for a rival's append that is still in flight.
	conflictCodes = []jetstream.ErrorCode{jetstream.JSErrCodeStreamWrongLastSequence, 10164}
	// These are for the limits of the account, the server, its storage and the stream.
	fullCodes = []jetstream.ErrorCode{10002, 10023, 10047, 10077}
)

func (w *writer) explain(ctx context.Context, err error) error {
	switch refusal, refused := errors.AsType[*jetstream.APIError](err); {
	case refused && slices.Contains(conflictCodes, refusal.ErrorCode):
		return ErrFenced
	case refused && slices.Contains(fullCodes, refusal.ErrorCode):
		err = fmt.Errorf("%w (%s)", ErrNotStored, refusal.Description)
	case errors.Is(err, context.DeadlineExceeded) && w.answersReads(ctx):
		// That is all that a client sees of a write error, and it lasts until NATS restarts.
		err = fmt.Errorf("%w (it answers reads but not appends: see its own log, and restart it once there is room)", ErrNotStored)
	default:
		return err
	}
	w.log.storage.Report(err)
	return err
}

// answersReads reports whether NATS can be asked for this writer's last record, and has no newer one.
func (w *writer) answersReads(ctx context.Context) bool {
	stream, err := w.log.verify(ctx, w.history.trail)
	if err != nil {
		return false
	}
	last, err := lastOn(ctx, stream, w.subject)
	return err == nil && last == w.last
}

// lastOn returns the sequence of a subject's newest record, or zero.
func lastOn(ctx context.Context, stream jetstream.Stream, subject string) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	last, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("read the last record of %s: %w", subject, err)
	}
	return last.Sequence, nil
}

// checkSkew compares NATS's clock with ours just before and after it was read.
func checkSkew(before, theirs, after time.Time) error {
	if theirs.Before(before.Add(-maxSkew)) || theirs.After(after.Add(maxSkew)) {
		return fmt.Errorf("this machine's clock says %s and NATS's says %s: they may differ by %s at most",
			after.UTC().Format(time.RFC3339), theirs.UTC().Format(time.RFC3339), maxSkew)
	}
	return nil
}
