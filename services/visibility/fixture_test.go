package visibility_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
)

// fixture is a real log, and a replica that has read all of it.
type fixture struct {
	*replica
	*logtest.Log
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	log := logtest.New(t)
	f := &fixture{startReplica(t, visibility.Config{Log: log.Config}), log}
	log.Appended = f.awaitSequence
	f.awaitSequence(log.Sequence())
	return f
}

// replica is a running visibility service.
type replica struct {
	t       *testing.T
	address string
}

// startReplica lets anyone in, unless the configuration has a gate.
func startReplica(t *testing.T, config visibility.Config) *replica {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	h := logtest.NewHost(t)
	config.Service, config.Gate = h.Service("visibility"), cmp.Or[access.Gate](config.Gate, access.Open{})
	logtest.Background(t, func(ctx context.Context) error { return h.Serve(ctx, listener) })
	logtest.Background(t, func(ctx context.Context) error { return visibility.Run(ctx, config) })
	r := &replica{t: t, address: listener.Addr().String()}
	r.await("its routes", func() bool { return r.get("/api/v1/system").code != http.StatusNotFound })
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
	r.await(fmt.Sprint("record ", sequence), func() bool { return r.get(fmt.Sprint("/api/v1/system?minSequence=", sequence)).code == http.StatusOK })
}

func (r *replica) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
