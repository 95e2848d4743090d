package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/replay"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// maxHeld bounds the records that wait for the next decision. One whose basis lies further
	// back, as after a leader froze for long with no standby, is not recomputed.
	maxHeld = 32 << 20
	// heldOverhead is what holding an entry costs besides its bytes.
	heldOverhead = 200
)

// lookahead is a source that holds records back until it has seen the next decision, so that
// the one fold can pause at that decision's basis. A basis is never before the decision before.
type lookahead struct {
	source replay.Source
	*verifier
	visit func(replay.Entry) error
	held  []heldEntry
	size  int
	// began and decided are the sequences of the first state and of the last decision.
	began, decided uint64
	failed         bool // what was passed on has ended the fold
}

// heldEntry is a record, or a stored snapshot in the compact form in which it is compared.
type heldEntry struct {
	replay.Entry
	snapshot []byte
}

func (e heldEntry) size() int { return len(e.Record) + len(e.snapshot) + heldOverhead }

func (l *lookahead) Scan(ctx context.Context, from replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	l.visit = visit
	until, err := l.source.Scan(ctx, from, func(e replay.Entry) error {
		err := l.take(e)
		l.failed = err != nil
		return err
	})
	if !l.failed && ctx.Err() == nil { // what is wrong with those comes before what ended the source
		if earlier := l.release(func(heldEntry) bool { return true }); earlier != nil {
			err = earlier
		}
	}
	return until, err
}

func (l *lookahead) take(e replay.Entry) (err error) {
	if l.state == nil {
		l.state, l.began, l.linked, l.report.FromSnapshot = e.State, e.Sequence, e.Sequence, !replay.IsBeginning(e.State)
		return l.visit(e)
	}
	held, record := heldEntry{Entry: e}, &logv1.Record{}
	if e.State != nil {
		if held.snapshot, err = proto.Marshal(e.State.Snapshot()); err != nil {
			return err
		}
		held.State = nil
	} else if proto.Unmarshal(e.Record, record) == nil && slices.ContainsFunc(record.Events, isDecision) {
		return l.decide(e, record)
	}
	l.held, l.size = append(l.held, held), l.size+held.size()
	return l.release(func(heldEntry) bool { return l.size > maxHeld })
}

func (l *lookahead) decide(e replay.Entry, record *logv1.Record) error {
	if err := l.release(func(held heldEntry) bool { return held.Sequence <= record.Basis.GetSequence() }); err != nil {
		return err
	}
	judged := l.judge(e.Sequence, record)
	if err := l.release(func(heldEntry) bool { return true }); err != nil {
		return err
	}
	l.judged, l.decided = judged, e.Sequence
	err := l.visit(e)
	if _, failed := errors.AsType[*replay.Damage](err); failed && judged.difference != nil && judged.difference.Kind == DigestDiffers {
		return judged.difference // the fold has found the same, and does not show both sides
	}
	l.judged = judgement{}
	return err
}

// release passes on held entries for as long as they are due.
func (l *lookahead) release(due func(heldEntry) bool) error {
	for len(l.held) > 0 && due(l.held[0]) {
		e := l.held[0]
		l.held[0], l.held, l.size = heldEntry{}, l.held[1:], l.size-e.size()
		if e.snapshot == nil {
			if err := l.visit(e.Entry); err != nil {
				return err
			}
			continue
		}
		stored := &logv1.Snapshot{}
		if err := proto.Unmarshal(e.snapshot, stored); err != nil {
			return err
		}
		if difference := compareSnapshots(stored, l.state.Snapshot()); difference != nil {
			return difference
		}
		l.report.Snapshots++
	}
	return nil
}
