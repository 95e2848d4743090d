package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/timeline"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxEvents is how many of a workload's events are kept, so that no edit loop grows its timeline for ever.
const maxEvents = 1000

// workload is a row of that table.
type workload struct {
	UID          string           `json:"uid"`
	Namespace    string           `json:"namespace"`
	Name         string           `json:"name"`
	Kind         string           `json:"kind"`
	WorkloadName string           `json:"workload_name"`
	LocalQueue   string           `json:"local_queue"`
	CreationTime time.Time        `json:"creation_time"`
	DeletionTime *time.Time       `json:"deletion_time"`
	Outcome      string           `json:"outcome"`
	Pods         int32            `json:"pods"`
	Requests     map[string]int64 `json:"requests"`
	Epoch        uint64           `json:"epoch"`
	Phase        timeline.Type    `json:"phase"`
}

// event is a row of that table. It is numbered when it is stored.
type event struct {
	UID          string
	Number       int64
	Time         time.Time
	Sequence     uint64
	Type         timeline.Type
	Reason       string
	Message      string
	ClusterQueue string
	Grants       []grant
}

type grant struct {
	Flavor   string `json:"flavor"`
	Resource string `json:"resource"`
	Amount   int64  `json:"amount"`
}

// tell adds the rows for what has become of w since before, and returns its new mark.
func (e *entry) tell(s *state.State, w *state.Workload, before timeline.Mark, decision *logv1.Event) timeline.Mark {
	events, now := timeline.Tell(s, w, before, decision)
	e.workloads = append(e.workloads, describe(s, w, now, now.Deleted && !before.Deleted))
	for _, told := range events {
		row := event{
			UID: w.Object.Uid, Time: readmodel.Time(s.Time), Sequence: s.Sequence,
			Type: told.Type, Reason: readmodel.Text(told.Reason), Message: readmodel.Text(told.Message),
		}
		if r := told.Reservation; r != nil {
			amounts := r.Amounts()
			row.ClusterQueue = readmodel.Text(r.ClusterQueue.Name)
			for _, key := range amounts.Keys() {
				row.Grants = append(row.Grants, grant{readmodel.Text(key.Flavor), readmodel.Text(key.Resource), amounts[key]})
			}
		}
		e.events = append(e.events, row)
	}
	return now
}

// deletedEarlier stands for a deletion time that history has already, and the state does not.
var deletedEarlier = time.Unix(0, 0).UTC()

// describe gives the size that w asked for, and not what is left of it once pods have finished.
func describe(s *state.State, w *state.Workload, m timeline.Mark, justDeleted bool) workload {
	row := workload{
		UID: w.Object.Uid, Namespace: w.Object.Namespace, Name: w.Object.Name, Kind: readmodel.Text(s.KindOfJob(w)),
		WorkloadName: readmodel.Text(w.Fact.WorkloadName), LocalQueue: readmodel.Text(w.Fact.Demand.GetQueue()),
		CreationTime: time.Unix(w.Fact.CreatedUnix, 0).UTC(), Outcome: readmodel.Text(timeline.OutcomeOf(w)),
		Requests: map[string]int64{}, Epoch: m.Epoch, Phase: m.Phase,
	}
	for i, podSet := range w.Fact.Demand.GetPodSets() {
		row.Pods += podSet.Count
		for _, request := range w.Requests(i) {
			row.Requests[readmodel.Text(request.Resource)] += request.Amount * int64(podSet.Count)
		}
	}
	if justDeleted {
		row.DeletionTime = new(readmodel.Time(s.Time))
	} else if m.Deleted {
		row.DeletionTime = &deletedEarlier
	}
	return row
}

func storeTimelines(ctx context.Context, tx pgx.Tx, entries []entry) error {
	workloads := map[string]workload{}
	var events []event
	for _, e := range entries {
		for _, w := range e.workloads {
			if earlier := workloads[w.UID].DeletionTime; w.DeletionTime == &deletedEarlier && earlier != nil {
				w.DeletionTime = earlier
			}
			workloads[w.UID] = w
		}
		events = append(events, e.events...)
	}
	// A seam has a row for every workload, and Postgres takes no JSON value over 256 MiB.
	for rows := range slices.Chunk(slices.Collect(maps.Values(workloads)), 2*batchSize) {
		if _, err := tx.Exec(ctx, upsertWorkloads, rows); err != nil {
			return err
		}
	}
	if len(events) == 0 {
		return nil
	}
	return storeEvents(ctx, tx, events)
}

const upsertWorkloads = `
	INSERT INTO visibility.workloads AS old SELECT * FROM jsonb_populate_recordset(NULL::visibility.workloads, $1)
	ON CONFLICT (uid) DO UPDATE SET
		kind = excluded.kind, workload_name = excluded.workload_name, local_queue = excluded.local_queue, outcome = excluded.outcome,
		pods = excluded.pods, requests = excluded.requests, epoch = excluded.epoch, phase = excluded.phase,
		deletion_time = CASE excluded.deletion_time WHEN 'epoch' THEN old.deletion_time ELSE excluded.deletion_time END
	WHERE old IS DISTINCT FROM excluded`

func storeEvents(ctx context.Context, tx pgx.Tx, events []event) error {
	last := map[string]int64{}
	for _, e := range events {
		last[e.UID] = 0
	}
	rows, _ := tx.Query(ctx, `
		SELECT uid, number FROM unnest($1::text[]) w (uid),
		LATERAL (SELECT number FROM visibility.events e WHERE e.uid = w.uid ORDER BY number DESC LIMIT 1) e`, slices.Collect(maps.Keys(last)))
	var uid string
	var number int64
	if _, err := pgx.ForEachRow(rows, []any{&uid, &number}, func() error { last[uid] = number; return nil }); err != nil {
		return err
	}
	var numbered [][]any
	for _, e := range events {
		if e.Type == timeline.Submitted && last[e.UID] > 0 {
			continue // the log had lost sight of it, and history had not
		}
		last[e.UID]++
		numbered = append(numbered, []any{e.UID, last[e.UID], e.Time, e.Sequence, string(e.Type), e.Reason, e.Message, e.ClusterQueue, e.Grants})
	}
	columns := []string{"uid", "number", "time", "sequence", "type", "reason", "message", "cluster_queue", "grants"}
	if _, err := tx.CopyFrom(ctx, pgx.Identifier{"visibility", "events"}, columns, pgx.CopyFromRows(numbered)); err != nil {
		return err
	}
	var cuts pgx.Batch
	for uid, number := range last {
		if number > maxEvents {
			cuts.Queue("DELETE FROM visibility.events WHERE uid = $1 AND number <= $2", uid, number-maxEvents)
		}
	}
	return tx.SendBatch(ctx, &cuts).Close()
}
