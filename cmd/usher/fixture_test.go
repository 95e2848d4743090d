package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
)

// busyCluster has two teams in the ClusterQueue "main", which borrows from "spare" and is full.
func busyCluster(t *testing.T) *logtest.Log {
	l := logtest.New(t)
	submit := func(namespace, name string, cpus int64, changes ...func(*logv1.Workload)) {
		job := logtest.Job(namespace, name, cpus)
		job.GetWorkload().CreatedUnix = l.Now.Unix()
		for _, change := range changes {
			change(job.GetWorkload())
		}
		l.Observe(job)
	}
	priority := func(value int32) func(*logv1.Workload) {
		return func(w *logv1.Workload) { w.Priority = &logv1.Workload_PriorityValue{PriorityValue: value} }
	}
	twoHours := func(w *logv1.Workload) { w.MaxExecutionSeconds = 7200 }

	busy, spare, broken := logtest.ClusterQueue("main", 10), logtest.ClusterQueue("spare", 2), logtest.ClusterQueue("broken", 1)
	busy.GetClusterQueue().Cohort, spare.GetClusterQueue().Cohort = "research", "research"
	busy.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	broken.GetClusterQueue().ResourceGroups[0].Flavors[0].Flavor = "spot"
	l.Observe(busy, spare, broken, &logv1.Object{Name: "research", Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{UsageBased: true}}},
		logtest.LocalQueue("team-a", "default", "main", 2), logtest.LocalQueue("team-b", "default", "main", 1), logtest.LocalQueue("team-b", "frozen", "broken", 0))

	l.Observe(&logv1.Object{Name: "urgent", Kind: &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: 100}}})
	submit("team-a", "train-1", 8, priority(5), twoHours)
	submit("team-b", "serve", 3, priority(5), twoHours)
	l.Admit()
	l.Start("team-a", "train-1")
	l.Change("team-b", "serve", func(w *logv1.Workload) { w.Running = true })
	l.Wait(10 * time.Minute)
	submit("team-a", "train-2", 8, twoHours)
	submit("team-a", "train-3", 4, twoHours)
	submit("team-b", "train-2", 4, priority(1), twoHours)
	submit("team-b", "huge", 100)
	submit("team-b", "lost", 1, func(w *logv1.Workload) { w.Demand.Queue = "typo" })
	submit("team-b", "failed", 1, func(w *logv1.Workload) {
		w.Finished = &logv1.Outcome{Reason: "Failed", Message: "\x1b[2Jone\ntwo\tthree \u009b \u202eruof"}
	})
	l.Wait(10 * time.Minute)
	return l
}

// tenantGate knows the tokens "admin" and "alice". Alice sees team-a.
type tenantGate struct{ seen sync.Map }

func (g *tenantGate) Scope(ctx context.Context, named string, _ func() []string) (access.Scope, error) {
	token := access.Token(ctx)
	switch g.seen.Store(token, true); {
	case token == "admin":
		return access.Scope{User: token, Everything: true}, nil
	case token != "alice":
		return access.Scope{}, status.Error(codes.Unauthenticated, "the cluster does not know it")
	case named != "" && named != "team-a":
		return access.Scope{}, status.Errorf(codes.PermissionDenied, "alice may not see namespace %q", named)
	}
	return access.Scope{User: token, Namespaces: []string{"team-a"}}, nil
}

// startReplica returns the handler of a visibility service that has read up to sequence, or is
// still trying to if that is zero.
func startReplica(t *testing.T, log eventlog.Config, gate access.Gate, sequence uint64) http.Handler {
	service := logtest.NewHost(t).Service("visibility")
	logtest.Background(t, func(ctx context.Context) error {
		return visibility.Run(ctx, visibility.Config{Service: service, Log: log, Gate: gate})
	})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprint("/api/v1/system?minSequence=", sequence), nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer admin")
		if service.Mux.ServeHTTP(reply, request); reply.Code == http.StatusOK || sequence == 0 && reply.Code == http.StatusServiceUnavailable {
			return service.Mux
		}
	}
	t.Fatal("the replica did not start")
	return nil
}

func newServer(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	t.Cleanup(server.Close)
	return server
}

func serveH2C(t *testing.T, handler http.Handler) *httptest.Server {
	server := newServer(t, handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	return server
}

// serveTLS writes the certificate to ca.crt.
func serveTLS(t *testing.T, handler http.Handler) *httptest.Server {
	server := newServer(t, handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	must(t, os.WriteFile("ca.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server
}

// frozenURL takes connections and says nothing, as a stopped process does.
func frozenURL(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	return "http://" + listener.Addr().String()
}

// ailing is an Usher that is five minutes behind, and too old to make estimates.
type ailing struct {
	visibilityv1.UnimplementedVisibilityServiceServer
	now time.Time
}

func (a ailing) at(offset time.Duration) *timestamppb.Timestamp {
	return timestamppb.New(a.now.Add(offset))
}

func (a ailing) GetWorkload(_ context.Context, r *visibilityv1.GetWorkloadRequest) (*visibilityv1.GetWorkloadResponse, error) {
	if r.Name == "deleted" {
		return nil, status.Error(codes.NotFound, "there is none")
	}
	return &visibilityv1.GetWorkloadResponse{
		Log:         &visibilityv1.LogPosition{Time: a.at(0), AgeSeconds: 300},
		Workload:    &visibilityv1.Workload{Namespace: r.Namespace, Name: r.Name, Kind: "Job", Phase: "Pending", Reason: "InsufficientQuota"},
		Explanation: &visibilityv1.Explanation{},
	}, nil
}

// GetTimeline stands in for history, which needs Postgres.
func (a ailing) GetTimeline(_ context.Context, r *visibilityv1.GetTimelineRequest) (*visibilityv1.GetTimelineResponse, error) {
	if r.Name != "deleted" {
		return nil, status.Error(codes.Unavailable, "there is no history yet")
	}
	return &visibilityv1.GetTimelineResponse{
		Log: &visibilityv1.LogPosition{Time: a.at(0)}, OmittedEvents: 1,
		Workload: &visibilityv1.PastWorkload{Namespace: r.Namespace, Name: r.Name, Kind: "Job", DeletionTime: a.at(-26 * time.Hour), Outcome: "Succeeded"},
		Events: []*visibilityv1.TimelineEvent{
			{Time: a.at(-27 * time.Hour), Type: "Admitted", Message: "It got quota", Usage: []*visibilityv1.Usage{{Flavor: "standard", Resource: "cpu", Usage: "1"}}},
			{Time: a.at(-26 * time.Hour), Type: "Deleted"},
		},
	}, nil
}

func ailingServer(now time.Time) *grpc.Server {
	server := grpc.NewServer()
	visibilityv1.RegisterVisibilityServiceServer(server, ailing{now: now})
	return server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
