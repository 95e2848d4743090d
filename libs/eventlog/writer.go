package eventlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Role is who writes. One leader at a time holds each.
type Role string

// The writer roles. Queue-sync's is that of its only shard.
const (
	Ingest    Role = "ingest"
	Admission Role = "admission"
	QueueSync Role = "queue-sync.0"
)

// ErrFenced means that another writer has taken over the role.
var ErrFenced = errors.New("another leader has written to the log")

const (
	// batchBytes is when a Batch is full. One more event, which ingest keeps
	// small, still leaves the record well below NATS's limit of 1 MiB.
	batchBytes = 256 << 10

	// maxSkew is how far a writer's clock may be from NATS's. Log time never runs
	// backwards, so one record from the future would stop it for everyone.
	maxSkew = 10 * time.Second

	appendTimeout = 10 * time.Second
)

// Batch is the content of one record.
type Batch struct {
	// Time is the writer's clock when it observed or decided. Zero means now.
	Time time.Time
	// Basis is the state that its decisions were made from.
	Basis *logv1.Basis
	// Cause is the trace context of the record that led to this one, if any.
	Cause  string
	Events []*logv1.Event
	size   int
}

// Add appends events, which then take effect together.
func (b *Batch) Add(events ...*logv1.Event) {
	for _, event := range events {
		b.Events = append(b.Events, event)
		b.size += proto.Size(event)
	}
}

// Full reports whether the batch should be appended before more is added.
func (b *Batch) Full() bool { return b.size >= batchBytes }

// Writer appends for one term of one role.
type Writer struct {
	log     *Log
	subject string
	checked time.Time // when our clock was last compared with NATS's

	mu    sync.Mutex
	last  uint64 // the subject's newest record, as far as this term knows
	spent error
	// verified is the connection's count of reconnections when the history was last checked.
	verified uint64
}

// Claim starts a term: it fences the role's earlier writers and returns once the
// fold has all that they wrote. Only admission passes a policy.
func (l *Log) Claim(ctx context.Context, role Role, policy *logv1.Policy) (*Writer, error) {
	if err := l.AwaitCaughtUp(ctx); err != nil {
		return nil, err
	}
	asked, reconnects := time.Now(), l.conn.Stats().Reconnects
	stream, err := l.verify(ctx)
	if err != nil {
		return nil, err
	}
	w := &Writer{log: l, subject: subjectPrefix + string(role), checked: time.Now(), verified: reconnects}
	if theirs := stream.CachedInfo().TimeStamp; theirs.Before(asked.Add(-maxSkew)) || theirs.After(w.checked.Add(maxSkew)) {
		return nil, fmt.Errorf("this machine's clock says %s and NATS's says %s: they may differ by %s at most",
			w.checked.UTC().Format(time.RFC3339), theirs.UTC().Format(time.RFC3339), maxSkew)
	}
	switch last, err := stream.GetLastMsgForSubject(ctx, w.subject); {
	case err == nil:
		w.last = last.Sequence
	case !errors.Is(err, jetstream.ErrMsgNotFound):
		return nil, fmt.Errorf("read the last record of %s: %w", role, err)
	}
	machine, _ := os.Hostname() // only people read it
	started := &logv1.TermStarted{Role: string(role), Holder: fmt.Sprintf("%s/%d", machine, os.Getpid()), Policy: policy}
	if err := w.Append(ctx, Batch{Events: []*logv1.Event{{Kind: &logv1.Event_TermStarted{TermStarted: started}}}}); err != nil {
		return nil, err
	}
	return w, nil
}

// Append stores a record and returns once this process has folded it. After an
// error the record may or may not be in the log, and the term must end.
func (w *Writer) Append(ctx context.Context, batch Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.spent != nil {
		return w.spent
	}
	if err := w.append(ctx, batch); err != nil {
		w.spent = fmt.Errorf("append to the log: %w", err)
	}
	return w.spent
}

func (w *Writer) append(ctx context.Context, batch Batch) error {
	now := time.Now()
	// Round(0) drops the monotonic reading, so this is how far the clock was set.
	if jump := now.Round(0).Sub(w.checked.Round(0)) - now.Sub(w.checked); jump.Abs() > maxSkew {
		return fmt.Errorf("this machine's clock jumped by %s", jump.Round(time.Second))
	}
	if err := w.checkConnection(ctx); err != nil {
		return err
	}
	if batch.Time.IsZero() {
		batch.Time = now
	}

	const traceParent = "traceparent"
	carrier := propagation.MapCarrier{traceParent: batch.Cause}
	ctx, span := w.log.service.Tracer.Start(propagation.TraceContext{}.Extract(ctx, carrier), "append")
	defer span.End()
	propagation.TraceContext{}.Inject(ctx, carrier)

	data, err := proto.Marshal(&logv1.Record{
		Format: state.Format, TimeUnixNano: batch.Time.UnixNano(), TraceParent: carrier[traceParent], Basis: batch.Basis, Events: batch.Events,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	ack, err := w.log.js.PublishMsg(ctx, &nats.Msg{Subject: w.subject, Data: data},
		jetstream.WithExpectStream(Stream), jetstream.WithExpectLastSequencePerSubject(w.last))
	if isConflict(err) {
		return ErrFenced
	} else if err != nil {
		return err
	}
	w.last = ack.Sequence
	return w.log.Await(ctx, func(s *state.State) bool { return s.Sequence >= ack.Sequence })
}

// checkConnection fails if NATS is away, or has come back with another history.
func (w *Writer) checkConnection(ctx context.Context) error {
	if err := w.log.conn.check(); err != nil {
		return err
	}
	reconnects := w.log.conn.Stats().Reconnects
	if reconnects == w.verified {
		return nil
	}
	w.verified = reconnects
	_, err := w.log.verify(ctx)
	return err
}

// isConflict knows both forms: a replicated stream has its own for a rival's
// append that is still in flight.
func isConflict(err error) bool {
	const inFlight jetstream.ErrorCode = 10164
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == inFlight)
}
