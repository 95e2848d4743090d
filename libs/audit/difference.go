package audit

import (
	"bytes"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kind is a kind of Difference. The command's JSON publishes these names.
type Kind string

// The kinds.
const (
	RecordDamaged   Kind = "RecordDamaged"
	DigestDiffers   Kind = "DigestDiffers"
	DecisionDiffers Kind = "DecisionDiffers"
	RuleBroken      Kind = "RuleBroken"
	QuotaExceeded   Kind = "QuotaExceeded"
	SnapshotDiffers Kind = "SnapshotDiffers"
)

// Difference is where a log is not what it should be.
type Difference struct {
	Kind     Kind   `json:"kind"`
	Sequence uint64 `json:"sequence"`
	Message  string `json:"message"`
	// Found is what the log has, and Expected what it should have.
	Found    Side `json:"found,omitzero"`
	Expected Side `json:"expected,omitzero"`
}

func (d *Difference) Error() string { return d.Message }

// Side is one side of a Difference.
type Side struct {
	Summary string          `json:"summary"`
	Detail  json.RawMessage `json:"detail,omitempty"`
}

func damaged(damage *replay.Damage) *Difference {
	return &Difference{Kind: RecordDamaged, Sequence: damage.Sequence, Message: damage.Error()}
}

// sideOf shows a decision that was made from s, or the lack of one.
func sideOf(s *state.State, event *logv1.Event) Side {
	if event == nil {
		return Side{Summary: "no further decision"}
	}
	return Side{TypeOf(event) + " " + Summarize(directory{state: s}.notice(event)), detail(event)}
}

func detail(m proto.Message) json.RawMessage {
	var compact bytes.Buffer
	if data, err := protojson.Marshal(m); err != nil || json.Compact(&compact, data) != nil {
		return nil // the summary stands alone
	}
	return compact.Bytes()
}

// compareSnapshots returns the first part of a stored snapshot that is not as folded, or nil.
func compareSnapshots(stored, folded *logv1.Snapshot) *Difference {
	a, b := stored.ProtoReflect(), folded.ProtoReflect()
	fields := a.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if a.Get(field).Equal(b.Get(field)) {
			continue
		}
		at := 0
		for field.IsList() && at < min(a.Get(field).List().Len(), b.Get(field).List().Len()) && a.Get(field).List().Get(at).Equal(b.Get(field).List().Get(at)) {
			at++
		}
		return &Difference{
			Kind: SnapshotDiffers, Sequence: stored.Sequence, Found: partOf(a, field, at), Expected: partOf(b, field, at),
			Message: fmt.Sprintf("the snapshot at record %d is not the state that the records up to it give", stored.Sequence),
		}
	}
	return nil
}

// partOf shows one field of a snapshot, or one item of it if it is a list.
func partOf(snapshot protoreflect.Message, field protoreflect.FieldDescriptor, item int) Side {
	part, name := snapshot.New(), field.JSONName()
	switch value := snapshot.Get(field); {
	case field.IsList():
		if name = fmt.Sprintf("%s[%d]", name, item); item < value.List().Len() {
			part.Mutable(field).List().Append(value.List().Get(item))
		}
	case snapshot.Has(field):
		part.Set(field, value)
	}
	return Side{name, detail(part.Interface())}
}
