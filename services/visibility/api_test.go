package visibility_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/encoding/protojson"

	"usher.dev/usher/libs/eventlog"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// wantJSON compares the text that clients see, so that a renamed field fails.
func wantJSON(t *testing.T, got reply, want string) {
	t.Helper()
	var g, w any
	check(t, json.Unmarshal([]byte(got.body), &g))
	check(t, json.Unmarshal([]byte(want), &w))
	if diff := cmp.Diff(w, g, cmpopts.EquateApprox(1e-5, 0)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnswersAsClientsSeeThem(t *testing.T) {
	f := newFixture(t)
	cq := clusterQueue("main", 10)
	cq.GetClusterQueue().Cohort = "all"
	f.observe(cq, localQueue("x", "default", "main", 4), localQueue("y", "default", "main", 0))
	f.observe(jobs("x", "x", 2, 8)...)
	f.admit()
	f.now = f.now.Add(time.Hour) // one half-life
	f.append(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})

	log := fmt.Sprintf(`"log": {"sequence": "7", "time": %q, "ageSeconds": 0}`, f.now.UTC().Format(time.RFC3339))
	const queue = `{
		"name": "main", "active": true, "reason": "Ready", "message": "Can admit new workloads",
		"queueingStrategy": "BestEffortFIFO", "admissionFairSharing": {"usageHalfLife": "3600s"},
		"cohort": "all", "warnings": [],
		"quotas": [
			{"flavor": "standard", "resource": "cpu", "nominal": "10", "usage": "8", "borrowed": "0"},
			{"flavor": "standard", "resource": "memory", "nominal": "64Gi", "usage": "2Gi", "borrowed": "0"}],
		"pendingWorkloads": 1, "reservingWorkloads": 1,
		"localQueues": [{
			"namespace": "x", "name": "default", "clusterQueue": "main", "weight": 4,
			"active": true, "reason": "Ready", "message": "Can admit new workloads",
			"pendingWorkloads": 1, "reservingWorkloads": 1,
			"usage": [{"flavor": "standard", "resource": "cpu", "usage": "8"}, {"flavor": "standard", "resource": "memory", "usage": "2Gi"}],
			"fairShare": {"score": 1.056126, "resources": [
				{"resource": "cpu", "consumed": 4.224503, "cost": 4.224503},
				{"resource": "memory", "consumed": 1134006000, "cost": 0}]}
		}, {
			"namespace": "y", "name": "default", "clusterQueue": "main", "weight": 0,
			"active": true, "reason": "Ready", "message": "Can admit new workloads",
			"pendingWorkloads": 0, "reservingWorkloads": 0, "usage": [],
			"fairShare": {"score": "Infinity", "resources": []}
		}]}`
	wantJSON(t, f.get("/api/v1/clusterqueues/main"), `{`+log+`, "clusterQueue": `+queue+`}`)
	wantJSON(t, f.get("/api/v1/clusterqueues"), `{`+log+`, "total": 1, "offset": 0, "limit": 100, "items": [`+queue+`]}`)
	wantJSON(t, f.get("/api/v1/clusterqueues/main/pending"), `{`+log+`, "total": 1, "offset": 0, "limit": 100, "items": [{
		"namespace": "x", "name": "x2", "kind": "Job", "framework": "batch/job", "uid": "Job:x:x2", "workloadName": "job-x2",
		"clusterQueue": "main", "localQueue": "default", "priority": 0, "creationTime": "2023-11-14T22:13:20Z",
		"pods": 2, "totalRequests": {"cpu": "8", "memory": "2Gi"},
		"positionInClusterQueue": 0, "positionInLocalQueue": 0, "reason": "Pending",
		"message": "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor standard"}]}`)
	wantJSON(t, f.get("/api/v1/clusterqueues/other"), `{`+log+`,
		"error": {"code": 404, "status": "NOT_FOUND", "message": "ClusterQueue \"other\" does not exist"}}`)
	wantText(t, f.get("/"), "∞", "1.06", "Cohort · all")

	cq = clusterQueue("main", 5)
	cq.GetClusterQueue().Cohort = "all"
	f.observe(cq)
	wantText(t, f.get("/"), "borrows 3")
}

func TestClusterQueueThatLostItsFlavor(t *testing.T) {
	f := burst(t)
	f.admit()
	changed := clusterQueue("main", 100)
	changed.GetClusterQueue().ResourceGroups[0].Flavors[0].Flavor = "spot"
	f.observe(clusterQueue("first", 1), changed, clusterQueue("third", 1))

	var list visibilityv1.ListClusterQueuesResponse
	f.decode("/api/v1/clusterqueues?offset=1&limit=1", &list)
	if list.Total != 3 || len(list.Items) != 1 {
		t.Fatalf("got %d of %d, want 1 of 3", len(list.Items), list.Total)
	}
	cq := list.Items[0]
	if cq.Active || cq.Reason != "FlavorNotFound" || !strings.Contains(cq.Message, "spot") || cq.LocalQueues[0].Reason != "ClusterQueueIsInactive" {
		t.Errorf("it does not say why it is inactive: %v", cq)
	}
	var quotas []string
	for _, q := range cq.Quotas {
		quotas = append(quotas, fmt.Sprintf("%s %s %s/%s", q.Flavor, q.Resource, q.Usage, q.Nominal))
	}
	if diff := cmp.Diff([]string{"spot cpu 0/100", "spot memory 0/64Gi", "standard cpu 48/0", "standard memory 18Gi/0"}, quotas); diff != "" {
		t.Errorf("quotas (-want +got):\n%s", diff)
	}
	wantText(t, f.get("/clusterqueues/main"), "FlavorNotFound", "over quota")
}

func wantError(t *testing.T, got reply, code int, naming string) {
	t.Helper()
	var answer visibilityv1.ErrorResponse
	check(t, protojson.Unmarshal([]byte(got.body), &answer))
	if got.code != code || int(answer.Error.GetCode()) != code || !strings.Contains(answer.Error.GetMessage(), naming) ||
		got.header.Get("Content-Type") != "application/json" {
		t.Errorf("got status %d and %s, want %d naming %s", got.code, got.body, code, naming)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	f := burst(t)
	// These make placeholders, which are not queues.
	f.observe(append(jobs("z", "z", 1, 1), localQueue("x", "other", "ghost", 1))...)
	for _, c := range []struct {
		path   string
		code   int
		naming string
	}{
		{"/clusterqueues/ghost", 404, `"ghost"`},
		{"/clusterqueues/ghost/pending", 404, `"ghost"`},
		{"/clusterqueues/%FF", 404, `"\xff"`},
		{"/namespaces/z/localqueues/default/pending", 404, `"default" does not exist in namespace "z"`},
		{"/cohorts", 404, "/api/v1/cohorts"},
		{"/clusterqueues/main/pending?offset=-1", 400, `"offset"`},
		{"/clusterqueues/main/pending?offset=2147483648", 400, `"offset"`},
		{"/clusterqueues/main/pending?limit=ten", 400, `"limit"`},
		{"/clusterqueues/main/pending?limit=1&limit=2", 400, `"limit"`},
		{"/clusterqueues/main/pending?limt=1", 400, `"limt"`},
		{"/clusterqueues/main/pending?limit=%zz", 400, `"%zz"`},
		{"/frameworks?state=Failing", 400, `"state"`},
		{"/clusterqueues/main?limit=1", 400, `"limit"`},
	} {
		wantError(t, f.get("/api/v1"+c.path), c.code, c.naming)
	}
	wantError(t, f.send(http.MethodPost, f.address, "/api/v1/clusterqueues"), 405, "POST")
}

func TestUnavailableUntilCaughtUp(t *testing.T) {
	refused, err := url.Parse(startNATS(t).URL)
	check(t, err)
	refused.User = nil // NATS runs, but this replica never gets to read it
	r := startReplica(t, eventlog.Config{URL: refused.String()})

	wantError(t, r.get("/api/v1/clusterqueues"), 503, "caught up")
	for path, want := range map[string]string{"/": "caught up", "/readyz": "visibility is waiting for the log"} {
		got := r.get(path)
		wantText(t, got, want)
		if got.code != http.StatusServiceUnavailable {
			t.Errorf("%s: got status %d, want 503", path, got.code)
		}
	}
}

func TestLoopbackAnswersOnlyToItsOwnNames(t *testing.T) {
	f := burst(t)
	_, port, err := net.SplitHostPort(f.address)
	check(t, err)
	for _, name := range []string{"localhost", "LOCALHOST:" + port, "127.0.0.1", "[::1]:" + port} {
		if got := f.send(http.MethodGet, name, "/api/v1/clusterqueues"); got.code != http.StatusOK {
			t.Errorf("Host %s: got status %d, want 200", name, got.code)
		}
	}
	for _, name := range []string{"rebound.example:" + port, "localhost.example", "127.0.0.1.example"} {
		wantError(t, f.send(http.MethodGet, name, "/api/v1/clusterqueues"), 403, name)
		if got := f.send(http.MethodGet, name, "/"); got.code != http.StatusForbidden || strings.Contains(got.body, "x1") {
			t.Errorf("Host %s: the page answers %d: %s", name, got.code, got.body)
		}
	}
}
