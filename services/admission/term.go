package admission

import (
	"context"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// Term is one spell as leader. It learns what its decisions did only by folding them,
// as every other reader does, so it has no state of its own to lose.
type Term struct {
	log     eventlog.Journal
	settled uint64 // the basis of the last complete pass
	memo    scheduler.Memo
}

// NewTerm returns a term that has yet to look at anything.
func NewTerm(log eventlog.Journal) *Term { return &Term{log: log} }

// Due reports whether s calls for another pass.
func (t *Term) Due(s *state.State) bool { return s.Sequence > t.settled }

// Pass runs the scheduler once, and appends as much as a record can hold of what it decides.
func (t *Term) Pass(ctx context.Context) error {
	// Round(0) leaves the wall clock's reading, which is what the record will carry.
	batch := eventlog.Batch{Time: time.Now().Round(0), Settled: t.settled}
	t.log.Read(func(s *state.State) {
		batch.Basis = s.Basis()
		if batch.Time.Before(s.Time) {
			batch.Time = s.Time
		}
		for event := range t.memo.Decide(s, batch.Time, t.settled) {
			if batch.Add(event); batch.Full() {
				break
			}
		}
	})
	if !batch.Full() {
		t.settled = batch.Basis.Sequence
	}
	if len(batch.Events) == 0 {
		return nil
	}
	return t.log.Append(ctx, eventlog.Admission, batch)
}
