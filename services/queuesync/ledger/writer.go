package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
)

const (
	// A transaction takes what came within flushPeriod, up to about batchSize rows.
	flushPeriod = 250 * time.Millisecond
	batchSize   = 5000
	// cursorLag is how much log time may pass before the cursor is moved for its own sake.
	cursorLag = time.Minute

	writeTimeout = 2 * time.Minute
	// partingTimeout bounds the last write of a term, which holds up a shutdown.
	partingTimeout = time.Second
)

// ErrOvertaken ends a writer whose cursor is not where it left it.
var ErrOvertaken = errors.New("the ledger's cursor has moved: its schema was dropped, or another writer has taken over")

// Write adds to the ledger from its cursor on, until ctx ends or anything fails. It is safe without the lock.
func (l *Ledger) Write(ctx context.Context) error {
	if err := l.prepare(ctx); err != nil {
		return err
	}
	from, err := readCursor(ctx, l.pool)
	if err != nil {
		return err
	}
	w := &writer{pool: l.pool, stored: from, seeking: true}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		return l.log.Replay(running, from.Sequence, readmodel.Latest(from.Time), func(step eventlog.Step) error { return w.visit(running, step) })
	})
	group.Go(func() error {
		for ticks := time.Tick(flushPeriod); ; {
			select {
			case <-ticks:
			case <-running.Done():
				return running.Err()
			}
			if err := w.flush(running); err != nil {
				return err
			}
		}
	})
	err = group.Wait()

	// A log that has failed may never give again what was read from it.
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
	defer cancel()
	_ = w.flush(parting) // err says why the term ended
	return err
}

// writer lasts for one term. The replay waits while it writes.
type writer struct {
	pool *pgxpool.Pool

	mu     sync.Mutex
	stored readmodel.Cursor
	// seeking holds until the replay meets the cursor or passes its time. Only that tells whether
	// the records on the way are in the ledger, or have taken the place of those that are.
	seeking bool
	pending batch
}

func (w *writer) visit(ctx context.Context, step eventlog.Step) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.pending.end
	w.pending.add(step)
	switch {
	case w.seeking && w.stored.Names(step):
		w.seeking, w.pending = false, w.pending.next()
	case w.seeking && w.pending.end.Time.After(w.stored.Time):
		w.seeking = false
		w.pending.lose(w.stored)
	case w.seeking:
	case step.Effects.Record == nil:
		w.pending.lose(previous)
	case w.pending.size() >= batchSize:
		return w.commit(ctx)
	}
	return nil
}

// flush stores what is pending. With nothing to store, it looks whether the cursor is still there.
func (w *writer) flush(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seeking {
		return nil
	}
	if w.pending.whole || w.pending.size() > 0 || w.pending.end.Time.Sub(w.stored.Time) >= cursorLag {
		return w.commit(ctx)
	}
	found, err := readCursor(ctx, w.pool)
	if err == nil && (found.Log != w.stored.Log || found.Sequence != w.stored.Sequence || !bytes.Equal(found.Digest, w.stored.Digest)) {
		return ErrOvertaken
	}
	return err
}

func (w *writer) commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	from, to := w.stored, w.pending.end
	err := pgx.BeginTxFunc(ctx, w.pool, readmodel.Writing, func(tx pgx.Tx) error {
		// To wait for one table while holding another could deadlock with DROP SCHEMA, and fail that.
		if _, err := tx.Exec(ctx, "LOCK queuesync.cursor, queuesync.gaps, queuesync.armada_queues, queuesync.armada_changes IN ROW EXCLUSIVE MODE NOWAIT"); err != nil {
			return err
		}
		moved, err := tx.Exec(ctx, `
			UPDATE queuesync.cursor SET log = $4, sequence = $5, digest = $6, time = $7
			WHERE log = $1 AND sequence = $2 AND digest = $3`,
			from.Log, from.Sequence, from.Digest, to.Log, to.Sequence, to.Digest, to.Time)
		if err != nil {
			return err
		} else if moved.RowsAffected() == 0 {
			return ErrOvertaken
		}
		return tx.SendBatch(ctx, w.pending.statements()).Close()
	})
	if err != nil {
		return fmt.Errorf("store the ledger up to record %d: %w", to.Sequence, err)
	}
	w.stored, w.pending = to, w.pending.next()
	return nil
}

func readCursor(ctx context.Context, pool *pgxpool.Pool) (c readmodel.Cursor, err error) {
	ctx, cancel := context.WithTimeout(ctx, readmodel.CheckTimeout)
	defer cancel()
	if err := pool.QueryRow(ctx, "SELECT log, sequence, digest, time FROM queuesync.cursor").Scan(&c.Log, &c.Sequence, &c.Digest, &c.Time); err != nil {
		return c, fmt.Errorf("read the ledger's cursor: %w", err)
	}
	return c, nil
}
