package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/host"
)

const (
	probePeriod  = time.Second
	probeTimeout = 5 * time.Second
)

// Watches is a process's connection to the API server and all its caches.
type Watches struct {
	Client   *Client
	health   *host.Dependency
	watchers []Watcher
}

// NewWatches does not connect.
func NewWatches(config *rest.Config, service *host.Service) (*Watches, error) {
	client, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	health, err := service.Dependency("kubernetes")
	return &Watches{Client: client, health: health}, err
}

// Watch adds a cache of all that client lists. Call it before Run.
func Watch[T Object, L runtime.Object](w *Watches, client Watchable[L]) *Cache[T] {
	return WatchSome(w, client, CacheOptions[T]{})
}

// WatchSome is Watch with options.
func WatchSome[T Object, L runtime.Object](w *Watches, client Watchable[L], options CacheOptions[T]) *Cache[T] {
	cache := NewCache(client, options)
	w.watchers = append(w.watchers, cache)
	return cache
}

// Run keeps the caches current until ctx ends. A watch on a frozen API server just stays
// silent, so it also keeps asking for an object.
func (w *Watches) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, watcher := range w.watchers {
		running.Go(func() { watcher.Run(ctx) })
	}
	for {
		err := w.Client.probe(ctx)
		for _, watcher := range w.watchers {
			err = cmp.Or(err, watcher.Err())
		}
		if ctx.Err() != nil {
			return
		}
		w.health.Report(err)
		select {
		case <-time.After(probePeriod):
		case <-ctx.Done():
		}
	}
}

// AwaitFilled returns once every cache is filled.
func (w *Watches) AwaitFilled(ctx context.Context) error { return AwaitFilled(ctx, w.watchers...) }

// Check says why the caches may be out of date, if they may.
func (w *Watches) Check() error {
	if slices.ContainsFunc(w.watchers, func(watcher Watcher) bool { return !watcher.Filled() }) {
		return errors.New("the cluster's objects have not been listed yet")
	}
	return w.health.Err()
}

// probe is exempt from every rate limit and wait, which would pass for an outage.
func (c *Client) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := c.CoreV1().RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceSystem).Throttle(nil).MaxRetries(0).Do(ctx).Error()
	if err != nil && !apierrors.IsTooManyRequests(err) {
		return fmt.Errorf("reach the API server: %w", err)
	}
	return nil
}
