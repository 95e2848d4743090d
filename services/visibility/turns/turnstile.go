package turns

import (
	"context"
	"hash/maphash"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// Wait is how long work waits for its turn.
	Wait = 10 * time.Second
	// turnLength backs up the bound that a simulation has on its own work.
	turnLength = 20 * time.Second
)

// Turnstile lets one piece of work run at a time. Those of one key queue up in a lane of their
// own first, so that however many they are, they take only every other turn.
type Turnstile struct {
	what  string
	seed  maphash.Seed
	lanes [64]chan struct{}
	slot  chan struct{}
}

// NewTurnstile takes what the work is called, in the plural.
func NewTurnstile(what string) *Turnstile {
	t := &Turnstile{what: what, seed: maphash.MakeSeed(), slot: make(chan struct{}, 1)}
	for i := range t.lanes {
		t.lanes[i] = make(chan struct{}, 1)
	}
	return t
}

func (t *Turnstile) lane(key string) chan struct{} {
	return t.lanes[maphash.String(t.seed, key)%uint64(len(t.lanes))]
}

// Pass calls run in its turn, unless needless, which may be nil, says on the way that another
// has done the work. Its errors are statuses.
func (t *Turnstile) Pass(ctx context.Context, key string, needless func() bool, run func(context.Context) error) error {
	patience := time.NewTimer(Wait)
	defer patience.Stop()
	for _, gate := range []chan struct{}{t.lane(key), t.slot} {
		select {
		case gate <- struct{}{}:
			defer func() { <-gate }()
		case <-patience.C:
			return status.Errorf(codes.ResourceExhausted, "this replica is busy with other %s: try again shortly", t.what)
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
		if needless != nil && needless() {
			return nil
		}
	}

	turn, cancel := context.WithTimeout(ctx, turnLength)
	defer cancel()
	switch err := run(turn); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case turn.Err() != nil:
		return status.Errorf(codes.ResourceExhausted, "this replica gives %s %s, and this one needs more", t.what, turnLength)
	default:
		return status.Convert(err).Err()
	}
}
