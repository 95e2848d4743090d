package state

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// tag is a field's number and wire type.
type tag struct {
	number protowire.Number
	kind   protowire.Type
}

const (
	varint    = protowire.VarintType
	fixed64   = protowire.Fixed64Type
	delimited = protowire.BytesType
)

// fields steps through an encoded message.
type fields struct {
	rest []byte
	// failed is set if the message is malformed.
	failed *bool

	// Of the present field. Its value is in number or in content.
	tag     tag
	number  uint64
	content []byte
	whole   []byte
}

func (f *fields) next() bool {
	if len(f.rest) == 0 || *f.failed {
		return false
	}
	number, kind, head := protowire.ConsumeTag(f.rest)
	size := -1
	switch {
	case head < 0:
	case kind == delimited:
		f.content, size = protowire.ConsumeBytes(f.rest[head:])
	case kind == varint:
		f.number, size = protowire.ConsumeVarint(f.rest[head:])
	case kind == fixed64:
		f.number, size = protowire.ConsumeFixed64(f.rest[head:])
	default:
		size = protowire.ConsumeFieldValue(number, kind, f.rest[head:])
	}
	if size < 0 {
		*f.failed = true
		return false
	}
	f.tag, f.whole, f.rest = tag{number, kind}, f.rest[:head+size], f.rest[head+size:]
	return true
}

// mergeInto leaves the present field to the protobuf library.
func (f *fields) mergeInto(m proto.Message) {
	if (proto.UnmarshalOptions{Merge: true}).Unmarshal(f.whole, m) != nil {
		*f.failed = true
	}
}
