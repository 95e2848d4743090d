package catalog

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"usher.dev/usher/libs/kube"
)

const (
	// A new CRD's endpoint and cache trail its Established condition by moments, and an
	// informer left to itself would back off for seconds, and then up to a minute.
	firstRetry   = 10 * time.Millisecond
	longestRetry = time.Second
	// grace is how long such failures last before they count.
	grace = 3 * time.Second
)

// informer is a cache that can be stopped, and that says why it is failing.
type informer[T kube.Object] struct {
	*kube.Cache[T]
	lastFailure atomic.Pointer[error]
	end         context.CancelFunc
	running     sync.WaitGroup
}

// startInformer calls changed when the cache is filled, and when it begins or ceases to fail.
func startInformer[T kube.Object, L runtime.Object](ctx context.Context, client kube.Watchable[L], options kube.CacheOptions[T],
	changed func(), onObject func(object T, deleted bool),
) *informer[T] {
	i := &informer[T]{}
	ctx, i.end = context.WithCancel(ctx)
	i.Cache = kube.NewCache(insistent[L]{client, func(err error) {
		i.lastFailure.Store(&err)
		changed()
	}}, options)
	_ = i.OnChange(ctx, func(object T, deleted bool) { // it fails only on an informer that has stopped
		// What came before is announced in order, when the cache is shown.
		if i.Filled() {
			onObject(object, deleted)
		}
	})
	i.running.Go(func() { i.Run(ctx) })
	i.running.Go(func() {
		select {
		case <-i.WhenFilled():
			changed()
		case <-ctx.Done():
		}
	})
	return i
}

func (i *informer[T]) failure() error {
	if err := i.lastFailure.Load(); err != nil {
		return *err
	}
	return nil
}

// stop returns once nothing of it is left. A nil informer has stopped.
func (i *informer[T]) stop() {
	if i != nil {
		i.end()
		i.running.Wait()
	}
}

// insistent is a client that tries again by itself, and reports how that goes.
type insistent[L runtime.Object] struct {
	client kube.Watchable[L]
	report func(error)
}

func (c insistent[L]) List(ctx context.Context, options metav1.ListOptions) (L, error) {
	return insist(ctx, c.report, func() (L, error) { return c.client.List(ctx, options) })
}

// Watch alone reports success, since a listing with no watch after it is soon out of date.
func (c insistent[L]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := insist(ctx, c.report, func() (watch.Interface, error) { return c.client.Watch(ctx, options) })
	if err == nil {
		c.report(nil)
	}
	return stream, err
}

func insist[R any](ctx context.Context, report func(error), try func() (R, error)) (R, error) {
	for began, wait := time.Now(), firstRetry; ; wait = min(2*wait, longestRetry) {
		result, err := try()
		if !isLasting(err) {
			return result, err
		}
		if apierrors.IsForbidden(err) || time.Since(began) > grace {
			report(err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return result, err
		}
	}
}

// isLasting reports whether the API server failed in a way that asking differently would not help.
func isLasting(err error) bool {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return false
	}
	code := failure.ErrStatus.Code
	return code == http.StatusForbidden || code == http.StatusNotFound || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}
