package eventlog

import (
	"context"
	"sync"

	"usher.dev/usher/libs/state"
)

// Fold is a state that one goroutine advances and any number read.
type Fold struct {
	mu        sync.RWMutex
	state     *state.State
	record    []byte        // the last one applied, or nil
	advanced  chan struct{} // closed and replaced after each record
	observers map[*Observer]struct{}
}

// Observer is told of each record just after it is folded. It must not block.
type Observer func(*state.State, state.Effects)

// NewFold takes s over.
func NewFold(s *state.State) *Fold {
	return &Fold{state: s, advanced: make(chan struct{}), observers: map[*Observer]struct{}{}}
}

// Apply folds in the next record. After an error nothing has changed.
func (f *Fold) Apply(sequence uint64, record []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	effects, err := f.state.Apply(sequence, record)
	if err != nil {
		return err
	}
	f.record = record
	for observer := range f.observers {
		(*observer)(f.state, effects)
	}
	close(f.advanced)
	f.advanced = make(chan struct{})
	return nil
}

// Read calls read with the current state, which it must neither change nor keep. Only
// the protobuf messages in it, which never change, may outlive the call.
func (f *Fold) Read(read func(*state.State)) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	read(f.state)
}

// Await returns once holds, which is called as by Read, is true of the state.
func (f *Fold) Await(ctx context.Context, holds func(*state.State) bool) error {
	for {
		f.mu.RLock()
		done, advanced := holds(f.state), f.advanced
		f.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Observe calls observer for every record from now until stop is called.
func (f *Fold) Observe(observer Observer) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.observers[&observer] = struct{}{}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.observers, &observer)
	}
}

func (f *Fold) position() (sequence uint64, record []byte) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.state.Sequence, f.record
}
