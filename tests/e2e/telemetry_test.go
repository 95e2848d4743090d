package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

const traceAnnotation = "usher.dev/traceparent"

func TestTelemetry(t *testing.T) {
	t.Parallel()
	c, spans := newCluster(t), newCollector(t)
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + spans.url, "USHER_LOG_FORMAT=json"}
	dev := rig.StartDevWithEnv(t, append(env, "OTEL_BSP_SCHEDULE_DELAY=50"), c.Kubeconfig, t.TempDir(), "--without", "admission", "--config", configFile(t, fairSharing+`
metrics:
  enableClusterQueueResources: true
  localQueueMetrics: {localQueueSelector: {matchExpressions: [{key: quiet, operator: DoesNotExist}]}}
`))
	// Admission sends its spans only as it exits.
	admission := func() (*rig.Child, string) {
		address := rig.Address(t)
		child := rig.Start(t, process.Command{
			Path: rig.Usher(t), Args: []string{"serve", "admission", "--listen", address, "--snapshot-interval", "1s"},
			Env: slices.Concat(dev.Env(), env, []string{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=3600000"}),
		})
		child.AwaitReady(address)
		return child, address
	}
	first, firstAddress := admission()

	m := c.newTeam(t, 2)
	m.patchClusterQueue(`{"spec": {"cohortName": "all"}}`)
	m.addQueue("quiet")
	_, err := c.client.LocalQueues(m.name).Patch(t.Context(), "quiet", types.MergePatchType, []byte(`{"metadata": {"labels": {"quiet": ""}}}`), metav1.PatchOptions{})
	check(t, err)
	m.addArmadaQueue()
	if bystander := m.submit("bystander", unmanaged, func(job *batchv1.Job) { job.Annotations[traceAnnotation] = "mine" }); len(bystander.Annotations) > 0 {
		t.Errorf("a Job that is not Usher's has %v", bystander.Annotations)
	}
	original := m.submit("original", func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(2)) })
	m.awaitPods("original", 2)
	m.submit("copy", runFor("10ms"), func(job *batchv1.Job) { job.Annotations = original.Annotations })
	edited := m.submit("edited", func(job *batchv1.Job) { job.Annotations[traceAnnotation] = strings.Repeat("x", 10_000) })
	check(t, expect.Is(m.patchJob("edited", fmt.Sprintf(`{"metadata": {"annotations": {%q: "mine"}}}`, traceAnnotation)).Annotations[traceAnnotation], edited.Annotations[traceAnnotation]))
	m.awaitWaiting("copy", noRoom)
	m.awaitWaiting("edited", noRoom)

	// The next leader knows the waiting Jobs only from a snapshot, and admits both in one record.
	logged := sum(scrape(t, firstAddress), "usher_log_sequence")
	first.Eventually("a snapshot", func() error {
		return expect.Is(sum(scrape(t, firstAddress), "usher_snapshot_sequence") >= logged, true)
	})
	second, secondAddress := admission()
	both := scrape(t, firstAddress) + scrape(t, secondAddress)
	check(t, errors.Join(expect.Is(sum(both, "kueue_pending_workloads"), 2), expect.Is(sum(both, "kueue_admitted_workloads_total"), 1)))
	check(t, first.Stop())
	m.patchWorkload(m.workloadOf("original"), `{"spec": {"active": false}}`)
	m.awaitComplete("copy")
	m.awaitRunning("edited")

	second.Eventually("every metric that a rule or panel uses", func() (err error) {
		exported := scrape(t, dev.Address) + scrape(t, secondAddress)
		for _, name := range metricsInUse(t) {
			if !strings.Contains(exported, "\n"+name+"{") && !strings.Contains(exported, "\n"+name+" ") {
				err = errors.Join(err, fmt.Errorf("%s is not exported", name))
			}
		}
		return errors.Join(err, expect.Is(strings.Contains(exported, `name="quiet"`), false))
	})
	check(t, second.Stop())

	const start = "usher-ingest webhook, usher-ingest log waiting, usher-admission admit, usher-queue-sync start"
	for job, want := range map[string]string{
		"original": start + ", usher-ingest log running, usher-admission evict, usher-queue-sync stop",
		"copy":     start + ", usher-ingest log finished",
		"edited":   start + ", usher-ingest log running",
	} {
		trace := strings.Split(m.job(job).Annotations[traceAnnotation], "-")[1]
		m.eventually("the trace of "+job, func() error {
			return isTraceOf(job, spans.find(func(s span) bool { return s.trace == trace }), strings.Split(want, ", "))
		})
		for message, name := range map[string]string{"admitted a workload": "usher-admission admit", "started a workload": "usher-queue-sync start"} {
			ids := spans.find(func(s span) bool { return s.trace == trace && s.name == name })
			if !slices.ContainsFunc(jsonLines(t, dev.Log()+first.Log()+second.Log()), func(line map[string]any) bool {
				return line["msg"] == message && line["name"] == job && line["trace_id"] == trace && line["span_id"] == ids[len(ids)-1].id
			}) {
				t.Errorf("no line says %q with the span of %s", message, job)
			}
		}
	}
	check(t, process.Run(t.Context(), process.Command{Path: rig.Usher(t), Args: []string{"audit", "verify"}, Env: dev.Env(), Log: t.TempDir() + "/log"}))
	natsLog, err := os.ReadFile(filepath.Join(dev.DataDir, "nats", "nats.log"))
	check(t, errors.Join(err, expect.Is(len(jsonLines(t, string(natsLog))) > 0, true)))
}

// isTraceOf wants one tree, about that job alone, that has spans of those names.
func isTraceOf(job string, spans []span, names []string) (err error) {
	has := func(matches func(span) bool) bool { return slices.ContainsFunc(spans, matches) }
	for _, name := range names {
		if !has(func(s span) bool { return s.name == name }) {
			err = errors.Join(err, fmt.Errorf("it lacks %s", name))
		}
	}
	for _, s := range spans {
		if s.name != "usher-ingest webhook" && !has(func(parent span) bool { return parent.id == s.parent }) {
			err = errors.Join(err, fmt.Errorf("it lacks the parent of %s", s.name))
		}
		err = errors.Join(err, expect.Is(s.attributes["usher.job.name"], job))
	}
	return err
}

// addArmadaQueue makes a Queue resource, which is counted even though there is no Armada.
func (m *team) addArmadaQueue() {
	client, err := dynamic.NewForConfig(m.Config())
	check(m.t, err)
	_, err = client.Resource(queues.Resource).Namespace(m.name).Create(m.t.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": queues.Resource.GroupVersion().String(), "kind": queues.Kind,
		"metadata": map[string]any{"name": m.name}, "spec": map[string]any{"priorityFactor": 1},
	}}, metav1.CreateOptions{})
	check(m.t, err)
}

func scrape(t testing.TB, address string) string {
	t.Helper()
	metrics, err := rig.Get(t, "http://"+address+"/metrics")
	check(t, err)
	return metrics
}

func sum(metrics, name string) (total float64) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, name+"{") {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total += value
		}
	}
	return total
}

func jsonLines(t *testing.T, log string) (lines []map[string]any) {
	t.Helper()
	for text := range strings.Lines(log) {
		var line map[string]any
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("this line is not JSON: %s", text)
		}
		lines = append(lines, line)
	}
	return lines
}

func metricsInUse(t *testing.T) []string {
	t.Helper()
	names := regexp.MustCompile(`\b(usher|kueue|process|go)_\w+`).FindAllString(readFile(t, alertsFile)+readFile(t, "deploy/helm/usher/files/dashboard.json"), -1)
	check(t, expect.Is(len(names) > 0, true))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
