package history_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/tests/rig"
)

func connect(t testing.TB, config eventlog.Config) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(config.URL)
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func streamOf(t testing.TB, log *logtest.Log) jetstream.Stream {
	t.Helper()
	stream, err := connect(t, log.Config).Stream(t.Context(), eventlog.Stream)
	must(t, err)
	return stream
}

// snapshot has one written of the log as it is.
func snapshot(t *testing.T, log *logtest.Log) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer stop()
	keeper.Go(func() { log.Keep(ctx, eventlog.Upkeep{SnapshotInterval: 10 * time.Millisecond}) })
	rig.Eventually(t, "a snapshot", func() error {
		var begins uint64
		err := log.Replay(ctx, log.Sequence(), log.Now, func(first eventlog.Step) error {
			begins = first.State.Sequence
			return errors.New("a replay begins before the end")
		})
		if begins == log.Sequence() {
			return nil
		}
		return err
	})
}

func trim(t *testing.T, log *logtest.Log) {
	t.Helper()
	snapshot(t, log)
	must(t, streamOf(t, log).Purge(t.Context(), jetstream.WithPurgeSequence(log.Sequence())))
}

// restore returns a log on another server, which has the first records of this one and its identity.
func restore(t *testing.T, log *logtest.Log, records uint64) *logtest.Log {
	t.Helper()
	original, config := streamOf(t, log), logtest.StartNATS(t)
	js := connect(t, config)
	settings := original.CachedInfo().Config
	settings.DenyDelete = false // so that a test can play a bad disk
	_, err := js.CreateStream(t.Context(), settings)
	must(t, err)
	for sequence := range records {
		record, err := original.GetMsg(t.Context(), sequence+1)
		must(t, err)
		_, err = js.Publish(t.Context(), record.Subject, record.Data)
		must(t, err)
	}
	return logtest.Open(t, config)
}

// beforeLoss is a minute that history has: a/stays holds 4 CPUs, a/vanishes holds 2, and
// b/waits waits for 4. It returns the last record before they came.
func beforeLoss(t *testing.T, log *logtest.Log, db *database) uint64 {
	t.Helper()
	empty, r := log.Sequence(), startReplica(t, log, db.url)
	defer r.stop()
	run(log, "stays", 4)
	run(log, "vanishes", 2)
	log.Observe(job(log, "b", "waits", 4, 0))
	log.Wait(time.Minute)
	r.catchUp()
	return empty
}

// resync is what ingest tells another log a minute later: a/vanishes is gone, and b/new has come.
func resync(old, log *logtest.Log) {
	var stays, waits *logv1.Object
	var admission *logv1.Admission
	old.Read(func(s *state.State) {
		stays, waits, admission = s.Object("Job:a:stays"), s.Object("Job:b:waits"), s.Workload("Job:a:stays").Reservation.Admission
	})
	log.Now = old.Now.Add(time.Minute)
	log.Observe(append(queues(), &logv1.Object{Name: "standard", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})...)
	log.Observe(stays, waits, job(log, "b", "new", 8, 0))
	log.Append(&logv1.Event{Kind: &logv1.Event_Adopted{Adopted: &logv1.Adopted{Uid: stays.Uid, Epoch: 1, Admission: admission}}})
	log.Sync()
}

// afterLoss goes on for a third minute, and checks that the second is all that was lost.
// reachesCursor says that the log still has all that history has.
func afterLoss(t *testing.T, log *logtest.Log, db *database, midnight time.Time, reachesCursor bool) {
	t.Helper()
	log.Now = log.Now.Add(30 * time.Second)
	log.Admit()
	log.Wait(30 * time.Second)
	snapshot(t, log) // which must not be taken for one from before the loss
	log.Finish("a", "stays")

	rebuilder, before := openHistory(t, log, db), db.rows()
	if _, err := rebuilder.Rebuild(t.Context()); (err == nil) != reachesCursor || err != nil && !strings.Contains(err.Error(), "no longer leads") {
		t.Errorf("a rebuild from a log that history has not joined gave %v", err)
	}
	want(t, "the rows after that", db.rows(), before)

	r := startReplica(t, log, db.url)
	r.wantStory("a", "stays", "Submitted Queued Admitted Started PodsReady Finished:Succeeded")
	r.wantStory("a", "vanishes", "Submitted Queued Admitted Started PodsReady Deleted:Vanished")
	r.wantStory("b", "waits", "Submitted Queued Admitted")
	r.wantStory("b", "new", "Submitted Queued")
	want(t, "when it was found gone", r.timeline("a", "vanishes").Workload.DeletionTime, timestamppb.New(midnight.Add(2*time.Minute)))
	usage := r.usage("pool", midnight, time.Minute)
	wantPoints(t, "usage", usage.Points, point{6, 8, 1, 2, 0, 0}, point{}, point{6, 8, 1.5, 1, 150, 150})
	wantPoints(t, "usage across the gap", r.usage("a/default", midnight, time.Hour).Points, point{5, 2, 0, 2, 0, 0})
	want(t, "gaps", usage.Gaps, []*visibilityv1.Gap{{Start: timestamppb.New(midnight.Add(time.Minute)), End: timestamppb.New(midnight.Add(2 * time.Minute))}})

	before = db.rows()
	done, err := rebuilder.Rebuild(t.Context())
	must(t, err)
	want(t, "the records that were rebuilt", done.Records, 3)
	want(t, "the rows after a rebuild", db.rows(), before)
}

