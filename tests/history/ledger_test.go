package history_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/queuesync/ledger"
	"usher.dev/usher/tests/rig"
)

func testLedgerRows(t *testing.T, db *database) {
	log := logtest.New(t)
	startLedger(t, log, db)
	log.Observe(link("armada:50051", "a", "b"))
	createQueue(log, "old")
	log.Observe(queueResource("a", "ml"), queueResource("b", "ml"))
	db.awaitLedger(log)

	ml := owned("ml")
	ml.Ownership.Applied = &logv1.ArmadaDefinition{
		PriorityFactor: 1.5, Cordoned: new(false), Labels: &logv1.ArmadaLabels{},
		Permissions: []*logv1.ArmadaPermission{{Subjects: []*logv1.ArmadaSubject{{Kind: "Group", Name: "ml"}}, Verbs: []string{"submit"}}},
		Limits: &logv1.ArmadaLimits{Entries: []*logv1.ArmadaLimit{
			{PriorityClass: "low", Resource: "cpu", Fraction: 0.5},
			{PriorityClass: "low", Pool: new("spot"), Resource: "cpu", Fraction: 1},
			{PriorityClass: "low", Pool: new("spot"), Resource: "memory"},
		}},
	}
	ml.Ownership.Drift = change(drifted, "1.5", "")
	ml.Ownership.Drift.Missing, ml.Ownership.Drift.Omitted, ml.Ownership.Drift.Message = true, 3, "It is gone"
	ml.Verdicts[0].Reason, ml.Verdicts[0].Message = "Drifted", "Armada lacks it"
	ml.Verdicts = append(ml.Verdicts, &logv1.ArmadaVerdict{Uid: queueUID("b", "ml"), Generation: 1, Reason: "NameTaken", Message: "a has it"})
	log.Append(report(owned("ml"), change(takenOver, "2", "1.5")), report(ml, ml.Ownership.Drift))
	sequence := log.Sequence()
	deleteQueue(log, "old")
	leaving := queueResource("a", "unjudged")
	leaving.GetArmadaQueue().Generation, leaving.GetArmadaQueue().Deleting = 2, true
	log.Observe(leaving)
	db.awaitLedger(log)

	db.wantLedger("ml ml unjudged", "old:Created ml:TakenOver ml:Drifted old:Deleted")
	want(t, "the resources", db.run(`
		SELECT (queue, namespace, uid, generation, deleting, observed_generation, reason, message, owner, server, drift_omitted, missing)::text
		FROM queuesync.armada_queues ORDER BY queue, namespace`), []string{
		`(ml,a,Queue:a:ml,1,f,1,Drifted,"Armada lacks it",t,armada:50051,3,t)`,
		`(ml,b,Queue:b:ml,1,f,1,NameTaken,"a has it",f,,,)`,
		`(unjudged,a,Queue:a:unjudged,2,t,,,,f,,,)`,
	})
	want(t, "what was applied", db.run("SELECT applied::text FROM queuesync.armada_queues WHERE applied IS NOT NULL"), db.run(`SELECT '{
		"priorityFactor": 1.5, "cordoned": false, "labels": {}, "permissions": [{"subjects": [{"kind": "Group", "name": "ml"}], "verbs": ["submit"]}],
		"resourceLimitsByPriorityClassName": {"low": {
			"maximumResourceFraction": {"cpu": 0.5},
			"maximumResourceFractionByPool": {"spot": {"maximumResourceFraction": {"cpu": 1, "memory": 0}}}}}}'::jsonb::text`))
	want(t, "the drift", db.run("SELECT drift::text FROM queuesync.armada_queues WHERE drift IS NOT NULL"),
		[]string{`[{"after": null, "field": "priorityFactor", "before": "1.5"}]`})
	want(t, "the changes of one record", db.run(`
		SELECT (step, namespace, kind, missing, message, omitted)::text FROM queuesync.armada_changes
		WHERE sequence = $1 AND time = $2 ORDER BY step`, sequence, log.Now), []string{`(-1,a,TakenOver,f,"",0)`, `(0,a,Drifted,t,"It is gone",3)`})
	want(t, "their fields", db.run("SELECT (kind, field, before, after)::text FROM queuesync.armada_differences WHERE queue = 'ml' ORDER BY step"),
		[]string{"(TakenOver,priorityFactor,2,1.5)", "(Drifted,priorityFactor,1.5,)"})
}

func testLedgerLink(t *testing.T, db *database) {
	log := logtest.New(t)
	startLedger(t, log, db)
	wantReason := func(reason string) {
		t.Helper()
		db.awaitLedger(log)
		want(t, "the reason", db.run("SELECT reason FROM queuesync.armada_queues"), []string{reason})
	}
	createQueue(log, "ml")
	wantReason("NotConfigured")
	log.Observe(link("armada:50051", "b"))
	wantReason("NamespaceNotListed")
	log.Observe(link("armada:50051", "a"))
	wantReason("Synced")
	log.Observe(link("", "a"))
	wantReason("NotConfigured")
}

