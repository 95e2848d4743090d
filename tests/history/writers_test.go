package history_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/tests/rig"
)

// cleanRun returns the rows of one writer that reads the whole log into an empty database.
func cleanRun(t *testing.T, log *logtest.Log, server string) []string {
	t.Helper()
	db := newDatabase(t, server)
	r := startReplica(t, log, db.url)
	defer r.stop()
	r.catchUp()
	return db.rows()
}

// testRivals has three writers and no lock. Each is cut off at random, and so also while it commits.
func testRivals(t *testing.T, db *database) {
	log, _ := newLog(t)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	var overtaken atomic.Int32
	for range 3 {
		h := openHistory(t, log, db)
		writers.Go(func() {
			for patience := 100 * time.Millisecond; ctx.Err() == nil; patience += 10 * time.Millisecond {
				term, end := context.WithTimeout(ctx, rand.N(patience)+patience/2)
				if err := h.Write(term); errors.Is(err, history.ErrOvertaken) {
					overtaken.Add(1)
				}
				end()
			}
		})
	}
	seed := uint64(0)
	rig.Eventually(t, "writers to overtake one another", func() error {
		seed++
		if churn(log, seed, 10, nil); seed%4 == 0 {
			snapshot(t, log)
		}
		if seed < 12 || overtaken.Load() < 2 {
			return fmt.Errorf("they have %d times", overtaken.Load())
		}
		return nil
	})
	stop()
	writers.Wait()
	startReplica(t, log, db.url).catchUp()
	want(t, "the rows", db.rows(), cleanRun(t, log, db.server))
}

func testRebuild(t *testing.T, db *database) {
	log, midnight := newLog(t)
	rebuilder := openHistory(t, log, db)
	if _, err := rebuilder.Rebuild(t.Context()); err == nil || !strings.Contains(err.Error(), "history is empty") {
		t.Errorf("a rebuild of nothing gave %v", err)
	}
	r := startReplica(t, log, db.url)
	churn(log, 1, 60, nil)
	r.catchUp()
	var rebuilding sync.WaitGroup
	rebuilding.Go(func() {
		if _, err := rebuilder.Rebuild(t.Context()); err != nil {
			t.Error(err)
		}
	})
	churn(log, 2, 30, nil)
	rebuilding.Wait()
	r.catchUp()
	clean := cleanRun(t, log, db.server)
	want(t, "the rows after a rebuild beside a writer", db.rows(), clean)

	db.run("DELETE FROM visibility.events WHERE type = 'Admitted'")
	db.run("DELETE FROM visibility.workloads WHERE namespace = 'a'")
	db.run("UPDATE visibility.usage SET offsets = '{}'")
	db.run("UPDATE visibility.longest_waits SET seconds = 1e9 WHERE start_time >= $1", midnight)
	done, err := rebuilder.Rebuild(t.Context())
	must(t, err)
	want(t, "where it ended", done.To, log.Now)
	want(t, "the rows after a repair", db.rows(), clean)

	trim(t, log)
	trimmed := log.Now
	churn(log, 3, 30, nil)
	r.catchUp()
	before := db.rows()
	done, err = rebuilder.Rebuild(t.Context())
	must(t, err)
	want(t, "where it began in a trimmed log", done.From, trimmed.Truncate(5*time.Second).Add(5*time.Second))
	want(t, "the rows after that", db.rows(), before)
}

func testOutage(t *testing.T, db *database) {
	log, _ := newLog(t)
	none := startReplica(t, log, "")
	none.awaitProblem("without --postgres-url")
	_, err := none.SearchHistory(none.ctx, &visibilityv1.SearchHistoryRequest{})
	wantStatus(t, err, codes.Unavailable, "without --postgres-url")

	r := startReplica(t, log, db.url)
	run(log, "job", 1)
	r.catchUp()
	db.administer("ALTER DATABASE " + db.name + " ALLOW_CONNECTIONS false")
	db.administer("SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE datname = '" + db.name + "'")
	log.Finish("a", "job")
	late := startReplica(t, log, db.url)
	for _, r := range []*replica{r, late} {
		r.awaitProblem(db.name)
		must(t, r.ready())
		_, err = r.GetWorkload(r.ctx, &visibilityv1.GetWorkloadRequest{Namespace: "a", Name: "job", MinSequence: log.Sequence()})
		must(t, err)
		_, err = r.GetUsageHistory(r.ctx, &usageRequest{ClusterQueue: "pool"})
		wantStatus(t, err, codes.Unavailable, db.name)
	}
	tenant := r.as("a")
	want(t, "a tenant's problem", tenant.awaitProblem("database").HistoryProblem, "History's database cannot be used")
	_, err = tenant.SearchHistory(tenant.ctx, &visibilityv1.SearchHistoryRequest{})
	want(t, "a tenant's error", err.Error(), "rpc error: code = Unavailable desc = History's database cannot be used")

	db.administer("ALTER DATABASE " + db.name + " ALLOW_CONNECTIONS true")
	r.wantStory("a", "job", "Submitted Queued Admitted Started PodsReady Finished:Succeeded")
	r.stop()
	log.Delete("a", "job")
	late.wantStory("a", "job", "Submitted Queued Admitted Started PodsReady Finished:Succeeded Deleted")
	rig.Eventually(t, "the system to show history's position", func() error {
		if at := late.awaitProblem("").History; at.GetSequence() != log.Sequence() {
			return fmt.Errorf("it shows %v", at)
		}
		return nil
	})
}

func testSchema(t *testing.T, db *database) {
	log, _ := newLog(t)
	twoTenants(log)
	r := startReplica(t, log, db.url)
	r.catchUp()
	before := db.rows()

	db.run("DROP SCHEMA visibility CASCADE")
	log.Wait(time.Second)
	r.catchUp()
	want(t, "the rows of a schema that was dropped", db.rows(), before)

	db.run("INSERT INTO visibility.migrations (version_id, is_applied) VALUES (999, true)")
	r.awaitProblem("has version 999")
	_, err := r.SearchHistory(r.ctx, &visibilityv1.SearchHistoryRequest{})
	wantStatus(t, err, codes.Unavailable, "upgrade this service")
	if _, err := openHistory(t, log, db).Rebuild(t.Context()); err == nil || !slices.Equal(db.rows(), before) {
		t.Errorf("a rebuild of a newer schema gave %v", err)
	}
}
