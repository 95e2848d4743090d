package visibility_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
)

const gib = 1 << 30

// fixture is a real log, written as ingest and admission would, and a replica that reads it.
type fixture struct {
	*replica
	config  eventlog.Config
	log     *eventlog.Log
	writer  *eventlog.Term
	now     time.Time // ahead of the clock, so that log time moves only when a test moves it
	version int
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{config: startNATS(t), now: time.Now().Add(time.Hour).Truncate(time.Second)}
	var err error
	f.log, err = eventlog.Open(f.config, newHost(t).Service("writer"))
	check(t, err)
	t.Cleanup(f.log.Close)
	background(t, f.log.Follow)
	f.writer, err = f.log.Claim(t.Context(), &logv1.Policy{FairSharing: &logv1.FairSharing{
		HalfLifeNanos:         int64(time.Hour),
		SamplingIntervalNanos: int64(5 * time.Minute),
		ResourceWeights:       map[string]float64{"cpu": 1, "memory": 0},
	}}, eventlog.Admission)
	check(t, err)
	f.replica = startReplica(t, f.config)
	f.append(&logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
	f.observe(&logv1.Object{Name: "standard", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}})
	return f
}

// append returns once the replica has folded the record.
func (f *fixture) append(events ...*logv1.Event) {
	f.t.Helper()
	batch := eventlog.Batch{Time: f.now, Events: events}
	f.log.Read(func(s *state.State) { batch.Basis = s.Basis() })
	check(f.t, f.writer.Append(f.t.Context(), eventlog.Admission, batch))
	f.awaitSequence(batch.Basis.Sequence + 1)
}

func (f *fixture) observe(objects ...*logv1.Object) {
	f.t.Helper()
	var events []*logv1.Event
	for _, o := range objects {
		f.version++
		o.Uid, o.Version = fmt.Sprintf("%s:%s:%s", state.KindOf(o), o.Namespace, o.Name), strconv.Itoa(f.version)
		events = append(events, &logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
	}
	f.append(events...)
}

// admit runs one pass of the scheduler, and returns the names that it admitted, in order.
func (f *fixture) admit() (names []string) {
	f.t.Helper()
	var events []*logv1.Event
	f.log.Read(func(s *state.State) {
		for event := range scheduler.Decide(s, f.now, 0) {
			events, names = append(events, event), append(names, s.Object(event.GetAdmitted().Uid).Name)
		}
	})
	f.append(events...)
	return names
}

func clusterQueue(name string, cpus int64) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_ClusterQueue{ClusterQueue: &logv1.ClusterQueue{
		NamespaceSelector: &logv1.Selector{},
		UsageBased:        true,
		ResourceGroups: []*logv1.ResourceGroup{{
			Resources: []string{"cpu", "memory"},
			Flavors:   []*logv1.FlavorQuota{{Flavor: "standard", Nominal: []int64{cpus * 1000, 64 * gib}}},
		}},
	}}}
}

func localQueue(namespace, name, clusterQueue string, weight float64) *logv1.Object {
	return &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_LocalQueue{
		LocalQueue: &logv1.LocalQueue{ClusterQueue: clusterQueue, Weight: weight},
	}}
}

// jobs returns n Jobs of two pods each, named prefix1 and so on, for the LocalQueue "default".
func jobs(namespace, prefix string, n int, cpus int64) []*logv1.Object {
	var objects []*logv1.Object
	for i := range n {
		name := prefix + strconv.Itoa(i+1)
		objects = append(objects, &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_Workload{Workload: &logv1.Workload{
			Framework: "batch/job", WorkloadName: "job-" + name, CreatedUnix: 1_700_000_000,
			Demand: &logv1.Demand{Queue: "default", PodSets: []*logv1.PodSet{{
				Name: "main", Count: 2, Requests: []*logv1.Request{{Resource: "cpu", Amount: cpus * 500}, {Resource: "memory", Amount: gib}},
			}}},
		}}})
	}
	return objects
}

// replica is a running visibility service.
type replica struct {
	t       *testing.T
	address string
}

func startReplica(t *testing.T, log eventlog.Config) *replica {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	h := newHost(t)
	config := visibility.Config{Service: h.Service("visibility"), Log: log}
	background(t, func(ctx context.Context) error { return h.Serve(ctx, listener) })
	background(t, func(ctx context.Context) error { return visibility.Run(ctx, config) })
	r := &replica{t: t, address: listener.Addr().String()}
	r.await("its routes", func() bool { return r.get("/assets/style.css").code == http.StatusOK })
	return r
}

type reply struct {
	code   int
	header http.Header
	body   string
}

func (r *replica) send(method, hostHeader, path string) reply {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.address+path, nil)
	check(r.t, err)
	request.Host = hostHeader
	response, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(r.t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (r *replica) get(path string) reply {
	r.t.Helper()
	return r.send(http.MethodGet, r.address, path)
}

func (r *replica) decode(path string, into proto.Message) {
	r.t.Helper()
	got := r.get(path)
	if got.code != http.StatusOK {
		r.t.Fatalf("GET %s: status %d: %s", path, got.code, got.body)
	}
	check(r.t, protojson.Unmarshal([]byte(got.body), into))
}

func (r *replica) pending(path string) *visibilityv1.ListPendingWorkloadsResponse {
	r.t.Helper()
	list := &visibilityv1.ListPendingWorkloadsResponse{}
	r.decode("/api/v1"+path, list)
	return list
}

func (r *replica) awaitSequence(sequence uint64) {
	r.t.Helper()
	r.await("/readyz", func() bool { return r.get("/readyz").code == http.StatusOK })
	r.await(fmt.Sprint("record ", sequence), func() bool {
		var list visibilityv1.ListClusterQueuesResponse
		r.decode("/api/v1/clusterqueues", &list)
		return list.Log.Sequence >= sequence
	})
}

func (r *replica) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func startNATS(t *testing.T) eventlog.Config {
	t.Helper()
	nats, err := localnats.Start(t.TempDir(), 0)
	check(t, err)
	t.Cleanup(func() { check(t, nats.Stop()) })
	return eventlog.Config{URL: nats.URL(), Replicas: 1}
}

func newHost(t *testing.T) *host.Host {
	t.Helper()
	h, err := host.New(slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	return h
}

// background runs run until the test ends, when it must return nil.
func background(t *testing.T, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
