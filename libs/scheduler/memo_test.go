package scheduler_test

import (
	"slices"
	"testing"

	"usher.dev/usher/libs/scheduler"
)

// Every pass here is cut short, so the memo outlives it.
func TestAMemoForgetsAFullTreeThatChanges(t *testing.T) {
	s := newStream(t, "term\nflavor f\nsync")
	for _, queue := range []string{"a", "b"} {
		s.do("clusterqueue %s f=(cpu=2)", queue)
		s.do("localqueue %s clusterqueue=%s", queue, queue)
		s.do("submit %s1..3 queue=%s cpu=1", queue, queue)
	}
	var memo scheduler.Memo
	var admitted []string
	decideOne := func() {
		for event := range memo.Decide(s.state, s.now, 0) {
			admitted = append(admitted, s.state.Workload(event.GetAdmitted().GetUid()).Object.Name)
			s.append(s.state.Basis(), event)
			return
		}
	}
	for range 3 {
		decideOne()
	}
	s.do("finished a1")
	decideOne()
	if want := []string{"a1", "a2", "b1", "a3"}; !slices.Equal(admitted, want) {
		t.Errorf("admitted %v, want %v", admitted, want)
	}
}
