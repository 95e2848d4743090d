package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"usher.dev/usher/libs/kube"
)

type feeder interface {
	offerWork()
	lag() time.Duration
}

// cache is an informer: it follows one kind's changes at a pace of its own.
type cache[T kube.Object] struct {
	*process
	store    *store
	pace     string
	key      func(T) string
	seen     int // how many of the store's changes it has had
	objects  map[string]T
	handlers []handler[T]
}

type handler[T kube.Object] struct {
	ctx context.Context
	f   func(T, bool)
}

func newCache[T kube.Object](p *process, resource string, key func(T) string) *cache[T] {
	if key == nil {
		key = func(o T) string { return string(o.GetUID()) }
	}
	c := &cache[T]{process: p, store: p.api.storeOf(resource), pace: p.name + "'s " + resource, key: key, objects: map[string]T{}}
	c.relist()
	p.caches = append(p.caches, c)
	return c
}

func (c *cache[T]) offerWork() {
	switch {
	case c.seen == len(c.store.changes):
	case c.rebuilding && c.service == "ingest":
		c.relist()
	default:
		c.offer(2*c.mood(c.pace), c.feed)
	}
}

// lag is the age of the oldest change that it lacks.
func (c *cache[T]) lag() time.Duration {
	if c.seen == len(c.store.changes) {
		return 0
	}
	return time.Since(c.store.changes[c.seen].at)
}

func (c *cache[T]) feed() {
	if c.mishap("broken watches", 0.1) {
		c.relist()
		return
	}
	for n := 1 + c.rand.IntN(4); n > 0 && c.seen < len(c.store.changes); n-- {
		change := c.store.changes[c.seen]
		c.seen++
		c.set(nameOf(change.object), change.object.(T), change.deleted)
	}
}

// relist skips to the present. It repeats what has not changed, and never shows an
// object that came and went meanwhile.
func (c *cache[T]) relist() {
	c.seen = len(c.store.changes)
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		if now := c.store.objects[name]; now == nil || now.GetUID() != c.objects[name].GetUID() {
			c.set(name, c.objects[name], true)
		}
	}
	for _, o := range c.store.list() {
		c.set(nameOf(o), o.(T), false)
	}
}

func (c *cache[T]) set(name string, o T, deleted bool) {
	if c.objects[name] = o; deleted {
		delete(c.objects, name)
	}
	c.handlers = slices.DeleteFunc(c.handlers, func(h handler[T]) bool { return h.ctx.Err() != nil })
	for _, h := range c.handlers {
		h.f(o, deleted)
	}
}

func (c *cache[T]) Get(namespace, name string) T { return c.objects[namespace+"/"+name] }

func (c *cache[T]) Find(key string) (found T) {
	for _, o := range c.objects { // where several have the key, only the fact of one matters
		if c.key(o) == key {
			return o
		}
	}
	return found
}

func (c *cache[T]) FindAll(key string) []T {
	return slices.DeleteFunc(c.List(), func(o T) bool { return c.key(o) != key })
}

func (c *cache[T]) List() (objects []T) {
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		objects = append(objects, c.objects[name])
	}
	return objects
}

func (c *cache[T]) Version() string {
	if c.seen == 0 {
		return "1"
	}
	return c.store.changes[c.seen-1].object.GetResourceVersion()
}

func (c *cache[T]) OnChange(ctx context.Context, f func(T, bool)) error {
	for _, o := range c.List() {
		f(o, false)
	}
	c.handlers = append(c.handlers, handler[T]{ctx, f})
	return nil
}

// AwaitWrite sometimes runs out of patience, as the real one does.
func (c *cache[T]) AwaitWrite(ctx context.Context, _ T) {
	if written := len(c.store.changes); !c.mishap("impatience", 0.3) {
		_ = await(ctx, func() bool { return c.seen >= written })
	}
}
