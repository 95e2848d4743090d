package eventlog

import (
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Batch is the content of one record.
type Batch struct {
	// Time is the writer's clock when it observed or decided. Zero means now.
	Time time.Time
	// Basis is the state that its decisions were made from.
	Basis *logv1.Basis
	// Settled is what the scheduler was given with it.
	Settled uint64
	Events  []*logv1.Event
	size    int
}

// Add appends events, which then take effect together.
func (b *Batch) Add(events ...*logv1.Event) {
	for _, event := range events {
		b.Events = append(b.Events, event)
		b.size += proto.Size(event)
	}
}

// Full reports whether the batch should be appended before more is added.
func (b *Batch) Full() bool { return b.size >= state.FullRecord }

// Encode returns the record, with the trace context of its own append.
func (b *Batch) Encode(traceParent string) ([]byte, error) {
	at := b.Time
	if at.IsZero() {
		at = time.Now()
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&logv1.Record{
		Format: state.Format, TimeUnixNano: at.UnixNano(), TraceParent: traceParent, Basis: b.Basis, Settled: b.Settled, Events: b.Events,
	})
}
