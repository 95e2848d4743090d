package state

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// How the fold behaves is tested in libs/scheduler, by scripts and random histories.
// Here is what those cannot say.

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func record(at time.Time, events ...*logv1.Event) *logv1.Record {
	return &logv1.Record{Format: Format, TimeUnixNano: at.UnixNano(), Events: events}
}

func marshal(t *testing.T, r *logv1.Record) []byte {
	t.Helper()
	data, err := proto.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func apply(t *testing.T, s *State, r *logv1.Record) Effects {
	t.Helper()
	effects, err := s.Apply(s.Sequence+1, marshal(t, r))
	if err != nil {
		t.Fatal(err)
	}
	return effects
}

func observed(o *logv1.Object) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}}
}

func flavorAt(version string) *logv1.Object {
	return &logv1.Object{Uid: "f", Name: "spot", Version: version, Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}}
}

// withFutureField gives m a field that this code does not know.
func withFutureField[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	return m
}

func TestApplyRefusesARecordWhole(t *testing.T) {
	// Each bad record starts with a good event and a later time, which must leave no trace.
	spoiled := func(spoil func(*logv1.Record)) []byte {
		r := record(noon.Add(time.Hour), observed(flavorAt("1")))
		spoil(r)
		return marshal(t, r)
	}
	endingIn := func(event *logv1.Event) []byte {
		return spoiled(func(r *logv1.Record) { r.Events = append(r.Events, event) })
	}
	good := spoiled(func(*logv1.Record) {})
	lopsided := &logv1.ClusterQueue{ResourceGroups: []*logv1.ResourceGroup{{
		Resources: []string{"cpu", "memory"}, Flavors: []*logv1.FlavorQuota{{Flavor: "spot", Nominal: []int64{1}}},
	}}}
	for _, test := range []struct {
		name     string
		sequence uint64
		data     []byte
		want     string
	}{
		{"gap", 3, good, "record 3: expected record 2: the log has a gap"},
		{"sequence repeated", 1, good, "record 1: expected record 2"},
		{"not protobuf", 2, []byte("hello, world"), "not an Usher record"},
		{"truncated", 2, good[:len(good)-1], "not an Usher record"},
		{"empty", 2, nil, "it names no format"},
		{"newer format", 2, spoiled(func(r *logv1.Record) { r.Format++ }), "it has format 2 and this Usher reads up to 1: upgrade"},
		{"unknown event", 2, endingIn(withFutureField(&logv1.Event{})), "event 1: its kind is unknown"},
		{"unknown object", 2, endingIn(observed(withFutureField(&logv1.Object{Uid: "x"}))), "event 1: its kind is unknown"},
		{
			"foreign basis", 2, spoiled(func(r *logv1.Record) { r.Basis = &logv1.Basis{Sequence: 1, Digest: make([]byte, sha256.Size)} }),
			"its writer read another history up to record 1",
		},
		{
			"basis in the future", 2, spoiled(func(r *logv1.Record) { r.Basis = &logv1.Basis{Sequence: 2} }),
			"its writer read another history up to record 2",
		},
		{
			"no half-life", 2,
			endingIn(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{
				Policy: &logv1.Policy{FairSharing: &logv1.FairSharing{SamplingIntervalNanos: 1}},
			}}}),
			"half-life and sampling interval must be positive",
		},
		{
			"quota missing", 2, endingIn(observed(&logv1.Object{Uid: "q", Kind: &logv1.Object_ClusterQueue{ClusterQueue: lopsided}})),
			"flavor spot has 1 quotas for 2 resources",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := New()
			apply(t, s, record(noon))
			before := *s
			if _, err := s.Apply(test.sequence, test.data); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got error %v, want one with %q", err, test.want)
			}
			// The copy shares the state's maps, so the flavor is looked for as well.
			if !reflect.DeepEqual(&before, s) || s.Object("f") != nil {
				t.Error("the state changed")
			}
			if _, err := s.Apply(2, good); err != nil {
				t.Errorf("a good record in its place: %v", err)
			}
		})
	}
}

func TestFieldsAddedLaterAreIgnored(t *testing.T) {
	s := New()
	apply(t, s, withFutureField(record(noon, observed(withFutureField(flavorAt("1"))))))
	if s.Flavor("spot") == nil {
		t.Error("the flavor was not folded")
	}
}

func TestDigestChainsTheStoredBytes(t *testing.T) {
	s := New()
	var want Digest
	for i := range 3 {
		r := record(noon.Add(time.Duration(i)))
		apply(t, s, r)
		if want = sha256.Sum256(slices.Concat(want[:], marshal(t, r))); s.Digest != want {
			t.Fatalf("digest %d is %x, want %x", s.Sequence, s.Digest, want)
		}
	}
}

func TestAnyTrueBasisIsAccepted(t *testing.T) {
	// From the empty log, at every distance up to and beyond the digests that are kept.
	for _, first := range []int{0, 1} {
		s := New()
		for range first {
			apply(t, s, record(noon))
		}
		r := record(noon)
		r.Basis = s.Basis()
		for range 2*basisWindow + 2 {
			apply(t, s, r)
		}
	}
}

func TestTimeNeverRunsBackwards(t *testing.T) {
	s := New()
	for _, step := range []struct{ clock, want time.Duration }{{0, 0}, {5, 5}, {3, 5}, {-time.Hour, 5}, {6, 6}} {
		apply(t, s, record(noon.Add(step.clock)))
		if want := noon.Add(step.want); !s.Time.Equal(want) {
			t.Fatalf("after a record at %v log time is %v, want %v", step.clock, s.Time, want)
		}
	}
}

func TestEffectsNameWhatOneRecordChanged(t *testing.T) {
	s := New()
	job := observed(&logv1.Object{Uid: "j", Version: "1", Kind: &logv1.Object_Workload{Workload: &logv1.Workload{}}})
	for _, step := range []struct {
		name  string
		event *logv1.Event
		want  int
	}{{"new", job, 1}, {"repeated", job, 0}, {"removed", gone("j", ""), 1}} {
		if got := apply(t, s, record(noon, step.event)).Workloads; len(got) != step.want {
			t.Errorf("%s: %d workloads changed, want %d", step.name, len(got), step.want)
		}
	}
}
