package audit_test

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// forge puts a record in the place of one, and mends the digests after it as a forger would.
func forge(honest logtest.Records, at int, forged []byte) logtest.Records {
	records, digests := slices.Clone(honest), []state.Digest{{}}
	records[at] = forged
	for i := range records {
		if record := new(logv1.Record); i >= at && proto.Unmarshal(records[i], record) == nil && record.Basis != nil && record.Basis.Sequence <= uint64(i) {
			record.Basis.Digest = digests[record.Basis.Sequence][:]
			records[i], _ = proto.MarshalOptions{Deterministic: true}.Marshal(record)
		}
		digests = append(digests, digests[i].With(records[i]))
	}
	return records
}

// askEverything may get any answer but a crash.
func askEverything(t *testing.T, source replay.Source, describeAt uint64) {
	_, _ = audit.Verify(t.Context(), source, replay.Span{})
	_, _ = audit.Stories(t.Context(), source, replay.Span{}, "a", "train", 10)
	_, _ = audit.MeasureUsage(t.Context(), source, replay.Span{}, audit.Grouping{Flavor: true})
	var noticer audit.Noticer
	_, _ = replay.Fold(t.Context(), source, replay.Span{}, func(step replay.Step) error {
		for _, notice := range noticer.Notices(step) {
			audit.Summarize(notice)
		}
		if step.State.Sequence == describeAt {
			audit.Describe(step.State, nil, 10)
		}
		return nil
	})
}

func FuzzRecord(f *testing.F) {
	honest := logtest.NewYear(f)
	kept := audit.Seal{Sequence: honest.State.Sequence, Digest: honest.State.Digest}
	for i, record := range honest.Records {
		f.Add(uint8(i), record)
	}
	f.Fuzz(func(t *testing.T, place uint8, forged []byte) {
		at := int(place) % len(honest.Records)
		records := forge(honest.Records, at, forged)
		report, err := audit.Verify(t.Context(), records, replay.Span{}, kept)
		if changed := !slices.EqualFunc(records, honest.Records, bytes.Equal); err == nil && report.Verified == changed {
			t.Errorf("changed: %t, and %+v", changed, report)
		}
		askEverything(t, records, uint64(at+1))
	})
}

// vary changes one field of m after another, at any depth, and calls try with each change in
// place. Random bytes seldom get this far into a message.
func vary(m protoreflect.Message, try func()) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.IsMap() || field.Kind() == protoreflect.BytesKind || field.ContainingOneof() != nil && !m.Has(field) {
			continue
		}
		old, had := m.Get(field), m.Has(field)
		for _, value := range oddValues(m, field) {
			m.Set(field, value)
			try()
		}
		if m.Clear(field); !had {
			continue
		}
		try()
		switch m.Set(field, old); {
		case field.Message() == nil:
		case field.IsList():
			for j := range old.List().Len() {
				vary(m.Get(field).List().Get(j).Message(), try)
			}
		default:
			vary(old.Message(), try)
		}
	}
}

func oddValues(m protoreflect.Message, field protoreflect.FieldDescriptor) []protoreflect.Value {
	of := protoreflect.ValueOf
	if field.IsList() {
		longer := m.NewField(field).List()
		for j := range m.Get(field).List().Len() {
			longer.Append(m.Get(field).List().Get(j))
			longer.Append(m.Get(field).List().Get(j))
		}
		if longer.Len() == 0 {
			longer.Append(longer.NewElement())
		}
		return []protoreflect.Value{of(longer)}
	}
	switch field.Kind() {
	case protoreflect.MessageKind:
		return []protoreflect.Value{m.NewField(field)}
	case protoreflect.BoolKind:
		return []protoreflect.Value{of(true)}
	case protoreflect.StringKind:
		return []protoreflect.Value{of("Job:a:train")}
	case protoreflect.Int32Kind:
		return []protoreflect.Value{of(int32(math.MinInt32))}
	case protoreflect.Int64Kind:
		return []protoreflect.Value{of(int64(-1)), of(int64(math.MaxInt64))}
	case protoreflect.DoubleKind:
		return []protoreflect.Value{of(math.NaN())}
	}
	return nil
}

// from is the records after a snapshot.
type from struct {
	snapshot *logv1.Snapshot
	logtest.Records
}

func (f from) Scan(ctx context.Context, _ replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	start, err := state.Restore(proto.CloneOf(f.snapshot))
	if err == nil {
		err = visit(replay.Entry{Sequence: start.Sequence, State: start})
	}
	for i := f.snapshot.Sequence; err == nil && i < uint64(len(f.Records)); i++ {
		err = visit(replay.Entry{Sequence: i + 1, Record: f.Records[i]})
	}
	return time.Time{}, cmp.Or(err, ctx.Err())
}

func TestNoOddFieldCrashesAReader(t *testing.T) {
	honest := logtest.NewYear(t).Records[:26]
	const preemption = 22
	_, err := replay.Fold(t.Context(), honest, replay.Span{}, func(step replay.Step) error {
		at := step.State.Sequence
		if at == preemption {
			snapshot := proto.CloneOf(step.State.Snapshot())
			vary(snapshot.ProtoReflect(), func() { askEverything(t, from{snapshot, honest}, at) })
		}
		if slices.Contains([]uint64{1, 4, 18, 19, 21, preemption}, at) { // one of each kind
			record := proto.CloneOf(step.Effects.Record)
			vary(record.ProtoReflect(), func() {
				forged, err := proto.Marshal(record)
				must(t, err)
				askEverything(t, forge(honest, int(at-1), forged), at)
			})
		}
		return nil
	})
	must(t, err)
}
