package armadasync

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"usher.dev/usher/libs/armada/queues"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	firstRetry   = 200 * time.Millisecond
	longestRetry = 30 * time.Second
)

// agenda says when a name is worth a call to Armada. The work queue's own backoff will
// not do: writing a failure into a status brings its name straight back.
type agenda struct {
	mu      sync.Mutex
	entries map[string]entry
}

// entry is a name that a listing has cast doubt on, or that has failed.
type entry struct {
	backoff time.Duration
	// While the resources are these, it waits until notBefore or, if that is zero, for a listing.
	failedWith []*logv1.Object
	notBefore  time.Time
}

func (a *agenda) due(s queues.Situation, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch e, found := a.entries[s.Name]; {
	case !found:
		return s.Unfinished()
	case e.failedWith != nil && slices.Equal(e.failedWith, s.Resources):
		return !e.notBefore.IsZero() && !now.Before(e.notBefore)
	}
	return true
}

// doubt makes a name due at once.
func (a *agenda) doubt(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries[name] = entry{backoff: a.entries[name].backoff}
}

// postpone returns how long it is until the name is due again.
func (a *agenda) postpone(s queues.Situation, now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	backoff := nextRetry(a.entries[s.Name].backoff)
	delay := wait.Jitter(backoff/2, 1)
	a.entries[s.Name] = entry{backoff, s.Resources, now.Add(delay)}
	return delay
}

// shelve is for a failure that trying again will not mend.
func (a *agenda) shelve(s queues.Situation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entries[s.Name] = entry{failedWith: s.Resources}
}

func (a *agenda) close(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.entries, name)
}

func nextRetry(last time.Duration) time.Duration { return min(max(2*last, firstRetry), longestRetry) }
