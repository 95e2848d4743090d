package history

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
)

const (
	// A transaction takes what comes within linger, up to about batchSize rows.
	linger    = 50 * time.Millisecond
	batchSize = 5000
	// After a burst of transactions it lingers longer, since small ones cost as much as large ones.
	burstCommits, commitInterval = 20, 250 * time.Millisecond
	// backlog is how many records the fold may be ahead of Postgres.
	backlog      = 256
	writeTimeout = 2 * time.Minute
)

// entry is what one record adds to history.
type entry struct {
	cursor
	// seam is set if the record does not follow the one before.
	seam      *seam
	workloads []workload
	events    []event
	samples   []sample
}

// batch is the entries of one transaction, in order.
type batch struct {
	entries []entry
	rows    int
}

func (b *batch) add(e entry) {
	b.entries = append(b.entries, e)
	b.rows += 1 + len(e.workloads) + len(e.events) + len(e.samples)
}

func (b *batch) full() bool { return b.rows >= batchSize }

func (b *batch) store(ctx context.Context, tx pgx.Tx) error {
	if err := storeTimelines(ctx, tx, b.entries); err != nil {
		return fmt.Errorf("store timelines: %w", err)
	}
	if err := storeUsage(ctx, tx, b.entries); err != nil {
		return fmt.Errorf("store usage: %w", err)
	}
	return nil
}

// Write adds to history from its cursor on, until ctx ends or anything fails. It is safe
// without the lock, which only saves all writers but one from ErrOvertaken.
func (h *History) Write(ctx context.Context) error {
	from, err := prepare(ctx, h.writes)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	entries := make(chan entry, backlog)
	var ended error
	follower.Go(func() {
		defer close(entries)
		ended = h.follow(ctx, from, entries)
	})
	// What was read before the log failed is stored, since the log may never give it again.
	for at, commits := from, rate.NewLimiter(rate.Every(commitInterval), burstCommits); ; {
		wait := linger
		if !commits.Allow() {
			wait = commitInterval
		}
		b := gather(entries, wait)
		if len(b.entries) == 0 {
			return ended
		}
		if at, err = h.commit(ctx, at, b); err != nil {
			return err
		}
	}
}

// follow sends an entry for each record that history lacks.
func (h *History) follow(ctx context.Context, from cursor, entries chan<- entry) error {
	var r *recorder
	return h.log.Replay(ctx, from.Sequence, readmodel.Latest(from.Time), func(step eventlog.Step) (err error) {
		if r != nil && step.Effects.Record == nil {
			// A seam is made from what is stored, so all before it must be.
			if r.at.Log != from.Log || r.at.Sequence != from.Sequence {
				return fmt.Errorf("the log has lost what followed record %d", r.at.Sequence)
			}
			r = nil
		}
		var next entry
		switch {
		case r != nil:
			next = r.record(step)
		case from.Names(step):
			r = newRecorder(from, step.State)
			return nil
		case step.State.VouchedAt.After(readmodel.Latest(from.Time)): // which is never so on the way to the cursor
			if r, next, err = join(ctx, h.writes, from, step); err != nil {
				return err
			}
		default:
			return nil
		}
		select {
		case entries <- next:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// gather returns an empty batch only once entries is closed.
func gather(entries <-chan entry, wait time.Duration) (b batch) {
	var due <-chan time.Time
	for !b.full() {
		select {
		case e, open := <-entries:
			if !open {
				return b
			}
			if b.add(e); due == nil {
				due = time.After(wait)
			}
		case <-due:
			for len(entries) > 0 && !b.full() {
				b.add(<-entries)
			}
			return b
		}
	}
	return b
}

func (h *History) commit(ctx context.Context, from cursor, b batch) (cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	to := b.entries[len(b.entries)-1].cursor
	return to, pgx.BeginTxFunc(ctx, h.writes, readmodel.Writing, func(tx pgx.Tx) error {
		if err := moveCursor(ctx, tx, from, to); err != nil {
			return err
		}
		if seam := b.entries[0].seam; seam != nil { // a term has none after its first entry
			if err := seam.store(ctx, tx, to.JoinedTime); err != nil {
				return fmt.Errorf("join the log: %w", err)
			}
		}
		return b.store(ctx, tx)
	})
}
