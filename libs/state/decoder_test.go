package state

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// fillAtRandom sets most fields, whatever the definitions now have.
func fillAtRandom(m protoreflect.Message, random *rand.Rand) {
	value := func(field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
		switch n := random.Int32N(3); field.Kind() {
		case protoreflect.MessageKind:
			fillAtRandom(empty.Message(), random)
			return empty
		case protoreflect.StringKind:
			return protoreflect.ValueOf("é" + strconv.Itoa(int(n)))
		case protoreflect.BytesKind:
			return protoreflect.ValueOf([]byte{byte(n)})
		case protoreflect.BoolKind:
			return protoreflect.ValueOf(n > 0)
		case protoreflect.EnumKind:
			return protoreflect.ValueOf(protoreflect.EnumNumber(n))
		case protoreflect.DoubleKind:
			return protoreflect.ValueOf(random.NormFloat64())
		case protoreflect.Int32Kind:
			return protoreflect.ValueOf(int32(random.Uint32()))
		case protoreflect.Uint32Kind:
			return protoreflect.ValueOf(random.Uint32())
		case protoreflect.Int64Kind:
			return protoreflect.ValueOf(int64(random.Uint64()))
		}
		return protoreflect.ValueOf(random.Uint64())
	}
	fields := m.Descriptor().Fields()
	for _, i := range random.Perm(fields.Len()) {
		switch field := fields.Get(i); {
		case field.IsMap(), random.IntN(4) == 0:
		case field.IsList():
			list := m.Mutable(field).List()
			list.Append(value(field, list.NewElement()))
		default:
			m.Set(field, value(field, m.NewField(field)))
		}
	}
}

// randomInputs returns a record and a snapshot that have the messages which the decoder reads itself.
func randomInputs(t testing.TB, random *rand.Rand) (inputs [2][]byte) {
	filled := func(m proto.Message) proto.Message { fillAtRandom(m.ProtoReflect(), random); return m }
	job := filled(&logv1.Object{}).(*logv1.Object)
	job.Kind = &logv1.Object_Workload{Workload: filled(&logv1.Workload{}).(*logv1.Workload)}
	r := filled(&logv1.Record{}).(*logv1.Record)
	r.Events = append(r.Events, observed(job),
		&logv1.Event{Kind: &logv1.Event_Gone{Gone: filled(&logv1.Gone{}).(*logv1.Gone)}},
		&logv1.Event{Kind: &logv1.Event_Admitted{Admitted: filled(&logv1.Admitted{}).(*logv1.Admitted)}})
	saved := filled(&logv1.WorkloadState{}).(*logv1.WorkloadState)
	saved.Object = job
	for i, m := range []proto.Message{r, &logv1.Snapshot{Format: 1, Workloads: []*logv1.WorkloadState{saved}}} {
		var err error
		if inputs[i], err = proto.Marshal(m); err != nil {
			t.Fatal(err)
		}
	}
	return inputs
}

// agrees reports whether the decoder needed no help.
func agrees[M proto.Message](t *testing.T, d *decoder, data []byte, got, want M, read func(*decoder, []byte, M)) (alone bool) {
	t.Helper()
	err := decode(d, data, got, func(d *decoder, data []byte, m M) { read(d, data, m); alone = !d.failed })
	if wantErr := proto.Unmarshal(data, want); (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
		t.Fatalf("%x gives\n%v (%v), and the library\n%v (%v)", data, got, err, want, wantErr)
	}
	return alone
}

func agreesOnBoth(t *testing.T, d *decoder, data []byte) (alone [2]bool) {
	t.Helper()
	return [2]bool{
		agrees(t, d, data, &logv1.Record{}, &logv1.Record{}, (*decoder).record),
		agrees(t, d, data, &logv1.Snapshot{}, &logv1.Snapshot{}, (*decoder).snapshot),
	}
}

// One decoder reads them all, so whatever a bad input left in its pools would show.
func TestTheDecoderAgreesWithTheLibrary(t *testing.T) {
	d, random := &decoder{}, rand.New(rand.NewPCG(1, 1))
	for range 200 {
		for kind, data := range randomInputs(t, random) {
			for range 10 {
				damaged := slices.Clone(data)
				damaged[random.IntN(len(data))] ^= 1 << random.IntN(8)
				agreesOnBoth(t, d, damaged)
				agreesOnBoth(t, d, damaged)
			}
			if !agreesOnBoth(t, d, data)[kind] {
				t.Fatalf("%x was left to the library", data)
			}
		}
	}
}

func TestTheDecoderMergesRepeatedMessages(t *testing.T) {
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, delimited), slices.Concat(parts...))
	}
	name, podSet := field(1, []byte("main")), field(2)
	workload := field(11, field(4, name))
	d := &decoder{}
	for _, data := range [][]byte{
		field(5, field(2, field(11, field(4, name), field(4, podSet)))),
		field(5, field(2, workload, field(11, field(4, podSet)))),
		field(5, field(2, workload, field(12), field(11))),
		field(5, field(2, workload), field(2, name)),
		field(5, field(8, field(3, name), field(3, field(3)))),
		field(14, field(1, workload), field(1, name)),
		field(5, field(2, workload)),
	} {
		agreesOnBoth(t, d, data)
	}
}

func TestEqualDemandsAreSharedAndThenForgotten(t *testing.T) {
	job := func(uid, queue string) *logv1.Event {
		return observed(&logv1.Object{Uid: uid, Version: "1", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{Demand: &logv1.Demand{Queue: queue}}}})
	}
	s := New()
	apply(t, s, record(noon, job("a", "main"), job("b", "main")))
	if s.Workload("a").Fact.Demand != s.Workload("b").Fact.Demand {
		t.Error("equal demands are two messages")
	}
	apply(t, s, record(noon, job("large", string(make([]byte, 1<<20))), gone("large", "")))
	if len(s.decoder.demands.values) > 0 {
		t.Error("a large demand outlived its workload")
	}
	if apply(t, s, record(noon, job("c", "main"))); s.Workload("c").Shape() != s.Workload("a").Shape() {
		t.Error("equal demands have two shapes")
	}
	if apply(t, s, record(noon, gone("a", ""), gone("b", ""), gone("c", ""))); len(s.shapes) > 0 {
		t.Error("a shape outlived its workloads")
	}
}

func FuzzDecoder(f *testing.F) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5 {
		for _, data := range randomInputs(f, random) {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) { agreesOnBoth(t, &decoder{}, data) })
}
