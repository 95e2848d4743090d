package turns

import (
	"slices"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
)

func TestOnlyALongReadWaitsItsTurn(t *testing.T) {
	const waiting = shortBudget / orderCost
	log := logtest.New(t)
	log.Observe(logtest.ClusterQueue("main", 1), logtest.LocalQueue("x", "default", "main", 1))
	for jobs := range slices.Chunk(logtest.Jobs("x", "x", waiting, 1), 2500) {
		log.Observe(jobs...)
	}
	reader, walks := NewReader(log.Log), make(chan int, 2)
	walk := func(as int) error {
		return reader.Read(t.Context(), "ann", func(s *state.State, budget *Budget) {
			steps := 0
			for range budget.Line(s, s.ClusterQueue("main")) {
				if steps++; steps == as {
					break
				}
			}
			walks <- steps
		})
	}

	reader.long.slot <- struct{}{}
	long := make(chan error)
	go func() { long <- walk(waiting) }()
	if steps := <-walks; steps == waiting {
		t.Fatal("a long read ran to its end while another had the turn")
	}
	log.Observe(logtest.Job("x", "late", 1)) // which returns once it is folded
	if err := walk(100); err != nil || <-walks != 100 {
		t.Errorf("a short read did not get past: %v", err)
	}
	<-reader.long.slot
	if err := <-long; err != nil || <-walks != waiting {
		t.Errorf("the long read did not get to its end: %v", err)
	}
}
