package queuesync

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

const (
	// A lane gives way to busier ones for up to longestYield an item, so that it
	// slows to a trickle under load and never stops.
	longestYield = time.Second
	yieldPeriod  = 10 * time.Millisecond

	writeTimeout = 30 * time.Second
)

// lane is one class of write, with its own workers and retries. A key is worked on
// by one worker at a time, however often it is added.
type lane[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	service *service
	name    string
	workers int
	ahead   []loaded
	taken   atomic.Int64 // by its workers
}

type loaded interface{ busy() bool }

func newLane[K comparable](s *service, name string, workers int, ahead ...loaded) *lane[K] {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[K](10*time.Millisecond, 10*time.Second)
	return &lane[K]{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(retries), service: s, name: name, workers: workers, ahead: ahead}
}

func (l *lane[K]) backlog() int { return l.Len() + int(l.taken.Load()) }

// busy counts the writes in flight too, but a few that hang must not hold up the other lanes.
func (l *lane[K]) busy() bool { return l.backlog() > l.workers/4 }

func (l *lane[K]) run(ctx context.Context, do func(context.Context, K) error) {
	defer l.service.metrics.watch(ctx, l.name, l.backlog)()
	var workers sync.WaitGroup
	for range l.workers {
		workers.Go(func() {
			for key, closed := l.Get(); !closed; key, closed = l.Get() {
				l.taken.Add(1)
				l.yield(ctx)
				if ctx.Err() == nil {
					l.work(ctx, key, do)
				}
				l.Done(key)
				l.taken.Add(-1)
			}
		})
	}
	<-ctx.Done()
	l.ShutDown()
	workers.Wait()
}

func (l *lane[K]) yield(ctx context.Context) {
	for began := time.Now(); slices.ContainsFunc(l.ahead, loaded.busy) && time.Since(began) < longestYield && ctx.Err() == nil; {
		time.Sleep(yieldPeriod)
	}
}

func (l *lane[K]) work(ctx context.Context, key K, do func(context.Context, K) error) {
	attempt, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := do(attempt, key)
	if err == nil || ctx.Err() != nil {
		l.Forget(key)
		return
	}
	// These only mean that a cache was behind, unless they keep coming.
	raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	if !raced || l.NumRequeues(key) >= 8 {
		l.service.metrics.failures.Add(ctx, 1, laneLabel(l.name))
		l.service.Logger.Warn("cannot write to Kubernetes; trying again", "lane", l.name, "object", key, "error", err)
	}
	l.AddRateLimited(key)
}
