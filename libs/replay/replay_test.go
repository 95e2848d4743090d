package replay_test

import (
	"errors"
	"flag"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
)

// To look further: -rapid.seed=0 -rapid.checks=100000
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

type folded struct {
	start       uint64
	records     []uint64
	from, until time.Time
}

func fold(t *testing.T, source replay.Source, span replay.Span) (f folded, err error) {
	f.until, err = replay.Fold(t.Context(), source, span, func(step replay.Step) error {
		if step.First() {
			f.start, f.from = step.State.Sequence, step.Time
		} else {
			f.records = append(f.records, step.State.Sequence)
		}
		return nil
	})
	return f, err
}

func TestSpansThatMeetDivideTheLog(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		tape := logtest.NewTape(t)
		began := tape.Now
		for _, seconds := range rapid.SliceOfN(rapid.IntRange(-3, 5), 1, 12).Draw(r, "clocks, some of which are behind") {
			tape.Wait(time.Duration(seconds) * time.Second)
		}
		cut := replay.Point{Time: began.Add(time.Duration(rapid.IntRange(1, 30).Draw(r, "cut")) * time.Second)}
		before, err1 := fold(t, tape, replay.Span{To: cut})
		after, err2 := fold(t, tape, replay.Span{From: cut})
		all, err3 := fold(t, tape, replay.Span{})
		switch {
		case errors.Join(err1, err2, err3) != nil:
			r.Fatal(err1, err2, err3)
		case !slices.Equal(slices.Concat(before.records, after.records), all.records) || len(all.records) != len(tape.Records):
			r.Fatalf("%v and %v are not %v", before.records, after.records, all.records)
		case after.start != uint64(len(before.records)) || !after.from.Equal(before.until) || !after.until.Equal(all.until):
			r.Fatalf("%+v does not go on from %+v", after, before)
		}
	})
}

func TestAStateIsThatWhichItsPointLeft(t *testing.T) {
	tape := logtest.NewTape(t) // 3 records
	noon := tape.Now
	tape.Wait(time.Minute)
	tape.Wait(time.Minute)
	for at, want := range map[replay.Point]uint64{
		{}: 5, {Sequence: 1}: 1, {Sequence: 5}: 5, {Time: noon.Add(-1)}: 0, {Time: noon}: 3,
		{Time: noon.Add(time.Minute - 1)}: 3, {Time: noon.Add(time.Minute)}: 4, {Time: noon.Add(time.Hour)}: 5,
	} {
		if got, err := fold(t, tape, replay.At(at)); err != nil || got.start != want || got.records != nil {
			t.Errorf("at %v: got %+v and %v, want the state at %d", at, got, err, want)
		}
	}
	if _, err := fold(t, tape, replay.At(replay.Point{Sequence: 6})); err == nil || err.Error() != "the log ends at record 5" {
		t.Errorf("past the end: %v", err)
	}
}

func TestDamageAfterASpanDoesNotSpoilIt(t *testing.T) {
	tape := logtest.NewTape(t)
	tape.Records = append(tape.Records, []byte("not a record"))
	if _, err := fold(t, tape, replay.Span{To: replay.Point{Sequence: 3}}); err != nil {
		t.Error(err)
	}
	_, err := fold(t, tape, replay.Span{})
	if damage, ok := errors.AsType[*replay.Damage](err); !ok || damage.Sequence != 4 {
		t.Errorf("got %v, want damage at record 4", err)
	}
}
