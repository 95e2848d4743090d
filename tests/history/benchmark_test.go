package history_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/tests/rig"
)

// busyLog has 90 days, in which 20,000 jobs in that many LocalQueues came, ran for half a day and went.
func busyLog(b *testing.B, localQueues int) *logtest.Log {
	const rounds, jobs = 200, 100
	log, _ := newLog(b)
	pool := logtest.ClusterQueue("pool", jobs)
	pool.GetClusterQueue().ResourceGroups[0].Flavors[0].Nominal[1] = 1 << 40
	log.Observe(pool)
	namespace := func(i int) string { return fmt.Sprint("team", i%localQueues) }
	for first := 0; first < localQueues; first += jobs {
		var objects []*logv1.Object
		for i := range jobs {
			objects = append(objects, logtest.LocalQueue(namespace(first+i), "default", "pool", 1))
		}
		log.Observe(objects...)
	}
	for round := range rounds {
		observe := func(created time.Time, change func(*logv1.Workload)) (deletions []*logv1.Event) {
			var objects []*logv1.Object
			for i := round * jobs; i < (round+1)*jobs; i++ {
				o := job(log, namespace(i), fmt.Sprint("job", i), 1, 0)
				o.Uid, o.GetWorkload().CreatedUnix = o.Name, created.Unix()
				change(o.GetWorkload())
				objects, deletions = append(objects, o), append(deletions, gone(o.Uid, false))
			}
			log.Observe(objects...)
			return deletions
		}
		created := log.Now
		observe(created, func(*logv1.Workload) {})
		log.Wait(time.Minute)
		log.Admit()
		observe(created, func(w *logv1.Workload) { w.StampEpoch, w.Running, w.Ready = 1, true, true })
		log.Wait(90*day/rounds - time.Minute)
		log.Append(observe(created, func(w *logv1.Workload) { w.StampEpoch, w.Finished = 1, &logv1.Outcome{Reason: "Succeeded"} })...)
	}
	return log
}

// fill writes the whole log to an empty database.
func fill(b *testing.B, log *logtest.Log, db *database) {
	ctx, stop := context.WithCancel(b.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	h := openHistory(b, log, db)
	writer.Go(func() { h.Run(ctx) })
	at, err := h.Await(ctx, log.Sequence(), rig.Patience)
	must(b, err)
	want(b, "how far history got", at.Sequence, log.Sequence())
}

func BenchmarkHistory(b *testing.B) {
	server := rig.Postgres(b)
	for _, localQueues := range []int{100, 10_000} {
		log, db := busyLog(b, localQueues), newDatabase(b, server)
		number := func(sql string) float64 {
			n, err := strconv.ParseFloat(db.run(sql)[0], 64)
			must(b, err)
			return n
		}
		b.Run(fmt.Sprint("write/queues=", localQueues), func(b *testing.B) {
			for b.Loop() {
				db.run("DROP SCHEMA IF EXISTS visibility CASCADE")
				fill(b, log, db)
			}
			b.ReportMetric(number("SELECT count(*)::text FROM visibility.events")*float64(b.N)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(number(`SELECT (sum(pg_total_relation_size(relid)) / (SELECT count(*) FROM visibility.workloads))::text
				FROM pg_stat_user_tables`), "bytes/job")
		})
		for name, q := range map[string]history.Usage{
			"ClusterQueue": {ClusterQueue: "pool", Scope: access.Scope{Everything: true}},
			"LocalQueue":   {Namespace: "team1", LocalQueue: "default"},
		} {
			b.Run(fmt.Sprintf("90 days of a %s/queues=%d", name, localQueues), func(b *testing.B) {
				h := openHistory(b, log, db)
				logtest.Background(b, func(ctx context.Context) error { h.Run(ctx); return nil })
				_, err := h.Await(b.Context(), log.Sequence(), rig.Patience)
				must(b, err)
				for q.Range.Start = log.Now.Add(-90 * day); b.Loop(); {
					_, _, err := h.Usage(b.Context(), q)
					must(b, err)
				}
			})
		}
	}
}
