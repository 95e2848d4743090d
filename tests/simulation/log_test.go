package simulation

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	verifier "usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var errTimeout = errors.New("no answer came")

// fakeLog is JetStream: a stream with a check on each subject's last record, and a bucket.
type fakeLog struct {
	*world
	records   [][]byte
	writers   []eventlog.Role // of each record
	snapshots [][]byte
	// replay is folded from the first record, as each is stored.
	replay *state.State
}

func newFakeLog(w *world) *fakeLog { return &fakeLog{world: w, replay: state.New()} }

func (l *fakeLog) length() uint64 { return uint64(len(l.records)) }

func (l *fakeLog) lastOf(role eventlog.Role) uint64 {
	for i, writer := range slices.Backward(l.writers) {
		if writer == role {
			return uint64(i + 1)
		}
	}
	return 0
}

// store returns the record's sequence, or zero if it is fenced.
func (l *fakeLog) store(role eventlog.Role, expected uint64, record []byte) uint64 {
	if l.lastOf(role) != expected && l.removed != logFence {
		l.reached["fenced append"]++
		return 0
	}
	l.records, l.writers = append(l.records, record), append(l.writers, role)
	l.fingerprint.Write(record)
	effects, err := l.replay.Apply(l.length(), record)
	l.must(err)
	l.noteRecord(effects)
	return l.length()
}

// rewind keeps the first records, and the snapshots of them.
func (l *fakeLog) rewind(length int) {
	l.records, l.writers, l.replay = l.records[:length], l.writers[:length], state.New()
	l.snapshots = slices.DeleteFunc(l.snapshots, func(data []byte) bool { return l.decode(data).Sequence > l.length() })
	l.catchUp(l.replay)
}

// audit has every decision made again, as `usher audit verify` does.
func (l *fakeLog) audit() {
	if l.violation != "" || l.removed != none {
		return
	}
	report, err := verifier.Verify(context.Background(), logtest.Records(l.records), replay.Span{})
	if l.must(err); !report.Verified || report.Recomputed != report.Decisions {
		l.violate("the audit recomputed %d of %d decisions, and found %+v", report.Recomputed, report.Decisions, report.Difference)
	}
	l.reached["audited decision"] += report.Recomputed
	l.reached["audited void decision"] += report.Void
	l.reached["audited excess"] += report.ExcessCount
}

func (l *fakeLog) catchUp(s *state.State) *state.State {
	for _, record := range l.records[s.Sequence:] {
		_, err := s.Apply(s.Sequence+1, record)
		l.must(err)
	}
	return s
}

func (l *fakeLog) encode(s *state.State) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(s.Snapshot())
	l.must(err)
	return data
}

func (l *fakeLog) decode(data []byte) *state.State {
	snapshot := &logv1.Snapshot{}
	l.must(proto.Unmarshal(data, snapshot))
	s, err := state.Restore(snapshot)
	l.must(err)
	return s
}

// restore begins a fold at any snapshot, as if the newer ones were damaged.
func (l *fakeLog) restore() *state.State {
	if len(l.snapshots) == 0 {
		return state.New()
	}
	l.reached["start from a snapshot"]++
	return l.decode(pick(l.world, l.snapshots))
}

// journal is one term's eventlog.Journal.
type journal struct {
	*eventlog.Fold
	term    *term
	last    map[eventlog.Role]uint64
	busy    map[eventlog.Role]bool
	claimed uint64
}

func (m *term) claim(ctx context.Context, policy *logv1.Policy) (*journal, error) {
	j := &journal{Fold: m.fold, term: m, last: map[eventlog.Role]uint64{}, busy: map[eventlog.Role]bool{}}
	for _, role := range m.roles {
		j.last[role] = m.log.lastOf(role)
		var claim eventlog.Batch
		claim.Add(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: string(role), Holder: m.name, Policy: policy}}})
		if err := j.Append(ctx, role, claim); err != nil {
			return nil, err
		}
		j.claimed = j.last[role]
	}
	return j, nil
}

func (j *journal) awaitVouched(ctx context.Context) error {
	return await(ctx, j.term.holds(func(s *state.State) bool {
		return s.Vouched > j.claimed || j.term.removed == vouchFence && s.Synced > 0
	}))
}

func (j *journal) Append(ctx context.Context, role eventlog.Role, batch eventlog.Batch) error {
	if j.busy[role] {
		if err := await(ctx, func() bool { return !j.busy[role] }); err != nil {
			return err
		}
	}
	j.busy[role] = true // and stays so after a failure, which spends the writer
	w, expected := j.term.world, j.last[role]
	record, err := batch.Encode("")
	w.must(err)
	send := func() uint64 { return w.log.store(role, expected, record) }
	sendLate := func() {
		w.late = append(w.late, func() { w.reached["late append"]++; send() })
	}

	if err := await(ctx, always); err != nil || w.mishap("slow appends", 0.01) {
		sendLate()
		return errTimeout
	}
	sequence := send()
	if w.mishap("duplicates", 0.05) {
		sendLate()
	}
	switch {
	case sequence == 0:
		return eventlog.ErrFenced
	case w.mishap("lost acks", 0.01):
		w.reached["lost ack"]++
		return errTimeout
	}
	j.last[role] = sequence
	if err := await(ctx, func() bool { return j.term.folded >= sequence }); err != nil {
		return err
	}
	j.busy[role] = false
	return nil
}
