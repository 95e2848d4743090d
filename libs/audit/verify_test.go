package audit_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func verify(t *testing.T, source replay.Source, expected ...audit.Seal) *audit.Report {
	t.Helper()
	report, err := audit.Verify(t.Context(), source, replay.Span{}, expected...)
	must(t, err)
	return report
}

func wantDifference(t *testing.T, r *audit.Report, kind audit.Kind, sequence int, phrases ...string) {
	t.Helper()
	d := r.Difference
	if r.Verified || d == nil || d.Kind != kind || d.Sequence != uint64(sequence) {
		t.Fatalf("got %#v, want %s at record %d", d, kind, sequence)
	}
	text := fmt.Sprintf("%s found %s %s expected %s %s", d.Message, d.Found.Summary, d.Found.Detail, d.Expected.Summary, d.Expected.Detail)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in: %s", phrase, text)
		}
	}
}

// contested has room for one of a/old and b/new, which goes first since a has used more.
func contested(t *testing.T, version uint32) *logtest.Tape {
	l := logtest.NewTape(t)
	l.Observe(logtest.ClusterQueue("main", 8), logtest.LocalQueue("a", "default", "main", 1), logtest.LocalQueue("b", "default", "main", 1))
	l.Submit("a", "running", 4, 0)
	l.Admit()
	l.Wait(time.Hour)
	policy := logtest.Policy()
	policy.SchedulerVersion = version
	l.StartTerm(policy)
	l.Submit("a", "old", 4, 0)
	l.Submit("b", "new", 4, 0)
	return l
}

func pass(l *logtest.Tape) eventlog.Batch {
	return eventlog.Batch{Time: l.Now, Basis: l.State.Basis(), Events: slices.Collect(scheduler.Decide(l.State, l.Now, 0))}
}

func forOld(event *logv1.Event) *logv1.Event {
	forged := proto.CloneOf(event)
	forged.GetAdmitted().Uid = "Job:a:old"
	return forged
}

func TestAForgedDecisionIsCaught(t *testing.T) {
	const ours, later = scheduler.Version, scheduler.Version + 1
	type batch = *eventlog.Batch
	for name, c := range map[string]struct {
		version uint32
		forge   func(batch)
		kind    audit.Kind
		phrases []string
	}{
		"for another job": {ours, func(b batch) { b.Events[0] = forOld(b.Events[0]) },
			audit.DecisionDiffers, []string{"found Admitted Job a/old", "expected Admitted Job b/new"}},
		"with another score": {ours, func(b batch) { b.Events[0].GetAdmitted().Score = new(1e-300) },
			audit.DecisionDiffers, []string{`"score":1e-300`, `"score":0`}},
		"one too many": {ours, func(b batch) { b.Add(forOld(b.Events[0])) },
			audit.DecisionDiffers, []string{"decision 2", "expected no further decision"}},
		"an eviction with no cause": {ours, func(b batch) {
			b.Events[0] = &logv1.Event{Kind: &logv1.Event_Evicted{Evicted: &logv1.Evicted{Uid: "Job:a:running", Epoch: 2, Reason: "Deactivated"}}}
		}, audit.DecisionDiffers, []string{"found Evicted Job a/running"}},
		"for a tree that it says it left out": {ours, func(b batch) { b.Settled = b.Basis.Sequence }, audit.DecisionDiffers, nil},
		"with no basis":                       {ours, func(b batch) { b.Basis = nil }, audit.RuleBroken, []string{"does not say what they were made from"}},
		"among facts": {ours, func(b batch) { b.Add(&logv1.Event{Kind: &logv1.Event_Heartbeat{}}) },
			audit.RuleBroken, []string{"both decisions and facts"}},
		"from before the last": {ours, func(b batch) { b.Basis = state.New().Basis() }, audit.RuleBroken, []string{"without knowing of the decisions in record 6"}},
		"above quota, by another version": {later, func(b batch) { b.Add(forOld(b.Events[0])) },
			audit.QuotaExceeded, []string{"ClusterQueue main above its quota", "Job a/old", "at most standard:cpu=0"}},
		"too cheap, by another version": {later, func(b batch) { b.Events[0].GetAdmitted().Admission.PodSets[0].Grants[0].PerPod-- },
			audit.RuleBroken, []string{"charged for all that it asks for"}},
		"too few pods, by another version": {later, func(b batch) { b.Events[0].GetAdmitted().Admission.PodSets[0].Count-- },
			audit.RuleBroken, []string{"charged for all that it asks for"}},
		"on another's account, by another version": {later, func(b batch) { b.Events[0].GetAdmitted().Admission.LocalQueue = "theirs" },
			audit.RuleBroken, []string{"charged to the queues that it waits in"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := contested(t, c.version)
			forged := pass(l)
			c.forge(&forged)
			must(t, l.Store(forged))
			at := len(l.Records)
			l.Wait(time.Minute)
			wantDifference(t, verify(t, l), c.kind, at, c.phrases...)
		})
	}
}

