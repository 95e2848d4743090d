package readmodel

import (
	"bytes"
	"time"

	"usher.dev/usher/libs/eventlog"
)

// Cursor names the last record that a read model holds. Before the first, Log is empty.
type Cursor struct {
	Log      string
	Sequence uint64
	Digest   []byte
	Time     time.Time
}

// CursorAt returns the one that names a step.
func CursorAt(step eventlog.Step) Cursor {
	return Cursor{step.Identity, step.State.Sequence, bytes.Clone(step.State.Digest[:]), Time(step.State.Time)}
}

// Names reports whether the step was reached by the very records that the cursor was.
func (c Cursor) Names(step eventlog.Step) bool {
	return c.Log == step.Identity && c.Sequence == step.State.Sequence && bytes.Equal(c.Digest, step.State.Digest[:])
}
