package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/tests/rig"
)

const fairConfiguration = configurationHead + "admissionFairSharing: {usageHalfLifeTime: 168h, usageSamplingInterval: 5m}\n"

// BenchmarkScaleLog measures services on a real log that holds the backlog and a snapshot of it.
func BenchmarkScaleLog(b *testing.B) {
	workloads, at := float64(*backlogSize), conditions()
	config := eventlog.Config{URL: rig.NATS(b), Replicas: 1}
	f := storeBacklog(b, config, *backlogSize)

	atMost("Visibility's live heap per waiting workload, unless it writes history", "B", visibilityHeap(b, config, "", func() {})/workloads, kilobyte)
	viewer, took := serve(b, "visibility", "--nats-url", config.URL, "--kubeconfig", emptyCluster(b))
	note("The same, resident after a start", "B", memory(b, viewer.PID())/workloads)
	atMost("Visibility's start from a snapshot"+at, "s", took.Seconds(), 10)
	must(b, viewer.Stop())

	settings, began := writeFile(b, "config.yaml", fairConfiguration), time.Now()
	admission, took := serve(b, "admission", "--nats-url", config.URL, "--postgres-url", rig.Postgres(b), "--config", settings, "--snapshot-interval", "1h")
	atMost("Admission's start from a snapshot"+at, "s", took.Seconds(), 10)
	note("The same, in CPU time", "s", cpuTime(b, admission.PID()).Seconds())

	log, stop := followLog(b, config)
	defer stop()
	term, err := log.Claim(b.Context(), nil, eventlog.Ingest)
	must(b, err)
	must(b, term.Await(b.Context(), func(s *state.State) bool { return s.Leaders()[0].SinceUnixNano > began.UnixNano() }))
	f.attach(term)
	f.vouch()
	awaitDecisions(f, term)

	f.facts = 0
	cpu := cpuTime(b, admission.PID())
	began = time.Now()
	for turned := 0; turned < *backlogSize/10; {
		jobs := f.turnOver(*backlogSize / 1000)
		if turned += jobs; jobs == 0 {
			awaitDecisions(f, term)
		}
	}
	awaitDecisions(f, term)
	took = time.Since(began)
	atLeast("Facts through the log to logged decisions"+at, "/s", float64(f.facts)/took.Seconds(), 20_000)
	note("Admission's CPU per fact", "µs", (cpuTime(b, admission.PID())-cpu).Seconds()*1e6/float64(f.facts))
	atMost("Admission's live heap per waiting workload, after that", "B", tracedHeap(b, admission)/workloads, kilobyte)
	note("The same, resident", "B", memory(b, admission.PID())/workloads)
}

// BenchmarkScaleHistory measures the replica of visibility that writes history. It has a tenth of
// the backlog, since Postgres would take minutes over all of it.
func BenchmarkScaleHistory(b *testing.B) {
	workloads := *backlogSize / 10
	config, postgres := eventlog.Config{URL: rig.NATS(b), Replicas: 1}, rig.Postgres(b)
	storeBacklog(b, config, workloads)
	heap := visibilityHeap(b, config, postgres, func() {
		log, stop := followLog(b, config)
		defer stop()
		past, err := history.Open(postgres, log, quietService(b))
		must(b, err)
		defer past.Close()
		defer inBackground(b, past.Run)()
		var end uint64
		log.Read(func(s *state.State) { end = s.Sequence })
		at, err := past.Await(b.Context(), end, 10*time.Minute)
		if err != nil || at.Sequence < end {
			b.Fatalf("history has %d of %d records: %v", at.Sequence, end, err)
		}
	})
	atMost(fmt.Sprintf("Visibility's live heap per waiting workload while it writes history, %d waiting", workloads), "B", heap/float64(workloads), kilobyte)
}

