package visibility_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
)

// crowdedCluster is the gate of a tenant in namespace a.
type crowdedCluster struct{ allQueues bool }

func (c crowdedCluster) Scope(_ context.Context, named string, inUse func() []string) (access.Scope, error) {
	scope := access.Scope{User: "ann", AllQueues: c.allQueues, Unsearched: named == "" && len(inUse()) > access.MaxNamespaces}
	if !scope.Unsearched {
		scope.Namespaces = []string{"a"}
	}
	return scope, nil
}

func TestATenantAmongTooManyIsToldToNameANamespace(t *testing.T) {
	log := logtest.New(t)
	objects := []*logv1.Object{logtest.ClusterQueue("pool", 1), logtest.ClusterQueue("own", 1), logtest.LocalQueue("a", "default", "own", 1), logtest.Job("a", "one", 1)}
	for i := range access.MaxNamespaces + 1 {
		objects = append(objects, logtest.LocalQueue(fmt.Sprint("n", i), "default", "pool", 1))
	}
	log.Observe(objects...)
	for _, allQueues := range []bool{false, true} {
		r := startReplica(t, visibility.Config{Log: log.Config, Gate: crowdedCluster{allQueues}})
		r.awaitSequence(log.Sequence())
		queues := reply{code: http.StatusBadRequest, body: "Usher-Namespaces"}
		if allQueues {
			queues = reply{code: http.StatusOK, body: `"pool"`}
		}
		for path, want := range map[string]reply{
			"/system":                    {code: http.StatusOK, body: `"mustNameNamespace":true`},
			"/pending":                   {code: http.StatusBadRequest, body: "name yours"},
			"/pending?namespace=a":       {code: http.StatusOK, body: `"one"`},
			"/clusterqueues?namespace=a": {code: http.StatusOK, body: `"own"`},
			"/clusterqueues/own":         {code: http.StatusOK, body: `"default"`},
			"/clusterqueues/own/pending": {code: http.StatusOK, body: `"one"`},
			"/clusterqueues/pool":        queues,
		} {
			if got := r.get("/api/v1" + path); got.code != want.code || !strings.Contains(got.body, want.body) {
				t.Errorf("%s: got %d %s, want %d %s", path, got.code, got.body, want.code, want.body)
			}
		}
		hinted := metadata.AppendToOutgoingContext(t.Context(), access.NamespacesHeader, "a, unused")
		list, err := visibilityv1.NewVisibilityServiceClient(r.connect()).ListPendingWorkloads(hinted, &visibilityv1.ListPendingWorkloadsRequest{})
		if namesOf(list.GetItems()) != "one" {
			t.Errorf("with a hint: %v, %v", list, err)
		}
	}
}
