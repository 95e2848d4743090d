package replay

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"usher.dev/usher/libs/state"
)

// Point is a place in the log: a record's sequence, or a time. The zero Point is no bound.
type Point struct {
	Sequence uint64
	Time     time.Time
}

// Follows reports whether a fold from that state has all that happened from p on.
func (p Point) Follows(sequence uint64, at time.Time) bool {
	return sequence < p.Sequence || at.Before(p.Time) && !p.Time.IsZero()
}

// Span is the records from one point to another. It includes the record that To names, and
// not the time.
type Span struct{ From, To Point }

// EndOfTime is later than any record.
var EndOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Has reports whether the record of that sequence and log time is in the span.
func (span Span) Has(sequence uint64, at time.Time) bool {
	return !span.From.Follows(sequence, at) && !span.endsBefore(sequence, at)
}

func (span Span) endsBefore(sequence uint64, at time.Time) bool {
	return span.To.Sequence > 0 && span.To.Sequence < sequence || !span.To.Time.IsZero() && !at.Before(span.To.Time)
}

// At returns the empty span whose first step is the state that p left, or with the zero Point the last.
func At(p Point) Span {
	switch {
	case p.Sequence > 0:
		return Span{From: Point{Sequence: p.Sequence + 1}, To: p}
	case p.Time.IsZero():
		return Span{From: Point{Time: EndOfTime}}
	}
	p.Time = p.Time.Add(time.Nanosecond)
	return Span{p, p}
}

// checkStart fails if a fold from s would lack a part of the span.
func (span Span) checkStart(s *state.State) error {
	if !IsBeginning(s) && span.From != (Point{}) && !span.From.Follows(s.Sequence, s.Time) || span.endsBefore(s.Sequence, s.Time) {
		return &TrimmedError{s.Sequence, s.Time}
	}
	return nil
}

// TrimmedError says that the log no longer reaches back to the point asked for.
type TrimmedError struct {
	// Sequence and Time are those of the earliest state.
	Sequence uint64
	Time     time.Time
}

func (e *TrimmedError) Error() string {
	return fmt.Sprintf("the log begins after record %d", e.Sequence)
}

// timeOf reads a record's time and nothing else, to learn whether to fold it. The fold reports
// a record that is malformed.
func timeOf(record []byte) time.Time {
	const timeField = 2
	var nanos uint64
	for len(record) > 0 {
		field, kind, length := protowire.ConsumeField(record)
		if length < 0 {
			return time.Time{}
		}
		if field == timeField && kind == protowire.VarintType {
			_, _, tag := protowire.ConsumeTag(record)
			nanos, _ = protowire.ConsumeVarint(record[tag:])
		}
		record = record[length:]
	}
	return time.Unix(0, int64(nanos)).UTC()
}
