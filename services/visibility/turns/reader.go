// Package turns keeps costly questions from holding up cheap ones, and the fold.
//
// A read of the state holds up the fold, and a fold that waits holds up every other read. So
// a read first runs on a small budget. One that exhausts it is thrown away, and runs again
// in its turn: alone among long reads, and after the fold has had as long as the last one took.
package turns

import (
	"context"
	"iter"
	"runtime"
	"time"

	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

const (
	// shortBudget is a few milliseconds' work, counted in items scanned.
	shortBudget = 100_000
	// orderCost is that of putting one shape in order.
	orderCost = 20
	// lookCost is that of a look at one workload in a line, by a step or a search.
	lookCost = 4
)

// Reader reads one replica's state.
type Reader struct {
	log   *eventlog.Log
	short chan struct{} // more at once would only make the fold wait longer
	long  *Turnstile    // by user
	// rested is when the next long read may begin. It belongs to whoever has the turn.
	rested time.Time
}

// NewReader returns the one for a log.
func NewReader(log *eventlog.Log) *Reader {
	return &Reader{log: log, short: make(chan struct{}, runtime.GOMAXPROCS(0)), long: NewTurnstile("long listings")}
}

// Read is Log.Read, but may call read twice. Only the last call counts. Its errors are statuses.
func (r *Reader) Read(ctx context.Context, user string, read func(*state.State, *Budget)) error {
	select {
	case r.short <- struct{}{}:
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	budget := &Budget{left: shortBudget}
	func() {
		defer func() { <-r.short }()
		r.log.Read(func(s *state.State) { read(s, budget) })
	}()
	if budget.left >= 0 {
		return nil
	}
	return r.long.Pass(ctx, user, nil, func(ctx context.Context) error {
		select {
		case <-time.After(time.Until(r.rested)):
		case <-ctx.Done():
			return ctx.Err()
		}
		r.log.Read(func(s *state.State) {
			began := time.Now()
			read(s, nil)
			r.rested = time.Now().Add(time.Since(began))
		})
		return nil
	})
}

// Budget is the work that a read may still do. Nil has no limit. Once it is spent, its
// sequences end early, so the read may come to a wrong answer but must not panic.
type Budget struct{ left int }

func (b *Budget) spend(cost int) (afforded bool) {
	if b == nil {
		return true
	}
	b.left -= cost
	return b.left >= 0
}

// Order pays for putting those ClusterQueues' workloads in order, and reports whether it could.
func (b *Budget) Order(queues ...*state.ClusterQueue) bool {
	for _, cq := range queues {
		for lq := range cq.LocalQueues() {
			if !b.spend(orderCost * lq.Variety()) {
				return false
			}
		}
	}
	return true
}

// Lineup returns a ClusterQueue's line as of log time, or nil if that cannot be paid for. Its walkers pay as they go.
func (b *Budget) Lineup(s *state.State, cq *state.ClusterQueue) *scheduler.Lineup {
	if !b.Order(cq) {
		return nil
	}
	return scheduler.NewLineup(s, cq, s.Time, func(work int) bool { return b.spend(lookCost * work) })
}

// Scan pays for each workload that is looked at.
func (b *Budget) Scan(workloads iter.Seq[*state.Workload]) iter.Seq[*state.Workload] {
	return func(yield func(*state.Workload) bool) {
		workloads(func(w *state.Workload) bool { return b.spend(1) && yield(w) })
	}
}
