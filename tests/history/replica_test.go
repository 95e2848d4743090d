package history_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/tests/rig"
)

// gate takes a token for the namespace that its holder sees. With none, they see everything.
// It leaves the refusal of other namespaces to the service.
type gate struct{}

func (gate) Scope(ctx context.Context, _ string, _ func() []string) (access.Scope, error) {
	switch token := access.Token(ctx); token {
	case "":
		return access.Scope{Everything: true}, nil
	case "queues":
		return access.Scope{User: token, AllQueues: true}, nil
	default:
		return access.Scope{User: token, Namespaces: []string{token}}, nil
	}
}

// replica is a running visibility service, and a client of it.
type replica struct {
	visibilityv1.VisibilityServiceClient
	t       *testing.T
	ctx     context.Context
	log     *logtest.Log
	address string
	stop    func()
}

func startReplica(t *testing.T, log *logtest.Log, postgresURL string) *replica {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	r := &replica{t: t, ctx: t.Context(), log: log, address: listener.Addr().String()}
	conn, err := grpc.NewClient(r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	r.VisibilityServiceClient = visibilityv1.NewVisibilityServiceClient(conn)

	h := logtest.NewHost(t)
	config := visibility.Config{Service: h.Service("visibility"), Log: log.Config, PostgresURL: postgresURL, Gate: gate{}}
	ctx, cancel := context.WithCancel(context.Background())
	var both errgroup.Group
	both.Go(func() error { return h.Serve(ctx, listener) })
	both.Go(func() error { return visibility.Run(ctx, config) })
	r.stop = sync.OnceFunc(func() {
		closed := conn.Close()
		cancel()
		must(t, errors.Join(closed, both.Wait()))
	})
	t.Cleanup(r.stop)
	rig.Eventually(t, "the replica to be ready", r.ready)
	return r
}

func (r *replica) ready() error {
	_, err := rig.Get(r.t, "http://"+r.address+"/readyz")
	return err
}

func (r *replica) as(token string) *replica {
	other := *r
	other.ctx = metadata.AppendToOutgoingContext(r.ctx, "authorization", "Bearer "+token)
	return &other
}

// catchUp waits for history to hold the whole log, whose sequences an earlier log may have had too.
func (r *replica) catchUp() {
	r.t.Helper()
	rig.Eventually(r.t, "history to catch up", func() error {
		found, err := r.SearchHistory(r.ctx, &visibilityv1.SearchHistoryRequest{Limit: 1, MinSequence: r.log.Sequence()})
		if err == nil && (found.Log.Sequence != r.log.Sequence() || !found.Log.Time.AsTime().Equal(r.log.Now)) {
			return status.Errorf(codes.Unavailable, "it is at %v", found.Log)
		}
		return err
	})
}

func (r *replica) timeline(namespace, name string) *visibilityv1.GetTimelineResponse {
	r.t.Helper()
	r.catchUp()
	timeline, err := r.GetTimeline(r.ctx, &visibilityv1.GetTimelineRequest{Namespace: namespace, Name: name})
	must(r.t, err)
	return timeline
}

// wantStory compares a timeline's types, each with its reason if it has one.
func (r *replica) wantStory(namespace, name, story string) {
	r.t.Helper()
	var told []string
	for _, e := range r.timeline(namespace, name).Events {
		told = append(told, strings.TrimSuffix(e.Type+":"+e.Reason, ":"))
	}
	want(r.t, "the timeline of "+name, strings.Join(told, " "), story)
}

// usage asks about a ClusterQueue, or NAMESPACE/NAME, up to the present.
func (r *replica) usage(queue string, start time.Time, step time.Duration) *visibilityv1.GetUsageHistoryResponse {
	r.t.Helper()
	r.catchUp()
	request := &visibilityv1.GetUsageHistoryRequest{ClusterQueue: queue, Start: timestamppb.New(start)}
	if namespace, name, found := strings.Cut(queue, "/"); found {
		request.ClusterQueue, request.Namespace, request.LocalQueue = "", namespace, name
	}
	if step > 0 {
		request.Step = durationpb.New(step)
	}
	usage, err := r.GetUsageHistory(r.ctx, request)
	must(r.t, err)
	return usage
}

func (r *replica) awaitProblem(phrase string) *visibilityv1.GetSystemResponse {
	r.t.Helper()
	var system *visibilityv1.GetSystemResponse
	rig.Eventually(r.t, "history's problem to be "+phrase, func() (err error) {
		system, err = r.GetSystem(r.ctx, &visibilityv1.GetSystemRequest{})
		must(r.t, err)
		if !strings.Contains(system.HistoryProblem, phrase) || phrase == "" && system.HistoryProblem != "" {
			return errors.New("it is: " + system.HistoryProblem)
		}
		return nil
	})
	return system
}

// openHistory returns one that does nothing unless it is told to.
func openHistory(t testing.TB, log *logtest.Log, db *database) *history.History {
	t.Helper()
	h, err := history.Open(db.url, log.Log, logtest.NewHost(t).Service("history"))
	must(t, err)
	t.Cleanup(h.Close)
	return h
}
