package ingest

import (
	"slices"
	"testing"
	"time"

	"usher.dev/usher/libs/state"
)

var jobA, jobB = objectKey{state.KindJob, "a"}, objectKey{state.KindJob, "b"}

func TestTheBacklogHoldsEachObjectOnce(t *testing.T) {
	b := newBacklog()
	for _, c := range []change{{jobB, false}, {jobA, true}, {jobB, false}, {jobA, false}} {
		b.add(c)
	}
	if got, want := b.take(), []change{{jobB, false}, {jobA, true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := b.take(); len(got) > 0 {
		t.Errorf("%v came twice", got)
	}
}

func TestAnEditLoopCannotFillTheLog(t *testing.T) {
	const seconds = 60
	throttle, now := throttle{}, time.Unix(0, 0)
	var logged int
	for range 1000 * seconds {
		if now = now.Add(time.Millisecond); throttle.allow(jobA, now) {
			logged++
		}
	}
	if logged != burstFacts+seconds {
		t.Errorf("%d of its edits were logged", logged)
	}
	if !throttle.allow(jobB, now) {
		t.Error("another object was held up")
	}
	if throttle.forgetIdle(now.Add(time.Minute)); len(throttle) > 0 {
		t.Errorf("it still remembers %v", throttle)
	}
}
