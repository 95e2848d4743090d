package turns

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := NewTurnstile("dry runs")
		other := "other"
		for turns.lane(other) == turns.lane("greedy") {
			other += "!"
		}
		work := func(context.Context) error { time.Sleep(3 * time.Second); return nil }
		results := make(chan codes.Code, 10)
		for range cap(results) {
			go func() { results <- status.Code(turns.Pass(t.Context(), "greedy", nil, work)) }()
		}
		synctest.Wait()
		began := time.Now()
		if err := turns.Pass(t.Context(), other, nil, work); err != nil || time.Since(began) != 6*time.Second {
			t.Errorf("behind ten of one caller, another was done after %s: %v", time.Since(began), err)
		}
		counts := map[codes.Code]int{}
		for range cap(results) {
			counts[<-results]++
		}
		if counts[codes.OK] != 3 || counts[codes.ResourceExhausted] != 7 {
			t.Errorf("the ten ended in %v", counts)
		}

		endless := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if got := fmt.Sprint(status.Code(turns.Pass(impatient, other, nil, endless)), status.Code(turns.Pass(t.Context(), other, nil, endless))); got != "DeadlineExceeded ResourceExhausted" {
			t.Errorf("endless work ended in %s", got)
		}
	})
}
