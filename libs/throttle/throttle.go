// Package throttle limits how often something may happen to each of many keys.
package throttle

import (
	"maps"
	"sync"
	"time"
)

// Throttle allows each key a burst at once, and after that one every interval. It is safe for concurrent use.
type Throttle[K comparable] struct {
	burst    int
	interval time.Duration

	mu    sync.Mutex
	whole map[K]time.Time // when each busy key's allowance will be whole again
}

// New returns one in which every key has its whole allowance.
func New[K comparable](burst int, interval time.Duration) *Throttle[K] {
	return &Throttle[K]{burst: burst, interval: interval, whole: map[K]time.Time{}}
}

// Allow reports whether the key has any allowance left, and uses some if so.
func (t *Throttle[K]) Allow(key K, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	whole := t.whole[key]
	if whole.Before(now) {
		whole = now
	}
	if whole.Sub(now) >= time.Duration(t.burst)*t.interval {
		return false
	}
	t.whole[key] = whole.Add(t.interval)
	return true
}

// ForgetIdle frees the memory of the keys whose allowance is whole. Call it now and then.
func (t *Throttle[K]) ForgetIdle(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.whole, func(_ K, whole time.Time) bool { return whole.Before(now) })
}
