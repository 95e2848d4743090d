package turns

import (
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
)

func TestOnlyALongReadWaitsItsTurn(t *testing.T) {
	const waiting = 1000
	const far = 2 * shortBudget / lookCost
	log := logtest.New(t)
	log.Observe(logtest.ClusterQueue("main", 1), logtest.LocalQueue("x", "default", "main", 1))
	log.Observe(logtest.Jobs("x", "x", waiting, 1)...)
	reader, walks := NewReader(log.Log), make(chan int, 2)
	walk := func(as int) error {
		return reader.Read(t.Context(), "ann", func(s *state.State, budget *Budget) {
			line, steps := budget.Lineup(s, s.ClusterQueue("main")), 0
			for range as / waiting {
				for range line.Walk(nil).Rest {
					steps++
				}
			}
			walks <- steps
		})
	}

	reader.long.slot <- struct{}{}
	long := make(chan error)
	go func() { long <- walk(far) }()
	if steps := <-walks; steps >= far {
		t.Fatal("a long read ran to its end while another had the turn")
	}
	log.Observe(logtest.Job("x", "late", 1)) // which returns once it is folded
	if err := walk(waiting); err != nil || <-walks < waiting {
		t.Errorf("a short read did not get past: %v", err)
	}
	<-reader.long.slot
	if err := <-long; err != nil || <-walks < far {
		t.Errorf("the long read did not get to its end: %v", err)
	}
}
