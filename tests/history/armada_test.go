package history_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/queuesync/ledger"
	"usher.dev/usher/tests/rig"
)

const (
	created   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_CREATED
	updated   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_UPDATED
	deleted   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_DELETED
	takenOver = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_TAKEN_OVER
	drifted   = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_DRIFTED
	repaired  = logv1.ArmadaChangeKind_ARMADA_CHANGE_KIND_REPAIRED
)

func queueUID(namespace, name string) string { return "Queue:" + namespace + ":" + name }

func queueResource(namespace, name string) *logv1.Object {
	return &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_ArmadaQueue{ArmadaQueue: &logv1.ArmadaQueue{Generation: 1}}}
}

// link is that of a queue-sync which honours those namespaces.
func link(server string, namespaces ...string) *logv1.Object {
	return &logv1.Object{Kind: &logv1.Object_ArmadaLink{ArmadaLink: &logv1.ArmadaLink{Server: server, Namespaces: namespaces}}}
}

// owned is the standing of a queue that is synced with its resource in namespace a.
func owned(name string) *logv1.ArmadaStanding {
	uid := queueUID("a", name)
	return &logv1.ArmadaStanding{
		Name:      name,
		Ownership: &logv1.ArmadaOwnership{Namespace: "a", Uid: uid, Server: "armada:50051", Applied: &logv1.ArmadaDefinition{PriorityFactor: 1}},
		Verdicts:  []*logv1.ArmadaVerdict{{Uid: uid, Generation: 1, Reason: "Synced"}},
	}
}

// change is one to the priority factor.
func change(kind logv1.ArmadaChangeKind, before, after string) *logv1.ArmadaChange {
	return &logv1.ArmadaChange{Kind: kind, Namespace: "a", Differences: []*logv1.ArmadaDifference{{Field: "priorityFactor", Before: before, After: after}}}
}

func report(standing *logv1.ArmadaStanding, changes ...*logv1.ArmadaChange) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_ArmadaReported{ArmadaReported: &logv1.ArmadaReported{Standing: standing, Changes: changes}}}
}

func createQueue(log *logtest.Log, name string) {
	log.Observe(queueResource("a", name))
	log.Append(report(owned(name), change(created, "", "1")))
}

func deleteQueue(log *logtest.Log, name string) {
	log.Append(report(&logv1.ArmadaStanding{Name: name}, change(deleted, "1", "")))
	log.Append(gone(queueUID("a", name), false))
}

func openLedger(t *testing.T, log *logtest.Log, db *database) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(db.url, log.Log, logtest.NewHost(t).Service("queue-sync"))
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func startLedger(t *testing.T, log *logtest.Log, db *database) (stop func()) {
	t.Helper()
	l := openLedger(t, log, db)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { l.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// awaitLedger waits for the cursor to reach the last record, which must be one that moves it.
func (d *database) awaitLedger(log *logtest.Log) {
	d.t.Helper()
	rig.Eventually(d.t, "the ledger to catch up", func() error {
		if d.run("SELECT (to_regclass('queuesync.cursor') IS NULL)::text")[0] == "true" {
			return fmt.Errorf("%s has no ledger", d.name)
		}
		if len(d.run("SELECT log FROM queuesync.cursor WHERE sequence = $1 AND time = $2", log.Sequence(), log.Now)) == 0 {
			return fmt.Errorf("it is at %s", d.run("SELECT c::text FROM queuesync.cursor c"))
		}
		return nil
	})
}

// ledgerRows returns all that the ledger holds, but for the cursor.
func (d *database) ledgerRows() []string {
	d.t.Helper()
	return d.run(`
		SELECT q::text FROM queuesync.armada_queues q UNION ALL SELECT c::text FROM queuesync.armada_changes c
		UNION ALL SELECT g::text FROM queuesync.gaps g ORDER BY 1`)
}

// wantLedger compares the names of the resources, and the changes as QUEUE:KIND.
func (d *database) wantLedger(resources, changes string) {
	d.t.Helper()
	want(d.t, "the resources and the changes", slices.Concat(
		d.run("SELECT coalesce(string_agg(queue, ' ' ORDER BY queue), '') FROM queuesync.armada_queues"),
		d.run("SELECT coalesce(string_agg(queue || ':' || kind, ' ' ORDER BY time, sequence, step), '') FROM queuesync.armada_changes"),
	), []string{resources, changes})
}

// wantGaps compares those after the ledger began, as START-END in seconds since that time.
func (d *database) wantGaps(since time.Time, gaps ...string) {
	d.t.Helper()
	want(d.t, "the gaps", d.run(`
		SELECT extract(epoch FROM start_time - $1)::int || '-' || extract(epoch FROM end_time - $1)::int
		FROM queuesync.gaps WHERE start_time IS NOT NULL ORDER BY start_time`, since), append([]string{}, gaps...))
}