func testLedgerText(t *testing.T, db *database) {
	text := "\x00\\u0000\\\x00"
	for len(text) < 10_000 {
		text += rand.Text() // which Postgres cannot compress to fit an index
	}
	log := logtest.New(t)
	resource, twin := queueResource(text, text), queueResource(text, text+"2")
	log.Observe(link(text, text), resource, twin)
	odd := &logv1.ArmadaChange{Kind: 99, Namespace: text, Message: text, Differences: []*logv1.ArmadaDifference{{Field: text, Before: text}, {Field: text}}}
	applied := &logv1.ArmadaDefinition{PriorityFactor: math.NaN(), Labels: &logv1.ArmadaLabels{Entries: map[string]string{text: text}}}
	for _, o := range []*logv1.Object{resource, twin} {
		log.Append(report(&logv1.ArmadaStanding{
			Name: o.Name, Ownership: &logv1.ArmadaOwnership{Uid: o.Uid, Server: text, Applied: applied, Drift: odd},
			Verdicts: []*logv1.ArmadaVerdict{{Uid: o.Uid, Reason: text, Message: text}},
		}, odd))
	}
	startLedger(t, log, db)
	db.awaitLedger(log)
	whole := strings.ReplaceAll(text, "\x00", "\uFFFD")
	want(t, "the label", db.run("SELECT applied -> 'labels' ->> $1 FROM queuesync.armada_queues", whole), []string{whole})
	want(t, "the field", db.run("SELECT coalesce(before, '') FROM queuesync.armada_differences WHERE field = $1 ORDER BY 1", whole),
		[]string{"", "", whole, whole})
}

func testLedgerTransactions(t *testing.T, db *database) {
	log := logtest.New(t)
	began := log.Now
	createQueue(log, "first")
	stop := startLedger(t, log, db)
	db.awaitLedger(log)
	db.run("CREATE TABLE moves ()")
	db.run("CREATE RULE count AS ON UPDATE TO queuesync.cursor DO ALSO INSERT INTO moves DEFAULT VALUES")
	for range 12 {
		log.Wait(5 * time.Second)
	}
	db.awaitLedger(log)
	want(t, "the transactions in a minute of heartbeats", db.run("SELECT count(*)::text FROM moves"), []string{"1"})
	stop()

	stored := func() []string { return append(db.ledgerRows(), db.run("SELECT c::text FROM queuesync.cursor c")...) }
	before := stored()
	db.run("ALTER TABLE queuesync.armada_changes ADD CONSTRAINT fault CHECK (queue = 'first')")
	log.Append(gone(queueUID("a", "first"), false), report(owned("second"), change(created, "", "1")))
	if err := openLedger(t, log, db).Write(t.Context()); !strings.Contains(err.Error(), `"fault"`) {
		t.Errorf("a refused row gave %v", err)
	}
	want(t, "the rows and the cursor after that", stored(), before)

	db.run("ALTER TABLE queuesync.armada_changes DROP CONSTRAINT fault")
	startLedger(t, log, db)
	db.awaitLedger(log)
	db.wantLedger("", "first:Created second:Created")
	db.wantGaps(began)
}

func testLedgerOutage(t *testing.T, db *database) {
	log := logtest.New(t)
	began := log.Now
	startLedger(t, log, db)
	createQueue(log, "before")
	db.awaitLedger(log)

	db.administer("ALTER DATABASE "+db.name+" ALLOW_CONNECTIONS false",
		"SELECT pg_terminate_backend(pid, 10000)::text FROM pg_stat_activity WHERE datname = '"+db.name+"'")
	log.Wait(time.Second)
	createQueue(log, "during")
	deleteQueue(log, "before")
	startLedger(t, log, db)() // a replica can start and stop meanwhile
	db.administer("ALTER DATABASE " + db.name + " ALLOW_CONNECTIONS true")
	db.awaitLedger(log)
	db.wantLedger("during", "before:Created during:Created before:Deleted")
	db.wantGaps(began)
}

func testLedgerSchema(t *testing.T, db *database) {
	log := logtest.New(t)
	stops := []func(){startLedger(t, log, db), startLedger(t, log, db)}
	createQueue(log, "old")
	createQueue(log, "ml")
	db.awaitLedger(log)
	log.Wait(time.Second)
	log.Observe(link("armada:50051", "a"), queueResource("b", "ml"))
	log.Append(report(owned("ml"), change(drifted, "1", "2"), change(repaired, "2", "1")))
	deleteQueue(log, "old")
	db.awaitLedger(log)
	db.wantLedger("ml ml", "old:Created ml:Created ml:Drifted ml:Repaired old:Deleted")
	before := db.ledgerRows()
	snapshot(t, log) // which lacks the queue that was deleted

	db.run("DROP SCHEMA queuesync CASCADE")
	db.awaitLedger(log)
	want(t, "the rows of a schema that was dropped under two replicas", db.ledgerRows(), before)

	for _, stop := range stops {
		stop()
	}
	db.run("DROP SCHEMA queuesync CASCADE")
	stop := startLedger(t, log, db)
	db.awaitLedger(log)
	want(t, "the rows of one that was dropped between runs", db.ledgerRows(), before)

	stop()
	db.run("INSERT INTO queuesync.migrations (version_id, is_applied) VALUES (999, true)")
	want(t, "the refusal", fmt.Sprint(openLedger(t, log, db).Write(t.Context())),
		"schema queuesync has version 999 and this Usher knows up to 1: upgrade this service")
}

