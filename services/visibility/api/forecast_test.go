package api

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/forecast"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/turns"
)

func TestOneForecastServesManyWhileTheLogGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, runs := newForecasts(), 0
		get := func(since, latest uint64) uint64 {
			made, err := cache.get(t.Context(), forecastNeed{"q", since, latest, time.Now()}, func(context.Context) (*forecast.Forecast, error) {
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
		for range 50 {
			callers.Go(func() { get(1, 10) })
		}
		callers.Wait()
		if get(1, 60); runs != 1 {
			t.Errorf("51 callers made %d forecasts", runs)
		}
		if got := get(100, 120); got != 120 {
			t.Errorf("asked for at least 100, and got %d", got)
		}
		time.Sleep(forecastLife)
		if got := get(1, 121); got != 121 {
			t.Errorf("after its life, still got %d", got)
		}
		if got := get(1, 5); got != 5 {
			t.Errorf("on a log that was begun anew, got the old one's %d", got)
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
		turns       *turns.Turnstile
		held, other func() error
	}{{s.forecasts.turns, estimate, dryRun}, {s.dryRuns, dryRun, estimate}} {
		done, release := make(chan error, 1), make(chan struct{})
		taken := make(chan error)
		go func() {
			taken <- c.turns.Pass(t.Context(), "", nil, func(context.Context) error { taken <- nil; <-release; return nil })
		}()
		<-taken
		go func() { done <- c.held() }()
		name := fmt.Sprint("later", i)
		log.Observe(logtest.Job("a", name, 2))
		if _, err := s.GetWorkload(t.Context(), &visibilityv1.GetWorkloadRequest{Namespace: "a", Name: name}); err != nil {
			t.Error(err)
		}
		if err := c.other(); err != nil || len(done) > 0 {
			t.Errorf("beside one that waits: %v; that is done: %t", err, len(done) > 0)
		}
		close(release)
		if err := errors.Join(<-taken, <-done); err != nil {
			t.Error(err)
		}
	}
}