func testTrimmed(t *testing.T, db *database) {
	log, midnight := newLog(t)
	beforeLoss(t, log, db)
	log.Delete("a", "vanishes")
	log.Wait(time.Minute)
	log.Observe(job(log, "b", "new", 8, 0))
	trim(t, log)
	afterLoss(t, log, db, midnight, false)

	fresh := startReplica(t, log, newDatabase(t, db.server).url)
	fresh.wantStory("a", "stays", "Submitted Adopted Started PodsReady Finished:Succeeded")
	usage := fresh.usage("pool", midnight, time.Minute)
	wantPoints(t, "usage in an empty database", usage.Points, point{}, point{}, point{6, 8, 1.5, 1, 150, 150})
	want(t, "its gaps", usage.Gaps, []*visibilityv1.Gap{{Start: timestamppb.New(midnight), End: timestamppb.New(midnight.Add(2 * time.Minute))}})
}

func testHole(t *testing.T, db *database) {
	sound, midnight := newLog(t)
	log := restore(t, sound, sound.Sequence())
	log.Now = midnight
	beforeLoss(t, log, db)
	log.Wait(0) // history must take this before it goes round the hole
	log.Delete("a", "vanishes")
	lost := log.Sequence()
	log.Wait(time.Minute)
	log.Observe(job(log, "b", "new", 8, 0))
	snapshot(t, log)
	must(t, streamOf(t, log).DeleteMsg(t.Context(), lost))
	afterLoss(t, log, db, midnight, true)
}

func testReplaced(t *testing.T, db *database) {
	old, midnight := newLog(t)
	beforeLoss(t, old, db)
	log := logtest.Open(t, logtest.StartNATS(t))
	resync(old, log)
	afterLoss(t, log, db, midnight, false)
}

func testRewound(t *testing.T, db *database) {
	old, midnight := newLog(t)
	empty := beforeLoss(t, old, db)
	log := restore(t, old, empty+2) // which has the admission of a/stays, for history not to count again
	resync(old, log)
	afterLoss(t, log, db, midnight, false)
}

func testForget(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	twoTenants(log)
	log.Delete("a", "first")
	log.Wait(36*time.Hour - 150*time.Second)
	log.Delete("b", "second")
	log.Wait(12 * time.Hour)
	r.catchUp()
	db.run("SELECT visibility.forget($1)::text", midnight.Add(30*time.Hour))
	before := db.rows()
	_, err := openHistory(t, log, db).Rebuild(t.Context())
	must(t, err)
	want(t, "the rows after a rebuild", db.rows(), before)

	_, err = r.GetTimeline(r.ctx, &visibilityv1.GetTimelineRequest{Namespace: "a", Name: "first"})
	wantStatus(t, err, codes.NotFound, "history has no")
	r.wantStory("b", "second", "Submitted Queued Admitted Deleted")
	usage := r.usage("b/default", midnight, day)
	wantPoints(t, "usage", usage.Points, point{}, point{Usage: 6, Share: 8})
	want(t, "gaps", usage.Gaps, []*visibilityv1.Gap{{Start: timestamppb.New(midnight), End: timestamppb.New(midnight.Add(day))}})
	want(t, "the old rows that are left", db.run("SELECT count(*)::text FROM visibility.usage WHERE slot < $1", midnight.Add(day)), []string{"3"})
}
