package history

import (
	"context"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// slot is the finest step. Of a series' readings within one, only the last is kept.
const slot = 5 * time.Second

// spans are those for which the longest wait is kept. Every step is a multiple of one.
var spans = []time.Duration{slot, time.Minute, time.Hour, 24 * time.Hour}

type slotKey struct {
	series
	Slot time.Time `json:"slot"`
}

type spanKey struct {
	series
	SpanSeconds int       `json:"span_seconds"`
	StartTime   time.Time `json:"start_time"`
}

// ledger carries the stored readings on through one transaction's samples.
type ledger struct {
	last     map[series]reading
	readings map[slotKey]reading
	longest  map[spanKey]time.Duration
}

func storeUsage(ctx context.Context, tx pgx.Tx, entries []entry) (err error) {
	touched := map[series]bool{}
	for _, e := range entries {
		for _, s := range e.samples {
			touched[s.series], touched[s.whole()] = true, true
		}
	}
	if len(touched) == 0 {
		return nil
	}
	all := slices.Collect(maps.Keys(touched))
	found, err := readingsBefore(ctx, tx, all, []time.Time{entries[len(entries)-1].Time.Add(slot)})
	if err != nil {
		return err
	}
	l := ledger{last: map[series]reading{}, readings: map[slotKey]reading{}, longest: map[spanKey]time.Duration{}}
	for i, s := range all {
		l.last[s] = found[i][0]
	}
	for _, e := range entries {
		for _, s := range e.samples {
			l.add(s, e.Time)
		}
	}
	return l.store(ctx, tx)
}

// add takes one record's samples in any order, since a change leaves the totals at t as they were.
func (l *ledger) add(s sample, t time.Time) {
	if len(s.waits) == 0 && l.last[s.series].Levels.equal(s.levels) {
		return
	}
	var whole figures
	if s.series != s.whole() {
		whole = l.last[s.whole()].totals(t, nil)
	}
	next := l.last[s.series].changed(s.levels, t, whole)
	for _, wait := range s.waits {
		next.Offsets.add(admissions, one, one)
		next.Offsets.add(waited, big.NewInt(wait.Microseconds()), one)
	}
	l.last[s.series], l.readings[slotKey{s.series, t.Truncate(slot)}] = next, next
	if len(s.waits) > 0 && s.series != s.whole() {
		for _, span := range spans {
			key := spanKey{s.series, int(span.Seconds()), t.Truncate(span)}
			l.longest[key] = max(l.longest[key], slices.Max(s.waits))
		}
	}
}

func (l *ledger) store(ctx context.Context, tx pgx.Tx) error {
	type usageRow struct {
		slotKey
		reading
	}
	type waitRow struct {
		spanKey
		Seconds float64 `json:"seconds"`
	}
	usage, waits := []usageRow{}, []waitRow{}
	for key, r := range l.readings {
		usage = append(usage, usageRow{key, r})
	}
	for key, wait := range l.longest {
		waits = append(waits, waitRow{key, float64(wait.Microseconds()) / 1e6})
	}
	var statements pgx.Batch
	statements.Queue(`
		WITH written AS (
			INSERT INTO visibility.usage SELECT * FROM jsonb_populate_recordset(NULL::visibility.usage, $1)
			ON CONFLICT ON CONSTRAINT usage_pkey DO UPDATE SET levels = excluded.levels, offsets = excluded.offsets
			RETURNING cluster_queue, namespace, local_queue)
		INSERT INTO visibility.series SELECT DISTINCT * FROM written ON CONFLICT DO NOTHING`, usage)
	statements.Queue(`
		INSERT INTO visibility.longest_waits AS old SELECT * FROM jsonb_populate_recordset(NULL::visibility.longest_waits, $1)
		ON CONFLICT ON CONSTRAINT longest_waits_pkey DO UPDATE SET seconds = excluded.seconds WHERE excluded.seconds > old.seconds`, waits)
	return tx.SendBatch(ctx, &statements).Close()
}

// readingsBefore returns, for each series and each time, the reading of the last slot that
// begins before it. Each is one probe of an index, however long history is.
func readingsBefore(ctx context.Context, db querier, all []series, times []time.Time) ([][]reading, error) {
	found := make([][]reading, len(all))
	var clusterQueues, namespaces, localQueues []string
	for i, s := range all {
		found[i] = make([]reading, len(times))
		clusterQueues, namespaces, localQueues = append(clusterQueues, s.ClusterQueue), append(namespaces, s.Namespace), append(localQueues, s.LocalQueue)
	}
	rows, _ := db.Query(ctx, `
		SELECT s.i - 1, t.j - 1, levels, offsets
		FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY s (cluster_queue, namespace, local_queue, i),
			unnest($4::timestamptz[]) WITH ORDINALITY t (time, j),
			LATERAL (
				SELECT levels, offsets FROM visibility.usage u
				WHERE (u.cluster_queue, u.namespace, u.local_queue) = (s.cluster_queue, s.namespace, s.local_queue) AND slot < t.time
				ORDER BY slot DESC LIMIT 1) u`, clusterQueues, namespaces, localQueues, times)
	var i, j int
	var r reading
	_, err := pgx.ForEachRow(rows, []any{&i, &j, &r.Levels, &r.Offsets}, func() error {
		found[i][j], r = r, reading{}
		return nil
	})
	return found, err
}