// storeBacklog fills a log, and ends it with a snapshot. The feeder that it returns has no log.
func storeBacklog(b *testing.B, config eventlog.Config, workloads int) *feeder {
	log, stop := followLog(b, config)
	defer stop()
	term, err := log.Claim(b.Context(), fairPolicy(), eventlog.Ingest, eventlog.Admission)
	must(b, err)
	f := &feeder{campus: newCampus(workloads), t: b}
	f.attach(term)
	f.fill(workloads)
	f.log = nil

	conn, err := nats.Connect(config.URL)
	must(b, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(b, err)
	defer inBackground(b, func(ctx context.Context) { log.Keep(ctx, eventlog.Upkeep{SnapshotInterval: time.Hour}) })()
	for {
		if store, err := js.ObjectStore(b.Context(), eventlog.Bucket); err == nil {
			if stored, _ := store.List(b.Context()); len(stored) > 0 { // it fails while there are none
				return f
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// awaitDecisions returns once admission has made a whole pass over all that is in the log.
func awaitDecisions(f *feeder, term *eventlog.Term) {
	last := f.job(sparePool, f.habit(sparePool))
	f.observe(last)
	f.flush()
	must(f.t, term.Await(f.t.Context(), func(s *state.State) bool { return s.Workload(last.Uid).Reservation != nil }))
}

// visibilityHeap runs that service in this process, and returns the live heap that it has added once it is ready and await has returned.
func visibilityHeap(b *testing.B, config eventlog.Config, postgres string, await func()) float64 {
	before := heapWithoutFollowers(b)
	h, err := host.New(slog.New(slog.DiscardHandler))
	must(b, err)
	service := h.Service("visibility")
	defer inBackground(b, func(ctx context.Context) {
		if err := visibility.Run(ctx, visibility.Config{Service: service, Log: config, Gate: access.Open{}, PostgresURL: postgres}); err != nil {
			b.Error(err)
		}
	})()
	for len(h.Waits()) > 0 && !b.Failed() {
		time.Sleep(10 * time.Millisecond)
	}
	await()
	return heapWithoutFollowers(b) - before
}

// serve starts a service, and returns how long it took to be ready.
func serve(b *testing.B, service string, flags ...string) (*rig.Child, time.Duration) {
	program, address := rig.Usher(b), rig.Address(b)
	began := time.Now()
	child := rig.Start(b, process.Command{Path: program, Env: []string{"GODEBUG=gctrace=1"}, Args: append([]string{"serve", service, "--listen", address}, flags...)})
	must(b, child.Await(b.Context(), func(context.Context) error {
		_, err := rig.Get(b, "http://"+address+"/readyz")
		return err
	}))
	return child, time.Since(began)
}

// emptyCluster returns the kubeconfig of a server that has nothing. Visibility needs one only for its users' tokens.
func emptyCluster(t testing.TB) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	const text = "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]\n"
	return writeFile(t, "kubeconfig", fmt.Sprintf(text, server.URL))
}

var collection = regexp.MustCompile(`(?m)^gc .* (\d+)->(\d+)->(\d+) MB`)

// tracedHeap is what a child's last garbage collection found live, less what was allocated while it ran.
func tracedHeap(t testing.TB, child *rig.Child) float64 {
	var mebibytes [3]float64
	all := collection.FindAllStringSubmatch(child.Log(), -1)
	for i, text := range all[len(all)-1][1:] {
		var err error
		mebibytes[i], err = strconv.ParseFloat(text, 64)
		must(t, err)
	}
	atStart, atEnd, marked := mebibytes[0], mebibytes[1], mebibytes[2]
	return (marked - (atEnd - atStart)) * (1 << 20)
}

func followLog(t testing.TB, config eventlog.Config) (log *eventlog.Log, stop func()) {
	log, err := eventlog.Open(config, quietService(t))
	must(t, err)
	unfollow := inBackground(t, func(ctx context.Context) { _ = log.Follow(ctx) }) // it fails only on a newer Usher's record
	must(t, log.AwaitCaughtUp(t.Context()))
	log.Read(func(s *state.State) { followed = append(followed, weak.Make(s)) })
	return log, func() { unfollow(); log.Close() }
}

// followed are the folds that followLog has made.
var followed []weak.Pointer[state.State]

// heapWithoutFollowers waits for those to be collected, since a log that is closed can stay reachable for a moment.
func heapWithoutFollowers(t testing.TB) float64 {
	rig.Eventually(t, "closed logs to be collected", func() error {
		if runtime.GC(); slices.ContainsFunc(followed, func(s weak.Pointer[state.State]) bool { return s.Value() != nil }) {
			return errors.New("one is still reachable")
		}
		return nil
	})
	return liveHeap()
}

func quietService(t testing.TB) *host.Service {
	h, err := host.New(slog.New(slog.DiscardHandler))
	must(t, err)
	return h.Service("bench")
}

func inBackground(t testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() { cancel(); running.Wait() }
}