// testLedgerRivals has two writers and no lock, and then a restart.
func testLedgerRivals(t *testing.T, db *database) {
	log := logtest.New(t)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	ended := make(chan error, 2)
	for range cap(ended) {
		l := openLedger(t, log, db)
		writers.Go(func() { ended <- l.Write(ctx) })
	}
	var story []string
	rig.Eventually(t, "one to overtake the other", func() error {
		if len(ended) > 0 {
			return nil
		}
		name := fmt.Sprint("queue", len(story))
		createQueue(log, name)
		deleteQueue(log, name)
		story = append(story, name+":Created "+name+":Deleted")
		return errors.New("both write")
	})
	if err := <-ended; !errors.Is(err, ledger.ErrOvertaken) {
		t.Fatalf("the loser ended with %v", err)
	}
	createQueue(log, "kept")
	db.awaitLedger(log)
	stop()
	writers.Wait()

	db.run("UPDATE queuesync.armada_queues SET queue = 'untouched'")
	snapshot(t, log)
	createQueue(log, "late")
	startLedger(t, log, db)
	db.awaitLedger(log)
	db.wantLedger("late untouched", strings.Join(append(story, "kept:Created late:Created"), " "))
}

func testLedgerTrimmed(t *testing.T, db *database) {
	log := logtest.New(t)
	began := log.Now
	createQueue(log, "old")
	createQueue(log, "ml")
	log.Append(report(owned("ml"), change(drifted, "1", "2"), change(repaired, "2", "1")))
	stop := startLedger(t, log, db)
	db.awaitLedger(log)
	stop()

	log.Wait(time.Minute)
	deleteQueue(log, "old")
	for range 9 { // which leaves the fold the repair, and not its drift
		log.Append(report(owned("ml"), change(updated, "1", "1")))
	}
	trim(t, log)
	createQueue(log, "new")
	fresh := newDatabase(t, db.server)
	startLedger(t, log, db)
	startLedger(t, log, fresh)
	recent := "ml:Repaired " + strings.Repeat("ml:Updated ", 9) + "new:Created"
	db.awaitLedger(log)
	db.wantLedger("ml new", "old:Created ml:Created ml:Drifted "+recent)
	db.wantGaps(began, "0-60")
	fresh.awaitLedger(log)
	fresh.wantLedger("ml new", recent)
	want(t, "whether an empty one begins at the snapshot", fresh.run("SELECT (start_time IS NULL AND end_time = $1)::text FROM queuesync.gaps", log.Now), []string{"true"})
}

func testLedgerHole(t *testing.T, db *database) {
	sound := logtest.New(t)
	log := restore(t, sound, sound.Sequence())
	began := log.Now
	createQueue(log, "before")
	log.Wait(time.Second)
	log.Append(report(&logv1.ArmadaStanding{Name: "before"}, change(deleted, "1", "")), gone(queueUID("a", "before"), false))
	lost := log.Sequence()
	log.Wait(time.Minute)
	createQueue(log, "after")
	snapshot(t, log)
	must(t, streamOf(t, log).DeleteMsg(t.Context(), lost))
	startLedger(t, log, db)
	db.awaitLedger(log)
	db.wantLedger("after", "before:Created after:Created")
	db.wantGaps(began, "1-61")
}

func testLedgerReplaced(t *testing.T, db *database) {
	old := logtest.New(t)
	createQueue(old, "vanishes")
	createQueue(old, "stays")
	stop := startLedger(t, old, db)
	db.awaitLedger(old)
	stop()

	log := logtest.Open(t, logtest.StartNATS(t))
	log.Now = old.Now.Add(time.Minute)
	log.Observe(queueResource("a", "stays"))
	log.Append(report(owned("stays"), change(takenOver, "2", "1")))
	startLedger(t, log, db)
	db.awaitLedger(log)
	db.wantLedger("stays", "vanishes:Created stays:Created stays:TakenOver")
	db.wantGaps(old.Now, "0-60")
}

// testLedgerRewound restores a backup twice: one log ends before the cursor, and the next has grown past it.
func testLedgerRewound(t *testing.T, db *database) {
	log := logtest.New(t)
	createQueue(log, "stays")
	began, backup, story := log.Now, log.Sequence(), "stays:Created"
	for round, names := range [][]string{{"a", "b"}, {"c"}, {"d", "e"}} {
		if round > 0 {
			now := log.Now.Add(time.Minute)
			log = restore(t, log, backup)
			log.Now = now
		}
		for _, name := range names {
			createQueue(log, name)
			story += " " + name + ":Created"
		}
		stop := startLedger(t, log, db)
		db.awaitLedger(log)
		stop()
		db.wantLedger(strings.Join(names, " ")+" stays", story)
	}
	db.wantGaps(began, "0-60", "60-120")
}
