package openapi_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/rest"
	"usher.dev/usher/services/visibility/visibilitytest"
	"usher.dev/usher/tests/rig"
)

const token = "admin"

type gate struct{}

func (gate) Scope(ctx context.Context, _ string, _ func() []string) (access.Scope, error) {
	if access.Token(ctx) != token {
		return access.Scope{}, status.Error(codes.Unauthenticated, "a token is needed")
	}
	return access.Scope{User: token, Everything: true}, nil
}

func (g gate) ArmadaScope(ctx context.Context, named string, inUse func() []string) (access.Scope, error) {
	return g.Scope(ctx, named, inUse)
}

// startUsher serves a log with something for every route to say, and returns its last sequence.
func startUsher(t *testing.T) (*httptest.Server, uint64) {
	postgres, log := rig.Postgres(t), logtest.New(t)
	queue, running := logtest.ClusterQueue("main", 10), logtest.Job("x", "running", 8)
	queue.GetClusterQueue().Cohort = "all"
	running.GetWorkload().MaxExecutionSeconds = 3600
	log.Observe(queue, logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 0))
	log.Observe(running, logtest.Job("x", "deleted", 1))
	log.Admit()
	log.Start("x", "running")
	log.Finish("x", "deleted")
	log.Delete("x", "deleted")
	log.Observe(logtest.Job("x", "ahead", 8), logtest.Job("x", "waiting", 8), logtest.Job("y", "last", 8))
	armada := visibilitytest.Connect(log, "x", "y")
	log.Observe(visibilitytest.Queue("x", "drifted", visibilitytest.OnlyReport, visibilitytest.ManageAll), visibilitytest.Queue("y", "drifted"))
	armada.Sync(log)
	armada["drifted"].PriorityFactor = 9
	armada.Sync(log)
	log.Wait(20 * time.Minute)

	service := logtest.NewHost(t).Service("visibility")
	logtest.Background(t, func(ctx context.Context) error {
		return visibility.Run(ctx, visibility.Config{Service: service, Log: log.Config, Gate: gate{}, PostgresURL: postgres})
	})
	server := httptest.NewServer(service.Mux)
	t.Cleanup(server.Close)
	c := checker{t: t, server: server}
	rig.Eventually(t, "history to hold the log", func() error {
		got := c.send(call{route: rest.Route{Verb: http.MethodGet, Path: "/history/workloads"}, query: fmt.Sprint("minSequence=", log.Sequence())})
		if got.status != http.StatusOK {
			return errors.New(string(got.body))
		}
		return nil
	})
	return server, log.Sequence()
}
