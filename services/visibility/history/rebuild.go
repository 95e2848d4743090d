package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
)

var (
	errRebuilt  = errors.New("the replay has reached the cursor")
	errOtherLog = errors.New("the log no longer leads to where history ends, so nothing was changed; a running visibility service joins the new log by itself")
)

// Rebuilt says what a rebuild did.
type Rebuilt struct {
	// History was written anew for these records, which lie between these times.
	Records  int
	From, To time.Time
}

// Rebuild writes anew the span of history that the log can still give, and leaves the rest.
// Until it has finished, writers wait and readers see history as it was.
func (h *History) Rebuild(ctx context.Context) (Rebuilt, error) {
	if !h.kept() {
		return Rebuilt{}, ErrNotKept
	}
	if _, err := prepare(ctx, h.writes); err != nil {
		return Rebuilt{}, err
	}
	var r rebuild
	err := pgx.BeginTxFunc(ctx, h.writes, readmodel.Writing, func(tx pgx.Tx) (err error) {
		// Reading a snapshot can leave the transaction idle for longer than a writer's may be.
		if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '10min'; SELECT FROM visibility.cursor FOR UPDATE"); err != nil {
			return err
		}
		if r.end, err = readCursor(ctx, tx); err != nil {
			return err
		} else if !r.end.begun() {
			return errors.New("history is empty; a running visibility service fills it from the log by itself")
		}
		err = h.log.Replay(ctx, r.end.JoinedSequence, readmodel.Latest(r.end.JoinedTime), func(step eventlog.Step) error { return r.visit(ctx, tx, step) })
		if !errors.Is(err, errRebuilt) {
			return err
		}
		return r.batch.store(ctx, tx)
	})
	if err != nil {
		return Rebuilt{}, err
	}
	r.To = r.end.Time
	return r.Rebuilt, nil
}

type rebuild struct {
	Rebuilt
	end      cursor
	recorder *recorder
	batch    batch
	// cut are the timelines that have lost their beginning. They are left alone, since
	// nothing tells which number their events would go on from.
	cut map[string]bool
}

func (r *rebuild) visit(ctx context.Context, tx pgx.Tx, step eventlog.Step) (err error) {
	switch s := step.State; {
	case step.Identity != r.end.Log || step.End < r.end.Sequence || s.Sequence >= r.end.Sequence && !r.end.Names(step):
		return errOtherLog
	case r.recorder != nil && step.Effects.Record == nil:
		return fmt.Errorf("the log has lost what followed record %d, so nothing was changed", r.recorder.at.Sequence)
	case r.recorder != nil:
		err = r.add(ctx, tx, r.recorder.record(step))
	case s.Sequence >= r.end.JoinedSequence:
		r.recorder = newRecorder(r.end, s)
		if err = r.clear(ctx, tx, s.Time); err != nil {
			err = fmt.Errorf("clear the span: %w", err)
		}
	}
	if err == nil && r.end.Names(step) {
		return errRebuilt
	}
	return err
}

// clear deletes what came after the slot of that time, whose rows also hold records that are lost.
func (r *rebuild) clear(ctx context.Context, tx pgx.Tx, after time.Time) error {
	if err := tx.QueryRow(ctx, "SELECT greatest($1, max(end_time)) FROM visibility.gaps", after.Truncate(slot).Add(slot)).Scan(&r.From); err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, "SELECT DISTINCT uid FROM visibility.events WHERE number > $1", maxEvents)
	cut, err := pgx.AppendRows([]string{}, rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	r.cut = map[string]bool{}
	for _, uid := range cut {
		r.cut[uid] = true
	}
	var statements pgx.Batch
	statements.Queue("DELETE FROM visibility.events WHERE time >= $1 AND uid <> ALL($2)", r.From, cut)
	statements.Queue("DELETE FROM visibility.usage WHERE slot >= $1", r.From)
	// A span that began earlier stays: a maximum is the same if it is taken twice.
	statements.Queue("DELETE FROM visibility.longest_waits WHERE start_time >= $1", r.From)
	return tx.SendBatch(ctx, &statements).Close()
}

func (r *rebuild) add(ctx context.Context, tx pgx.Tx, e entry) error {
	if e.Time.Before(r.From) {
		return nil
	}
	r.Records++
	e.events = slices.DeleteFunc(e.events, func(e event) bool { return r.cut[e.UID] })
	if r.batch.add(e); !r.batch.full() {
		return nil
	}
	full := r.batch
	r.batch = batch{}
	return full.store(ctx, tx)
}