func TestAnotherVersionIsReportedAsNotRecomputed(t *testing.T) {
	l := contested(t, scheduler.Version+1)
	theirs := pass(l)
	theirs.Events[0] = forOld(theirs.Events[0])
	must(t, l.Store(theirs))
	want := audit.Exception{Reason: fmt.Sprintf("made by scheduler version %d, and this is version %d", scheduler.Version+1, scheduler.Version), Decisions: 1, First: 11, Last: 11}
	if r := verify(t, l); !r.Verified || r.Decisions != 2 || r.Recomputed != 1 || len(r.NotRecomputed) != 1 || *r.NotRecomputed[0] != want {
		t.Errorf("%+v", r)
	}
}

func TestADecisionIsRecomputedFromItsBasis(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		l := contested(t, scheduler.Version)
		decided := pass(l)
		for range 300 { // more than the fold remembers digests for
			l.Wait(time.Second)
		}
		if l.Submit("b", "better", 4, 10); overtaken {
			l.Delete("b", "new")
		}
		must(t, l.Store(decided))
		if r := verify(t, l); !r.Verified || r.Recomputed != 2 || (r.Void == 1) != overtaken {
			t.Errorf("overtaken %t: %+v", overtaken, r)
		}
	}
}

func TestOnlyAFullRecordMayEndAPassEarly(t *testing.T) {
	for _, full := range []bool{true, false} {
		l := logtest.NewTape(t)
		queue := logtest.ClusterQueue("main", 1<<20)
		queue.GetClusterQueue().ResourceGroups[0].Flavors[0].Nominal[1] = 1 << 50
		l.Observe(append(logtest.Jobs("a", strings.Repeat("j", 1000), 300, 1), queue, logtest.LocalQueue("a", "default", "main", 1))...)
		whole := pass(l)
		part := eventlog.Batch{Time: whole.Time, Basis: whole.Basis}
		for !part.Full() && (full || len(part.Events) < 100) {
			part.Add(whole.Events[len(part.Events)])
		}
		must(t, l.Store(part))
		if r := verify(t, l); !full {
			wantDifference(t, r, audit.DecisionDiffers, len(l.Records), "found no further decision")
		} else if !r.Verified || r.Recomputed != len(part.Events) || r.Recomputed == len(whole.Events) {
			t.Errorf("%+v", r)
		}
	}
}

func TestAChangedFactIsCaught(t *testing.T) {
	l := logtest.NewYear(t)
	kept := verify(t, l).Digest
	change := func(record int) logtest.Records {
		records := slices.Clone(l.Records)
		records[record-1] = append(slices.Clone(records[record-1]), "\x1a\x01x"...) // its trace context, which alters no state
		return records
	}
	wantDifference(t, verify(t, change(5)), audit.DigestDiffers, 6, "it, or one of records 1 to 5, was changed")
	wantDifference(t, verify(t, slices.Delete(slices.Clone(l.Records), 4, 5)), audit.RecordDamaged, 5, "read another history")

	// Nothing in the log follows its last record.
	last := len(l.Records)
	if !verify(t, change(last)).Verified || !verify(t, l.Records[:last-1]).Verified {
		t.Fatal("the docs say that these take a kept digest")
	}
	wantDifference(t, verify(t, change(last), kept), audit.DigestDiffers, last, "expected "+kept.String())
	wantDifference(t, verify(t, l.Records[:last-1], kept), audit.DigestDiffers, last, fmt.Sprint("had reached record ", last))

	for _, to := range []replay.Point{{Sequence: kept.Sequence}, {Time: l.Now.Add(time.Hour)}} {
		r, err := audit.Verify(t.Context(), l.Records[:last-1], replay.Span{To: to}, kept)
		must(t, err)
		wantDifference(t, r, audit.DigestDiffers, last, "had reached record")
	}

	l.Wait(time.Hour)
	if r := verify(t, l, kept); !r.Verified || !slices.Equal(r.Confirmed, []audit.Seal{kept}) || r.Digest == kept {
		t.Errorf("after more records: %+v", r)
	}
}

