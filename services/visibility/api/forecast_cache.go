package api

import (
	"context"
	"maps"
	"sync"
	"time"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/services/visibility/turns"
)

// A forecast serves for this long however the log grows, or for four times as long as it took.
const forecastLife = 2 * time.Second

// forecasts shares each tree's forecast among all who ask, and makes one at a time.
type forecasts struct {
	turns *turns.Turnstile // by tree

	mu     sync.Mutex
	byTree map[string]keptForecast
}

type keptForecast struct {
	*forecast.Forecast
	began, expires time.Time
}

// forecastNeed is what a forecast must know to answer one request.
type forecastNeed struct {
	// tree is the name of its first ClusterQueue.
	tree string
	// since is the oldest sequence that will do. latest is the log's when the request came.
	since, latest uint64
	asked         time.Time
}

func newForecasts() *forecasts {
	return &forecasts{turns: turns.NewTurnstile("estimates"), byTree: map[string]keptForecast{}}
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
	err = f.turns.Pass(ctx, need.tree, found, func(ctx context.Context) (err error) {
		began := time.Now()
		if made, err = simulate(ctx); err == nil {
			f.keep(need.tree, made, began)
		}
		return err
	})
	return made, err
}

func (f *forecasts) find(need forecastNeed) *forecast.Forecast {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept, found := f.byTree[need.tree]
	// An earlier forecast of a later sequence is of a log that has since been replaced.
	if found && (kept.began.After(need.asked) || need.since <= kept.Sequence && kept.Sequence <= need.latest && need.asked.Before(kept.expires)) {
		return kept.Forecast
	}
	return nil
}

func (f *forecasts) keep(tree string, made *forecast.Forecast, began time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	// One that has expired still serves those who waited for it.
	maps.DeleteFunc(f.byTree, func(_ string, old keptForecast) bool { return now.Sub(old.expires) > turns.Wait })
	f.byTree[tree] = keptForecast{made, began, now.Add(max(forecastLife, 4*now.Sub(began)))}
}
