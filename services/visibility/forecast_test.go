package visibility_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
)

func limited(job *logv1.Object, limit time.Duration) *logv1.Object {
	job.GetWorkload().MaxExecutionSeconds = int32(limit.Seconds())
	return job
}

func TestEstimateStart(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 4), logtest.LocalQueue("a", "default", "main", 1),
		limited(logtest.Job("a", "first", 4), time.Hour), limited(logtest.Job("a", "second", 4), time.Hour), logtest.Job("a", "huge", 6))
	f.Admit()
	f.Start("a", "first")
	began := f.Now
	expect := func(path, basis string, after time.Duration) {
		t.Helper()
		got := &visibilityv1.EstimateStartResponse{}
		f.decode("/api/v1/namespaces/a/workloads/"+path, got)
		if start := got.Estimate.StartTime; got.Estimate.Basis != basis || got.Log.Sequence != f.Sequence() ||
			(start == nil) != (after < 0) || start != nil && start.AsTime().Sub(began) != after {
			t.Errorf("%s: got %v, want %s after %s at record %d", path, got, basis, after, f.Sequence())
		}
	}
	expect("first/estimate", "Started", 0)
	expect("job-second/estimate", "TimeLimits", time.Hour)
	expect("huge/estimate", "Never", -1)

	// Neither a workload nor a sequence that is newer than the last forecast is answered from it.
	f.Observe(logtest.Job("a", "third", 4))
	expect("third/estimate", "TimeLimits", 2*time.Hour)
	f.Wait(10 * time.Minute)
	f.Finish("a", "first")
	expect(fmt.Sprint("second/estimate?minSequence=", f.Sequence()), "Now", 10*time.Minute)

	if got := f.get("/api/v1/namespaces/a/workloads/nothing/estimate"); got.code != http.StatusNotFound {
		t.Errorf("for a job that does not exist: %d %s", got.code, got.body)
	}
}

// dryRun tries a Job of that many pods, of one CPU each.
func (r *replica) dryRun(query, metadata string, pods int) (answer *visibilityv1.DryRunResponse, got reply) {
	r.t.Helper()
	manifest := fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: new, %s}, spec: {parallelism: %d,
		template: {spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}}}`, metadata, pods)
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.address+"/api/v1/dryrun"+query, strings.NewReader(manifest))
	check(r.t, err)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(r.t, err)
	if answer = new(visibilityv1.DryRunResponse); response.StatusCode == http.StatusOK {
		check(r.t, protojson.Unmarshal(body, answer))
	}
	return answer, reply{response.StatusCode, response.Header, string(body)}
}

// tenantGate lets the caller see one namespace.
type tenantGate string

func (g tenantGate) Scope(_ context.Context, named string, _ func() []string) (access.Scope, error) {
	if named != "" && named != string(g) {
		return access.Scope{}, status.Error(codes.PermissionDenied, "not yours")
	}
	return access.Scope{User: "tenant", Namespaces: []string{string(g)}}, nil
}

func TestDryRun(t *testing.T) {
	f := newFixture(t)
	queue := logtest.ClusterQueue("main", 8)
	queue.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	f.Observe(queue, logtest.LocalQueue("a", "default", "main", 1), logtest.LocalQueue("secret", "default", "main", 1),
		&logv1.Object{Name: "high", Kind: &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: 10}}},
		limited(logtest.Job("a", "mine", 2), time.Hour), limited(logtest.Job("secret", "secret1", 4), 2*time.Hour))
	f.Admit()
	f.Start("a", "mine")
	f.Start("secret", "secret1")
	f.Observe(limited(logtest.Job("a", "waiting", 8), time.Hour))
	tenant := startReplica(t, visibility.Config{Log: f.Config, Gate: tenantGate("a")})
	tenant.awaitSequence(f.Sequence())

	try := func(metadata string, pods int, outcome, message string) *visibilityv1.DryRunResponse {
		t.Helper()
		answer, got := tenant.dryRun("?namespace=a", metadata, pods)
		if answer.Outcome != outcome || !strings.Contains(answer.Message, message) || answer.Log.GetSequence() != f.Sequence() || strings.Contains(got.body, "secret") {
			t.Fatalf("%d pods with {%s}: want %s, saying %q and nothing secret; got %s", pods, metadata, outcome, message, got.body)
		}
		return answer
	}
	const urgent = "labels: {kueue.x-k8s.io/priority-class: high}"
	if got := try("", 2, "StartsNow", "on flavor standard"); len(got.Usage) != 1 || got.Usage[0].Usage != "2" || got.Workload.LocalQueue != "default" {
		t.Errorf("starting now: %v", got)
	}
	if got := try(`annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}`, 5, "StartsNow", "with 2 of its 5 pods"); got.AdmittedPods != 2 {
		t.Errorf("starting in part: %v", got)
	}
	if got := try(urgent, 8, "Preempts", "2 workloads"); len(got.Victims) != 1 || got.Victims[0].Name != "mine" || got.Victims[0].Phase != "Running" ||
		got.OtherVictims.GetWorkloads() != 1 || got.OtherVictims.Amounts["cpu"] != "4" {
		t.Errorf("preempting: %v", got)
	}
	if got := try("", 8, "Waits", "Not enough quota"); got.Workload.GetPositionInClusterQueue() != 1 || got.Explanation.Shortfalls[0].Missing != "6" ||
		got.Estimate.Basis != "TimeLimits" || got.Estimate.StartTime.AsTime().Sub(f.Now) != 3*time.Hour {
		t.Errorf("waiting: %v", got)
	}
	try("", 9, "Never", "at most 8")
	try(`annotations: {kueue.x-k8s.io/elastic-job: "true"}`, 1, "Never", "Elastic jobs are not supported")
	try("labels: {kueue.x-k8s.io/queue-name: typo}", 1, "Waits", "LocalQueue typo doesn't exist")
	try("labels: {kueue.x-k8s.io/priority-class: typo}", 1, "Waits", "WorkloadPriorityClass typo does not exist")

	if answer, got := f.dryRun("", "namespace: a, "+urgent, 8); len(answer.Victims) != 2 || answer.OtherVictims != nil {
		t.Errorf("for one who sees everything: %s", got.body)
	}
	if answer, got := f.dryRun("", "namespace: elsewhere", 1); answer.Outcome != "Unmanaged" {
		t.Errorf("with no queue: %s", got.body)
	}
	for _, c := range []struct {
		query, metadata string
		code            int
	}{
		{"", "namespace: a", http.StatusOK},
		{"", "namespace: secret", http.StatusForbidden},
		{"", "", http.StatusForbidden},
		{"?namespace=secret", "", http.StatusForbidden},
		{"?namespace=a", "namespace: secret", http.StatusBadRequest},
		{"?namespace=a", "}", http.StatusBadRequest},
	} {
		if _, got := tenant.dryRun(c.query, c.metadata, 1); got.code != c.code {
			t.Errorf("%q with {%s}: want %d, got %d %s", c.query, c.metadata, c.code, got.code, got.body)
		}
	}
	if got := tenant.get("/api/v1/namespaces/a/workloads/waiting/estimate"); got.code != http.StatusOK || strings.Contains(got.body, "secret") {
		t.Errorf("a tenant's own estimate: %d %s", got.code, got.body)
	}
	if got := tenant.get("/api/v1/namespaces/secret/workloads/secret1/estimate"); got.code != http.StatusForbidden {
		t.Errorf("another's estimate: %d %s", got.code, got.body)
	}
}