func TestADecisionThatWasDatedAheadIsReported(t *testing.T) {
	l := contested(t, scheduler.Version)
	l.Now = l.Now.Add(2 * time.Hour)
	l.Admit()
	ahead := l.Sequence()
	l.Wait(-2 * time.Hour)
	l.Wait(time.Minute)
	if r := verify(t, l); r.Lags != 2 || r.LongestLag != (audit.Lag{Sequence: ahead + 1, Behind: ahead, By: audit.Seconds(2 * time.Hour)}) {
		t.Errorf("%+v", r)
	}
}

func TestADecisionFromTooFarBackIsReportedAsNotRecomputed(t *testing.T) {
	l := contested(t, scheduler.Version)
	decided := pass(l)
	for range 33 {
		l.Observe(&logv1.Object{Name: "bulky", Kind: &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: map[string]string{"": strings.Repeat("x", 1<<20)}}}})
	}
	must(t, l.Store(decided))
	if r := verify(t, l); !r.Verified || r.Recomputed != 1 || len(r.NotRecomputed) != 1 || r.NotRecomputed[0].First != l.Sequence() {
		t.Errorf("%+v", r)
	}
}

// withSnapshot is a log with a stored snapshot, which edit may change.
type withSnapshot struct {
	logtest.Records
	at   uint64
	edit func(*logv1.Snapshot)
}

func (w withSnapshot) Scan(ctx context.Context, from replay.Point, visit func(replay.Entry) error) (time.Time, error) {
	s := state.New()
	return w.Records.Scan(ctx, from, func(e replay.Entry) (err error) {
		if err = visit(e); err != nil || e.State != nil {
			return err
		}
		if _, err = s.Apply(e.Sequence, e.Record); err != nil || e.Sequence != w.at {
			return err
		}
		snapshot := proto.CloneOf(s.Snapshot())
		w.edit(snapshot)
		if e.State, err = state.Restore(snapshot); err != nil {
			return err
		}
		e.Record = nil
		return visit(e)
	})
}

func TestAStoredSnapshotMustEqualTheFold(t *testing.T) {
	l := logtest.NewYear(t)
	if r := verify(t, withSnapshot{l.Records, 12, func(*logv1.Snapshot) {}}); !r.Verified || r.Snapshots != 1 {
		t.Errorf("%+v", r)
	}
	forgiven := withSnapshot{l.Records, 12, func(s *logv1.Snapshot) { s.LocalQueues[0].Account.Entries[0].Consumed = 0.125 }}
	wantDifference(t, verify(t, forgiven), audit.SnapshotDiffers, 12, "found localQueues[0]", `"consumed":0.125`)
}

func TestUsageAboveQuotaThroughAFactIsReported(t *testing.T) {
	l := contested(t, scheduler.Version)
	l.Observe(logtest.ClusterQueue("main", 3))
	lowered := l.Sequence()
	l.Observe(logtest.ClusterQueue("main", 2))
	l.Observe(logtest.ClusterQueue("main", 4))
	running := l.State.Workload("Job:a:running").Reservation.Admission
	l.Append(&logv1.Event{Kind: &logv1.Event_Adopted{Adopted: &logv1.Adopted{Uid: "Job:a:old", Epoch: 1, Admission: running}}})
	want := []audit.Excess{
		{Sequence: lowered, Time: l.Now, Of: "ClusterQueue main", Flavor: "standard", Resource: "cpu", Usage: "4", Limit: "3"},
		{Sequence: l.Sequence(), Time: l.Now, Of: "ClusterQueue main", Flavor: "standard", Resource: "cpu", Usage: "8", Limit: "4"},
	}
	if r := verify(t, l); !r.Verified || r.Adoptions != 1 || r.ExcessCount != 2 || !slices.Equal(r.Excesses, want) {
		t.Errorf("%+v", r)
	}
}
