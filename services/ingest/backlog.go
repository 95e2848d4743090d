package ingest

import (
	"sync"
	"time"

	"usher.dev/usher/libs/state"
)

// One object may have burstFacts logged at once, and after that one every
// factInterval. An honest job never notices, and an edit loop cannot fill the log.
const (
	burstFacts   = 20
	factInterval = time.Second
)

type objectKey struct {
	kind state.Kind
	uid  string
}

// change says that an object may differ from the log.
type change struct {
	objectKey
	// deleted says that the API server has reported its deletion.
	deleted bool
}

// backlog is the objects to look at, each once, in the order of their first change.
type backlog struct {
	wake chan struct{}

	mu      sync.Mutex
	order   []objectKey
	deleted map[objectKey]bool // has an entry for each key in order
}

func newBacklog() *backlog {
	return &backlog{wake: make(chan struct{}, 1), deleted: map[objectKey]bool{}}
}

func (b *backlog) add(c change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	deleted, queued := b.deleted[c.objectKey]
	if !queued {
		b.order = append(b.order, c.objectKey)
	}
	b.deleted[c.objectKey] = deleted || c.deleted
	b.signal()
}

func (b *backlog) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *backlog) take() []change {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes := make([]change, len(b.order))
	for i, key := range b.order {
		changes[i] = change{key, b.deleted[key]}
	}
	b.order, b.deleted = nil, map[objectKey]bool{}
	return changes
}
