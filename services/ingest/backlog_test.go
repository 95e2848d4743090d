package ingest

import (
	"slices"
	"testing"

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
