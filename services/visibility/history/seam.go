package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/timeline"
)

// seam is where history joins a log that does not continue it, as it does when it begins.
type seam struct {
	after cursor
	// vanished are the workloads that history has as existing, and the log does not.
	vanished []string
}

// join returns a recorder at that step, and the entry that takes history there. What it reads
// belongs to the cursor, or else the entry's transaction fails.
func join(ctx context.Context, db querier, from cursor, step eventlog.Step) (*recorder, entry, error) {
	s, at := step.State, cursor{Cursor: readmodel.CursorAt(step)}
	at.JoinedSequence, at.JoinedTime = at.Sequence, at.Time
	r := newRecorder(at, s)
	known, err := readMarks(ctx, db, slices.Collect(maps.Keys(r.marks)))
	if err != nil {
		return nil, entry{}, fmt.Errorf("read the workloads that history has: %w", err)
	}
	e := entry{cursor: at, samples: newMeter(s).read(s)}
	for w := range s.Workloads() {
		uid := w.Object.Uid
		before := known[uid]
		before.Detail = r.marks[uid].Detail // which is not stored
		e.tell(s, w, before, nil)
		delete(known, uid)
	}
	e.seam = &seam{after: from, vanished: slices.Sorted(maps.Keys(known))}
	for _, uid := range e.seam.vanished {
		e.events = append(e.events, event{
			UID: uid, Time: at.Time, Sequence: at.Sequence, Type: timeline.Deleted, Reason: "Vanished",
			Message: "It was deleted at some time in a gap in history, after " + from.Time.Format(time.RFC3339),
		})
	}
	return r, e, nil
}

// readMarks returns those of the workloads named, and of all that history has as existing.
func readMarks(ctx context.Context, db querier, uids []string) (map[string]timeline.Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, `
		SELECT uid, epoch, phase, outcome <> '', deletion_time IS NOT NULL FROM visibility.workloads
		WHERE deletion_time IS NULL OR uid = ANY($1)`, uids)
	marks, uid, m := map[string]timeline.Mark{}, "", timeline.Mark{Known: true}
	_, err := pgx.ForEachRow(rows, []any{&uid, &m.Epoch, &m.Phase, &m.Finished, &m.Deleted}, func() error {
		marks[uid] = m
		return nil
	})
	return marks, err
}

// store ends all that was going on before the seam, which is at that time.
func (s *seam) store(ctx context.Context, tx pgx.Tx, at time.Time) error {
	if !s.after.begun() {
		_, err := tx.Exec(ctx, "INSERT INTO visibility.gaps VALUES (NULL, $1)", at) // the cluster may have been busy before
		return err
	}
	var statements pgx.Batch
	statements.Queue("INSERT INTO visibility.gaps VALUES ($1, $2)", s.after.Time, at)
	statements.Queue("UPDATE visibility.workloads SET deletion_time = $1, phase = '' WHERE uid = ANY($2)", at, s.vanished)
	if err := tx.SendBatch(ctx, &statements).Close(); err != nil {
		return err
	}
	// Nothing is counted in the gap.
	rows, _ := tx.Query(ctx, "SELECT cluster_queue, namespace, local_queue FROM visibility.series")
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[series])
	if err != nil {
		return err
	}
	end := entry{cursor: s.after}
	for _, one := range all {
		end.samples = append(end.samples, sample{series: one, levels: figures{}})
	}
	return storeUsage(ctx, tx, []entry{end})
}
