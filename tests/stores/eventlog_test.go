package stores_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

func TestRolesWriteAtOnceAndReadersAgree(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	const each = 20
	roles := []eventlog.Role{eventlog.Ingest, eventlog.Admission, eventlog.QueueSync(0)}

	// They also race to create the stream.
	var replicas []*replica
	var writers sync.WaitGroup
	for _, role := range roles {
		r := open(t, url).follow()
		replicas = append(replicas, r)
		writers.Go(func() {
			writer, err := r.tryClaim(role)
			for i := 0; i < each && err == nil; i++ {
				err = writer.append(fact(fmt.Sprint(role, i)))
			}
			if err != nil {
				t.Errorf("%s: %v", role, err)
			}
		})
	}
	writers.Wait()

	late := open(t, url).follow()
	must(t, late.AwaitCaughtUp(patiently(t)))
	late.wantSequence(uint64(len(roles) * (1 + each)))
	for _, r := range replicas {
		r.catchUpWith(late)
	}
}

// onEachTopology runs a test on one server and on a cluster, whose checks of an append differ.
func onEachTopology(t *testing.T, test func(t *testing.T, url string)) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) { t.Parallel(); test(t, rig.NATS(t)) })
	t.Run("three replicas", func(t *testing.T) { t.Parallel(); test(t, startCluster(t).awaitLog(t)) })
}

func TestADeposedWriterIsRefusedAndStaysSpent(t *testing.T) { onEachTopology(t, deposeAWriter) }

func deposeAWriter(t *testing.T, url string) {
	first, second := join(t, url), join(t, url)
	deposed := first.claim(eventlog.Ingest)
	write(t, deposed, "before")
	successor := second.claim(eventlog.Ingest)

	for range 2 {
		if err := deposed.append(fact("stale")); !errors.Is(err, eventlog.ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
	}
	write(t, successor, "after")

	// Its process can lead again, but that does not revive the old term.
	write(t, first.claim(eventlog.Ingest), "again")
	for _, w := range []*writer{deposed, successor} {
		if err := w.append(fact("stale")); !errors.Is(err, eventlog.ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
	}
	if last := streamOf(t, url).CachedInfo().State.LastSeq; last != 6 || first.knows("stale") {
		t.Errorf("the log has %d records, want three claims and three facts, none of them stale", last)
	}
}

func TestClaimSeesAllThatItsPredecessorWrote(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	predecessor := open(t, url).follow().claim(eventlog.Ingest)

	// The successor's fold is held back and then slow, so it is well behind when it claims.
	const written = 50
	successor := join(t, url)
	release := make(chan struct{})
	defer successor.claim(eventlog.Admission).Observe(func(*state.State, state.Effects) {
		<-release
		time.Sleep(5 * time.Millisecond)
	})()
	for i := range written {
		if err := predecessor.append(fact(fmt.Sprint(i))); err != nil {
			t.Error(err)
		}
	}
	close(release)

	successor.claim(eventlog.Ingest)
	successor.wantSequence(2 + written + 1)
}

func TestOneOfTwoRivalsKeepsTheRole(t *testing.T) { onEachTopology(t, raceTwoRivals) }

func raceTwoRivals(t *testing.T, url string) {
	rivals := []*replica{open(t, url).follow(), open(t, url).follow()}
	for round := range 20 {
		var claims sync.WaitGroup
		writers, failures := make([]*writer, len(rivals)), make([]error, len(rivals))
		for i, r := range rivals {
			claims.Go(func() { writers[i], failures[i] = r.tryClaim(eventlog.Admission) })
		}
		claims.Wait()

		appended := 0
		for i, err := range failures {
			if err == nil {
				err = writers[i].append(fact(fmt.Sprint(round)))
			}
			if err == nil {
				appended++
			} else if !errors.Is(err, eventlog.ErrFenced) {
				t.Fatal(err)
			}
		}
		if appended != 1 {
			t.Fatalf("round %d: %d rivals could append, want 1", round, appended)
		}
	}
}

func TestRecordsCarryTimeAndTraceContext(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	r := open(t, url).follow()
	writer, stream := r.claim(eventlog.Ingest), streamOf(t, url)
	store := func(batch eventlog.Batch) *logv1.Record {
		must(t, writer.append(batch))
		sequence, _ := r.position()
		message, err := stream.GetMsg(t.Context(), sequence)
		must(t, err)
		record := &logv1.Record{}
		must(t, proto.Unmarshal(message.Data, record))
		return record
	}

	before := time.Now().UnixNano()
	cause := store(fact("cause"))
	if after := time.Now().UnixNano(); cause.TimeUnixNano < before || cause.TimeUnixNano > after {
		t.Errorf("got time %d, want one from %d to %d", cause.TimeUnixNano, before, after)
	}

	batch := fact("effect")
	batch.Time = time.Unix(0, before).Add(-time.Second)
	effect := store(batch)
	if effect.TimeUnixNano != batch.Time.UnixNano() {
		t.Errorf("got time %d, want the batch's, %d", effect.TimeUnixNano, batch.Time.UnixNano())
	}
	r.Read(func(s *state.State) {
		if s.Time.UnixNano() != cause.TimeUnixNano {
			t.Errorf("log time moved from %d to %d on an earlier record", cause.TimeUnixNano, s.Time.UnixNano())
		}
	})

	if cause.TraceParent != "" {
		t.Errorf("with tracing off, a record has the trace context %s", cause.TraceParent)
	}
	r.service.Tracer = telemetry.NewTracer(sdktrace.NewTracerProvider())
	if traced := store(fact("traced")); len(strings.Split(traced.TraceParent, "-")) != 4 {
		t.Errorf("%q is not a W3C traceparent", traced.TraceParent)
	}
	if beat := store(eventlog.Batch{Events: []*logv1.Event{{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}}}}); beat.TraceParent != "" {
		t.Errorf("a heartbeat began the trace %s", beat.TraceParent)
	}
}

func TestAFullBatchOfLargeEventsFits(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	r := open(t, url).follow()
	writer := r.claim(eventlog.Ingest)
	padded := func(uid string, size int) *logv1.Event {
		return observed(uid, map[string]string{"padding": strings.Repeat("x", size)})
	}

	// The worst case is a batch just short of full, and then one more large event.
	var batch eventlog.Batch
	batch.Add(padded("first", 255<<10))
	if batch.Full() {
		t.Fatal("the batch is full too soon for this test")
	}
	if batch.Add(padded("last", 700<<10)); !batch.Full() {
		t.Fatal("the batch is not full")
	}
	must(t, writer.append(batch))
	open(t, url).follow().catchUpWith(r)
	if !r.knows("last") {
		t.Error("the last event was not folded")
	}

	batch = eventlog.Batch{}
	batch.Add(padded("oversized", 1<<20))
	expect.Error(t, writer.append(batch), "maximum payload")
}
