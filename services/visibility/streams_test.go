package visibility_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
)

// fixedGate gives every caller one scope, until it is shut.
type fixedGate struct {
	scope access.Scope
	shut  atomic.Bool
	asked atomic.Int32
}

func (g *fixedGate) Scope(_ context.Context, named string, _ func() []string) (access.Scope, error) {
	if g.asked.Add(1); g.shut.Load() || named != "" && !g.scope.Sees(named) {
		return access.Scope{}, status.Error(codes.PermissionDenied, "the gate is shut")
	}
	return g.scope, nil
}

func (r *replica) connect() *grpc.ClientConn {
	r.t.Helper()
	connection, err := grpc.NewClient(r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(r.t, err)
	r.t.Cleanup(func() { check(r.t, connection.Close()) })
	return connection
}

func (f *fixture) behindGate() (*replica, *fixedGate) {
	gate := &fixedGate{scope: access.Scope{Everything: true}}
	r := startReplica(f.t, visibility.Config{Log: f.Config, Gate: gate})
	r.awaitSequence(f.Sequence())
	return r, gate
}

func TestGRPCWithReflectionAndHealth(t *testing.T) {
	r, gate := burst(t).behindGate()
	connection := r.connect()
	_, err := visibilityv1.NewVisibilityServiceClient(connection).GetClusterQueue(t.Context(), &visibilityv1.GetClusterQueueRequest{Name: "other"})
	if failure := status.Convert(err); failure.Code() != codes.NotFound || failure.Details()[0].(*visibilityv1.LogPosition).Sequence == 0 {
		t.Errorf("a missing queue gives %v with %v", err, failure.Details())
	}

	listServices := func() (*grpc_reflection_v1.ServerReflectionResponse, error) {
		stream, err := grpc_reflection_v1.NewServerReflectionClient(connection).ServerReflectionInfo(t.Context())
		check(t, err)
		// Recv reports a refusal, which can come before this is sent.
		_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
		return stream.Recv()
	}
	const name = "usher.visibility.v1.VisibilityService"
	if services, err := listServices(); !strings.Contains(services.String(), name) {
		t.Errorf("reflection gives %v, %v", services, err)
	}
	gate.shut.Store(true)
	if _, err := listServices(); status.Code(err) != codes.PermissionDenied {
		t.Errorf("reflection for a stranger gives %v", err)
	}
	health, err := grpc_health_v1.NewHealthClient(connection).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}
}

func TestMinSequenceWaitsForTheRecord(t *testing.T) {
	t.Parallel()
	f := burst(t)
	r, gate := f.behindGate()
	client, before := visibilityv1.NewVisibilityServiceClient(r.connect()), gate.asked.Load()
	request := &visibilityv1.GetWorkloadRequest{Namespace: "x", Name: "late", MinSequence: f.Sequence() + 1}
	answered := make(chan error)
	go func() {
		_, err := client.GetWorkload(t.Context(), request)
		answered <- err
	}()
	r.await("the request to arrive", func() bool { return gate.asked.Load() > before })
	f.Observe(logtest.Job("x", "late", 1))
	check(t, <-answered)

	wantError(t, f.get("/api/v1/pending?minSequence=1000"), 503, fmt.Sprintf("up to record %d, and minSequence is 1000", f.Sequence()))
}

func TestWatchFollowsAWorkloadUntilTheRightIsLost(t *testing.T) {
	t.Parallel()
	f := burst(t)
	r, gate := f.behindGate()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.address+"/api/v1/watch?namespace=x&name=x2", nil)
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	events := bufio.NewScanner(response.Body)
	await := func(text string) {
		t.Helper()
		for !strings.Contains(events.Text(), text) {
			if !events.Scan() {
				t.Fatalf("the stream ended before %s: %v", text, events.Err())
			}
		}
	}
	await(`"positionInClusterQueue":5`)
	f.Admit()
	await(`"phase":"Starting"`)
	f.Delete("x", "x2")
	await(`"workload":null`)
	gate.shut.Store(true)
	await("event: error")
	await("PERMISSION_DENIED")
	if rest, err := io.ReadAll(response.Body); err != nil || strings.TrimSpace(string(rest)) != "" {
		t.Errorf("the stream goes on with %q, %v", rest, err)
	}
}

func TestStreamsAreBounded(t *testing.T) {
	f := burst(t)
	connection := f.connect()
	for limit, open := range map[int]func(context.Context) error{
		api.MaxStreamsPerUser: func(ctx context.Context) error {
			return first(visibilityv1.NewVisibilityServiceClient(connection).Watch(ctx, &visibilityv1.WatchRequest{}))
		},
		64: func(ctx context.Context) error {
			return first(grpc_health_v1.NewHealthClient(connection).Watch(ctx, &grpc_health_v1.HealthCheckRequest{}))
		},
	} {
		ctx, hangUp := context.WithCancel(t.Context())
		for range limit {
			check(t, open(ctx))
		}
		if err := open(ctx); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("one more than %d gives %v", limit, err)
		}
		hangUp()
		f.await("room for a stream", func() bool { return open(t.Context()) == nil })
	}
}

func first[T any](stream grpc.ServerStreamingClient[T], err error) error {
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}
