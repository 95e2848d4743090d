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
	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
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

func (f *fixture) logJSON() string {
	return fmt.Sprintf(`"log": {"sequence": "%d", "time": %q, "ageSeconds": 0}`, f.Sequence(), f.Now.UTC().Format(time.RFC3339))
}

func TestAnswersAsClientsSeeThem(t *testing.T) {
	f := newFixture(t)
	cq := logtest.ClusterQueue("main", 10)
	cq.GetClusterQueue().Cohort = "all"
	f.Observe(cq, logtest.LocalQueue("x", "default", "main", 4), logtest.LocalQueue("y", "default", "main", 0))
	f.Observe(logtest.Jobs("x", "x", 2, 8)...)
	f.Admit()
	f.Wait(time.Hour) // one half-life

	log := f.logJSON()
	const queue = `{
		"name": "main", "active": true, "reason": "Ready", "message": "Can admit new workloads",
		"queueingStrategy": "BestEffortFIFO", "admissionFairSharing": {"usageHalfLife": "3600s"},
		"cohort": "all", "warnings": [], "weight": 1, "standing": null, "others": null,
		"quotas": [
			{"flavor": "standard", "resource": "cpu", "nominal": "10", "usage": "8", "borrowed": "0", "available": "2"},
			{"flavor": "standard", "resource": "memory", "nominal": "64Gi", "usage": "2Gi", "borrowed": "0", "available": "62Gi"}],
		"pendingWorkloads": 1, "reservingWorkloads": 1,
		"localQueues": [{
			"namespace": "x", "name": "default", "clusterQueue": "main", "weight": 4,
			"active": true, "reason": "Ready", "message": "Can admit new workloads",
			"pendingWorkloads": 1, "reservingWorkloads": 1,
			"usage": [{"flavor": "standard", "resource": "cpu", "usage": "8"}, {"flavor": "standard", "resource": "memory", "usage": "2Gi"}],
			"fairShare": {"score": 1.056126, "rank": 1, "ranked": 2, "resources": [
				{"resource": "cpu", "consumed": 4.224503, "cost": 4.224503},
				{"resource": "memory", "consumed": 1134006000, "cost": 0}]}
		}, {
			"namespace": "y", "name": "default", "clusterQueue": "main", "weight": 0,
			"active": true, "reason": "Ready", "message": "Can admit new workloads",
			"pendingWorkloads": 0, "reservingWorkloads": 0, "usage": [],
			"fairShare": {"score": "Infinity", "rank": 2, "ranked": 2, "resources": []}
		}]}`
	wantJSON(t, f.get("/api/v1/clusterqueues/main"), `{`+log+`, "clusterQueue": `+queue+`}`)
	wantJSON(t, f.get("/api/v1/clusterqueues"), `{`+log+`, "total": 1, "nextPageToken": "", "items": [`+queue+`]}`)
	wantJSON(t, f.get("/api/v1/clusterqueues/main/pending"), `{`+log+`, "total": 1, "nextPageToken": "", "items": [{
		"namespace": "x", "name": "x2", "kind": "Job", "framework": "batch/job", "uid": "Job:x:x2", "workloadName": "job-x2",
		"clusterQueue": "main", "localQueue": "default", "priority": 0, "creationTime": "2023-11-14T22:13:20Z",
		"pods": 2, "totalRequests": {"cpu": "8", "memory": "2Gi"},
		"positionInClusterQueue": 0, "positionInLocalQueue": 0, "timeLimit": null, "usage": [], "evictions": {},
		"phase": "Pending", "since": "2023-11-14T22:13:20Z", "reason": "InsufficientQuota",
		"message": "Not enough quota is free: it needs 8 cpu (2 free in standard)"}]}`)
	wantJSON(t, f.get("/api/v1/clusterqueues/other"), `{`+log+`,
		"error": {"code": 404, "status": "NOT_FOUND", "message": "ClusterQueue \"other\" does not exist"}}`)

	cq = logtest.ClusterQueue("main", 5)
	cq.GetClusterQueue().Cohort = "all"
	f.Observe(cq)
	var list visibilityv1.ListClusterQueuesResponse
	if f.decode("/api/v1/clusterqueues?cohort=all", &list); list.Items[0].Quotas[0].Borrowed != "3" {
		t.Errorf("it does not borrow 3: %v", list.Items[0].Quotas[0])
	}
}

func TestClusterQueueThatLostItsFlavor(t *testing.T) {
	f := burst(t)
	f.Admit()
	changed := logtest.ClusterQueue("main", 100)
	changed.GetClusterQueue().ResourceGroups[0].Flavors[0].Flavor = "spot"
	f.Observe(logtest.ClusterQueue("first", 1), changed, logtest.ClusterQueue("third", 1))

	var list visibilityv1.ListClusterQueuesResponse
	f.decode("/api/v1/clusterqueues?limit=1", &list)
	f.decode("/api/v1/clusterqueues?limit=1&pageToken="+list.NextPageToken, &list)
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
	f.Observe(append(logtest.Jobs("z", "z", 1, 1), logtest.LocalQueue("x", "other", "ghost", 1))...)
	for _, c := range []struct {
		path   string
		code   int
		naming string
	}{
		{"/clusterqueues/ghost", 404, `"ghost"`},
		{"/clusterqueues/ghost/pending", 404, `"ghost"`},
		{"/clusterqueues/%FF", 400, `"name"`},
		{"/namespaces/z/localqueues/other/pending", 404, `"other" does not exist in namespace "z"`},
		{"/clusterqueues?cohort=nobody", 404, `"nobody"`},
		{"/queues", 404, "/api/v1/queues"},
		{"/namespaces/x/workloads/y1", 404, `"y1" in namespace "x"`},
		{"/namespaces/X/workloads/x1", 400, `"namespace"`},
		{"/pending?localQueue=default", 400, `"namespace"`},
		{"/pending?pageToken=AAAA", 400, `"pageToken"`},
		{"/pending?minSequence=-1", 400, `"minSequence"`},
		{"/workloads?text=%00", 400, `"text"`},
		{"/workloads?text=" + strings.Repeat("a", 400), 400, `"text"`},
		{"/clusterqueues/main/pending?clusterQueue=other", 400, `"clusterQueue"`},
		{"/clusterqueues/main/history?start=yesterday", 400, `"start"`},
		{"/clusterqueues/main/history?step=5", 400, `"step"`},
		{"/watch?name=x1", 400, `"namespace"`},
		{"/dryrun", 405, "POST"},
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
	refused, err := url.Parse(logtest.StartNATS(t).URL)
	check(t, err)
	refused.User = nil // NATS runs, but this replica never gets to read it
	r := startReplica(t, visibility.Config{Log: eventlog.Config{URL: refused.String()}})

	wantError(t, r.get("/api/v1/clusterqueues"), 503, "caught up")
	if got := r.get("/readyz"); got.code != http.StatusServiceUnavailable || !strings.Contains(got.body, "visibility is waiting for the log") {
		t.Errorf("/readyz answers %d: %s", got.code, got.body)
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
