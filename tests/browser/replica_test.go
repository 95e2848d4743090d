package browser

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/host"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/tests/rig"
)

// gate lets anyone see everything until it is closed. Then it knows one token, of the speech team.
type gate struct{ closed, expired atomic.Bool }

const speechToken = "token-of-sam"

func (g *gate) Scope(ctx context.Context, named string, _ func() []string) (access.Scope, error) {
	switch {
	case !g.closed.Load():
		return access.Scope{Everything: true}, nil
	case access.Token(ctx) != speechToken || g.expired.Load():
		return access.Scope{}, status.Error(codes.Unauthenticated, "a valid token is required")
	case named != "" && named != "speech":
		return access.Scope{}, status.Errorf(codes.PermissionDenied, "sam may not see namespace %s", named)
	}
	return access.Scope{User: "sam", Namespaces: []string{"speech"}}, nil
}

func (g *gate) ArmadaScope(ctx context.Context, named string, inUse func() []string) (access.Scope, error) {
	return g.Scope(ctx, named, inUse)
}

// replica is a visibility service in this process.
type replica struct {
	t            *testing.T
	host         *host.Host
	address, url string
	// hangUp closes its port and its connections.
	hangUp func()
}

func startReplica(t *testing.T, config visibility.Config) *replica {
	t.Helper()
	r := &replica{t: t, host: logtest.NewHost(t), address: rig.Address(t)}
	r.url, config.Service = "http://"+r.address, r.host.Service("visibility")
	logtest.Background(t, func(ctx context.Context) error { return visibility.Run(ctx, config) })
	r.listen()
	t.Cleanup(func() { r.hangUp() })
	r.await("/readyz")
	return r
}

func (r *replica) listen() {
	ctx, cancel := context.WithCancel(r.t.Context())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.address)
	check(r.t, err)
	done := make(chan error, 1)
	go func() { done <- r.host.Serve(ctx, listener) }()
	r.hangUp = func() {
		cancel()
		r.hangUp = func() {}
		check(r.t, <-done)
	}
}

func (r *replica) await(path string) {
	r.t.Helper()
	rig.Eventually(r.t, path, func() error {
		_, err := rig.Get(r.t, r.url+path)
		return err
	})
}

// publish appends an empty record of any time, where a Writer would begin with one of the present.
func publish(t *testing.T, config eventlog.Config, at time.Time) {
	t.Helper()
	conn, err := nats.Connect(config.URL)
	check(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(t, err)
	stream, err := js.Stream(t.Context(), eventlog.Stream)
	check(t, err)
	data, err := proto.Marshal(&logv1.Record{Format: 1, TimeUnixNano: at.UnixNano()})
	check(t, err)
	_, err = js.Publish(t.Context(), strings.Replace(stream.CachedInfo().Config.Subjects[0], ">", string(eventlog.Ingest), 1), data)
	check(t, err)
}
