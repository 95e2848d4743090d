package api

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/forecast"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

func TestOneForecastServesManyWhileTheLogGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, runs := newForecasts(), 0
		get := func(since, latest uint64) uint64 {
			made, err := cache.get(t.Context(), forecastNeed{"q", since, latest}, func(context.Context) (*forecast.Forecast, error) {
				runs++
				time.Sleep(100 * time.Millisecond)
				return &forecast.Forecast{Sequence: latest}, nil
			})
			if err != nil {
				t.Error(err)
				return 0
			}
			return made.Sequence
		}
		var callers sync.WaitGroup
		for i := range uint64(50) {
			callers.Go(func() { get(1, 10+i) })
		}
		if callers.Wait(); runs != 1 {
			t.Errorf("50 callers made %d forecasts", runs)
		}
		if got := get(100, 120); got != 120 {
			t.Errorf("asked for at least 100, and got %d", got)
		}
		time.Sleep(forecastLife)
		if get(1, 120); runs != 2 {
			t.Error("made a new forecast of the same state")
		}
		if got := get(1, 121); got != 121 {
			t.Errorf("after its life, still got %d", got)
		}
	})
}

func TestTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newTurnstile("dry runs")
		other := "other"
		for turns.lane(other) == turns.lane("greedy") {
			other += "!"
		}
		work := func(context.Context) error { time.Sleep(3 * time.Second); return nil }
		results := make(chan codes.Code, 10)
		for range cap(results) {
			go func() { results <- status.Code(turns.pass(t.Context(), "greedy", nil, work)) }()
		}
		synctest.Wait()
		began := time.Now()
		if err := turns.pass(t.Context(), other, nil, work); err != nil || time.Since(began) != 6*time.Second {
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
		if got := fmt.Sprint(status.Code(turns.pass(impatient, other, nil, endless)), status.Code(turns.pass(t.Context(), other, nil, endless))); got != "DeadlineExceeded ResourceExhausted" {
			t.Errorf("endless work ended in %s", got)
		}
	})
}

func TestAForecastThatIsHeldUpHoldsUpNothingElse(t *testing.T) {
	log := logtest.New(t)
	log.Observe(logtest.ClusterQueue("main", 4), logtest.LocalQueue("a", "default", "main", 1), logtest.Job("a", "one", 2))
	s := New(Config{Log: log.Log, Gate: access.Open{}})
	s.Open()
	estimate := func() error {
		_, err := s.EstimateStart(t.Context(), &visibilityv1.EstimateStartRequest{Namespace: "a", Name: "one", MinSequence: log.Sequence()})
		return err
	}
	dryRun := func() error {
		_, err := s.DryRun(t.Context(), &visibilityv1.DryRunRequest{
			Namespace: "a", Manifest: `{apiVersion: batch/v1, kind: Job, metadata: {name: new}, spec: {template: {spec: {containers: [{name: c}]}}}}`,
		})
		return err
	}
	for i, c := range []struct {
		turns       *turnstile
		key         string
		held, other func() error
	}{{s.forecasts.turns, "main", estimate, dryRun}, {s.dryRuns, "", dryRun, estimate}} {
		c.turns.slot <- struct{}{}
		done := make(chan error, 1)
		go func() { done <- c.held() }()
		for len(c.turns.lane(c.key)) == 0 && len(done) == 0 {
			time.Sleep(time.Millisecond)
		}
		name := fmt.Sprint("later", i)
		log.Observe(logtest.Job("a", name, 2))
		if _, err := s.GetWorkload(t.Context(), &visibilityv1.GetWorkloadRequest{Namespace: "a", Name: name}); err != nil {
			t.Error(err)
		}
		if err := c.other(); err != nil || len(done) > 0 {
			t.Errorf("beside %s that wait: %v; they are done: %t", c.turns.what, err, len(done) > 0)
		}
		<-c.turns.slot
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}
