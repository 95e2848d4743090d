package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// Watchable is the part of a typed client that a Cache needs.
type Watchable[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// CacheOptions narrow and index a Cache.
type CacheOptions[T Object] struct {
	LabelSelector, FieldSelector string
	// Key says what Find looks objects up by. The default is the UID.
	Key func(T) string
	// Trim may clear fields that nobody reads, to save memory.
	Trim func(T)
}

// Watcher is a Cache of any kind.
type Watcher interface {
	// Run keeps the cache current until ctx ends. It can run only once.
	Run(ctx context.Context)
	// Filled reports whether the cache has had its first complete listing.
	Filled() bool
	// Err says why the last attempt to list or watch failed, if it did.
	Err() error
}

// View is a Cache as those who read it see it.
type View[T Object] interface {
	Get(namespace, name string) T
	Find(key string) T
	FindAll(key string) []T
	List() []T
	Version() string
	OnChange(ctx context.Context, f func(object T, deleted bool)) error
	AwaitWrite(ctx context.Context, written T)
}

// Cache is an informer with types. It belongs to the process, and its handlers to
// a term. The objects that it returns are shared: copy one before changing it.
type Cache[T Object] struct {
	informer cache.SharedIndexInformer
	failure  atomic.Pointer[error]

	mu       sync.Mutex
	version  string        // the newest resourceVersion that has reached the cache
	advanced chan struct{} // closed and replaced when version rises
}

const keyIndex = "key"

// NewCache returns a cache of the objects that client lists.
func NewCache[T Object, L runtime.Object](client Watchable[L], options CacheOptions[T]) *Cache[T] {
	c := &Cache[T]{version: "1", advanced: make(chan struct{})}
	narrow := func(o metav1.ListOptions) metav1.ListOptions {
		o.LabelSelector, o.FieldSelector = options.LabelSelector, options.FieldSelector
		return o
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return persist(ctx, c.Filled, func() (L, error) {
				list, err := client.List(ctx, narrow(o))
				c.failure.Store(&err)
				return list, err
			})
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return persist(ctx, c.Filled, func() (watch.Interface, error) {
				stream, err := client.Watch(ctx, narrow(o))
				// If a streamed list is refused, the informer asks for a plain one.
				if o.SendInitialEvents == nil || !apierrors.IsInvalid(err) {
					c.failure.Store(&err)
				}
				return stream, err
			})
		},
	}
	if options.Key == nil {
		options.Key = func(o T) string { return string(o.GetUID()) }
	}
	example := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T) // an unstructured one must not be nil
	c.informer = cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{
		keyIndex: func(o any) ([]string, error) { return []string{options.Key(o.(T))}, nil },
	})
	// This fails only on an informer that is already running.
	_ = c.informer.SetTransform(func(o any) (any, error) {
		if typed, ok := o.(T); ok {
			typed.SetManagedFields(nil)
			if options.Trim != nil {
				options.Trim(typed)
			}
		}
		return o, nil
	})
	return c
}

// persist tries again for as long as the API server cannot be reached, or the kind's CRD has yet
// to be installed. The informer would too, but backs off so far that it would be up to a minute late.
func persist[R any](ctx context.Context, filled func() bool, try func() (R, error)) (R, error) {
	for {
		result, err := try()
		if _, unreachable := errors.AsType[*url.Error](err); !unreachable && (filled() || !apierrors.IsNotFound(err)) {
			return result, err
		}
		select {
		case <-time.After(wait.Jitter(probePeriod/2, 1)):
		case <-ctx.Done():
			return result, err
		}
	}
}

// Run implements Watcher.
func (c *Cache[T]) Run(ctx context.Context) {
	// This fails only on an informer that has already stopped.
	_ = c.OnChange(ctx, func(object T, _ bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if newer(object.GetResourceVersion(), c.version) {
			c.version = object.GetResourceVersion()
			close(c.advanced)
			c.advanced = make(chan struct{})
		}
	})
	c.informer.RunWithContext(ctx)
}

// AwaitWrite waits a little for a write to show in the cache. A writer that looks
// again too soon would repeat its write, which is harmless but wasted.
func (c *Cache[T]) AwaitWrite(ctx context.Context, written T) {
	for patience := time.After(2 * time.Second); ; {
		c.mu.Lock()
		behind, advanced := newer(written.GetResourceVersion(), c.version), c.advanced
		c.mu.Unlock()
		if !behind {
			return
		}
		select {
		case <-advanced:
		case <-patience:
			return
		case <-ctx.Done():
			return
		}
	}
}

func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// Filled implements Watcher.
func (c *Cache[T]) Filled() bool { return c.informer.HasSynced() }

// WhenFilled is closed once the cache is filled.
func (c *Cache[T]) WhenFilled() <-chan struct{} { return c.informer.HasSyncedChecker().Done() }

// Err implements Watcher.
func (c *Cache[T]) Err() error {
	if failure := c.failure.Load(); failure != nil && *failure != nil {
		return fmt.Errorf("watch %T: %w", *new(T), *failure)
	}
	return nil
}

// Get returns the object of that name, or nil.
func (c *Cache[T]) Get(namespace, name string) T {
	found, _, _ := c.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := found.(T)
	return object
}

// Find returns an object with that key, or nil.
func (c *Cache[T]) Find(key string) (object T) {
	if found, _ := c.informer.GetIndexer().ByIndex(keyIndex, key); len(found) > 0 {
		object = found[0].(T)
	}
	return object
}

// FindAll returns all objects with that key, in no order.
func (c *Cache[T]) FindAll(key string) []T {
	found, _ := c.informer.GetIndexer().ByIndex(keyIndex, key)
	return allAs[T](found)
}

// List returns all objects, in no order.
func (c *Cache[T]) List() []T { return allAs[T](c.informer.GetStore().List()) }

// Version returns the resourceVersion as of which it shows all its objects, absent ones included.
func (c *Cache[T]) Version() string { return c.informer.GetStore().LastStoreSyncResourceVersion() }

func allAs[T Object](stored []any) []T {
	objects := make([]T, len(stored))
	for i, o := range stored {
		objects[i] = o.(T)
	}
	return objects
}

// OnChange calls f for every object now cached, and then after each change, until
// ctx ends. An object that is replaced under its name counts as deleted.
func (c *Cache[T]) OnChange(ctx context.Context, f func(object T, deleted bool)) error {
	handler, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(o any) { f(o.(T), false) },
		UpdateFunc: func(old, o any) {
			if old.(T).GetUID() != o.(T).GetUID() {
				f(old.(T), true)
			}
			f(o.(T), false)
		},
		DeleteFunc: func(o any) {
			if missed, ok := o.(cache.DeletedFinalStateUnknown); ok {
				o = missed.Obj
			}
			if object, ok := o.(T); ok {
				f(object, true)
			}
		},
	})
	if err != nil {
		return fmt.Errorf("watch %T: %w", *new(T), err)
	}
	context.AfterFunc(ctx, func() { _ = c.informer.RemoveEventHandler(handler) }) // it fails only for a foreign handle
	return nil
}

// AwaitFilled returns once every cache is filled.
func AwaitFilled(ctx context.Context, caches ...Watcher) error {
	for _, c := range caches {
		if !cache.WaitForCacheSync(ctx.Done(), c.Filled) {
			return context.Cause(ctx)
		}
	}
	return nil
}
