package api

import (
	"context"
	"maps"
	"sync"
	"time"

	"usher.dev/usher/libs/forecast"
)

// A forecast serves for this long however the log grows, or for four times as long as it took.
const forecastLife = 2 * time.Second

// forecasts shares each tree's forecast among all who ask, and makes one at a time.
type forecasts struct {
	turns *turnstile // by tree

	mu     sync.Mutex
	byTree map[string]keptForecast
}

type keptForecast struct {
	*forecast.Forecast
	expires time.Time
}

// forecastNeed is what a forecast must know to answer one request.
type forecastNeed struct {
	// tree is the name of its first ClusterQueue.
	tree string
	// since is the oldest sequence that will do. latest is the log's when the request came.
	since, latest uint64
}

func newForecasts() *forecasts {
	return &forecasts{turns: newTurnstile("estimates"), byTree: map[string]keptForecast{}}
}

// get calls simulate only if no forecast will do. If the caller gives up, the next in line starts afresh.
func (f *forecasts) get(ctx context.Context, need forecastNeed, simulate func(context.Context) (*forecast.Forecast, error)) (made *forecast.Forecast, err error) {
	found := func() bool {
		made = f.find(need)
		return made != nil
	}
	if found() {
		return made, nil
	}
	err = f.turns.pass(ctx, need.tree, found, func(ctx context.Context) (err error) {
		began := time.Now()
		if made, err = simulate(ctx); err == nil {
			f.keep(need.tree, made, max(forecastLife, 4*time.Since(began)))
		}
		return err
	})
	return made, err
}

func (f *forecasts) find(need forecastNeed) *forecast.Forecast {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept, found := f.byTree[need.tree]
	if found && (kept.Sequence >= need.latest || kept.Sequence >= need.since && time.Now().Before(kept.expires)) {
		return kept.Forecast
	}
	return nil
}

func (f *forecasts) keep(tree string, made *forecast.Forecast, life time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	// One that has expired still serves those who waited for it.
	maps.DeleteFunc(f.byTree, func(_ string, old keptForecast) bool { return now.Sub(old.expires) > turnWait })
	f.byTree[tree] = keptForecast{made, now.Add(life)}
}
