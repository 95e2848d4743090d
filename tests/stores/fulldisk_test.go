package stores_test

import (
	"errors"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/tests/rig"
)

func TestAFullLogRefusesAppendsAndLosesNothing(t *testing.T) {
	t.Parallel()
	leader, w, _ := withSnapshots(t, 3)
	info := streamOf(t, leader.url).CachedInfo()
	info.Config.MaxBytes = int64(info.State.Bytes)
	_, err := operator(t, leader.url).UpdateStream(t.Context(), info.Config)
	must(t, err)

	if err := w.append(fact("too much")); !errors.Is(err, eventlog.ErrNotStored) {
		t.Fatalf("got %v, want ErrNotStored", err)
	}
	leader.logged.await(t, "level=ERROR", "dependency=log-storage", "disk full", "maximum bytes exceeded")
	leader.wantTrimTo(0, 1)
	join(t, leader.url).catchUpWith(leader)

	leader.wantTrimTo(time.Nanosecond, 3)
	write(t, leader.claim(eventlog.Ingest), "room again")
	leader.logged.await(t, "a dependency is back", "dependency=log-storage")
}

// NATS names no cause when its disk itself is full: it just stops answering appends.
func TestAnUnansweredAppendIsTakenForAFullDisk(t *testing.T) {
	t.Parallel()
	r := join(t, rig.NATS(t))
	w, js, config := r.claim(eventlog.Ingest), operator(t, r.url), streamOf(t, r.url).CachedInfo().Config
	_, err := js.Conn().SubscribeSync(config.Subjects[0])
	must(t, err)
	config.Subjects = []string{"elsewhere"}
	_, err = js.UpdateStream(t.Context(), config)
	must(t, err)

	if err := w.append(fact("unanswered")); !errors.Is(err, eventlog.ErrNotStored) {
		t.Errorf("got %v, want ErrNotStored", err)
	}
	r.logged.await(t, "level=ERROR", "dependency=log-storage", "disk full", "restart it")
}
