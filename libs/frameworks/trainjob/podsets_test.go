package trainjob

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"usher.dev/usher/libs/kinds"
)

func parse[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func object(t *testing.T, text string) map[string]any {
	t.Helper()
	return parse[map[string]any](t, text)
}

// load reads a runtime, with pairs of old and new text swapped in it.
func load(t *testing.T, name string, edits ...string) map[string]any {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return object(t, strings.NewReplacer(edits...).Replace(string(data)))
}

func jobPatch(manager, name, template string) string {
	return fmt.Sprintf("{manager: %s, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: %s, template: %s}]}}}}", manager, name, template)
}

func nodePatch(manager, pod string) string {
	return jobPatch(manager, node, "{spec: {template: "+pod+"}}")
}

func patched(patches ...string) string {
	return "spec: {runtimePatches: [" + strings.Join(patches, ", ") + "]}"
}

func podSets(t *testing.T, job, trainingRuntime map[string]any) []kinds.PodSet {
	t.Helper()
	inputs := []any{job, trainingRuntime}
	before := runtime.DeepCopyJSONValue(inputs)
	sets, err := PodSets(job, trainingRuntime)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(before, inputs); diff != "" {
		t.Errorf("the inputs changed:\n%s", diff)
	}
	return sets
}

// summary gives each pod set's count, less what is reclaimable, and its last container's CPU.
func summary(sets []kinds.PodSet) string {
	var parts []string
	for _, set := range sets {
		containers := set.Template.Spec.Containers
		parts = append(parts, fmt.Sprintf("%d×%s", set.Count-set.Reclaimable, containers[len(containers)-1].Resources.Requests.Cpu()))
	}
	return strings.Join(parts, " ")
}

func TestPodSetsAreCountedAndSized(t *testing.T) {
	const (
		five      = "spec: {trainer: {numNodes: 5, resourcesPerNode: {requests: {cpu: 8}}}}"
		asTrainer = "{metadata: {labels: {" + stepLabel + ": trainer}}}"
		policy    = "mlPolicy: {numNodes: 2, torch: {}}"
	)
	for _, test := range []struct {
		name, runtime string
		edits         []string
		job, want     string
	}{
		{"the runtime alone", "finetune", nil, "spec: {}", "1×500m 2×2 6×1"},
		{"torch", "finetune", nil, five, "1×500m 5×8 6×1"},
		{"jax", "finetune", []string{"torch: {}", "jax: {}"}, five, "1×500m 5×8 6×1"},
		{"xgboost", "finetune", []string{"torch: {}", "xgboost: {}"}, five, "1×500m 5×8 6×1"},
		{"flux", "finetune", []string{"torch: {}", "flux: {}"}, five, "1×500m 5×8 6×1"},
		{"a bare policy overrides parallelism", "finetune", []string{policy, "mlPolicy: {}"}, "spec: {}", "1×500m 1×2 6×1"},
		{"no policy keeps parallelism", "finetune", []string{policy, ""}, "spec: {}", "1×500m 7×2 6×1"},
		{"no policy ignores resourcesPerNode", "finetune", []string{policy, ""}, five, "1×500m 5×2 6×1"},
		{"no nodes", "finetune", nil, "spec: {trainer: {numNodes: 0}}", "1×500m 0×2 6×1"},
		{"zeros in the runtime are ones", "finetune", []string{"replicas: 3", "replicas: 0", "parallelism: 2", "parallelism: 0", "numNodes: 2", "numNodes: 0"},
			"spec: {}", "1×500m 1×2 1×1"},
		{"steps have one replica", "finetune", []string{"replicas: 1", "replicas: 4"}, "spec: {}", "1×500m 2×2 6×1"},
		{"the launcher is a node", "mpi", nil, five, "1×8 4×8"},
		{"the launcher is never alone", "mpi", nil, "spec: {trainer: {numNodes: 1}}", "1×1 1×2"},
		{"the launcher is no node", "mpi", []string{"true", "false"}, five, "1×8 5×2"},
		{"the runtime's numNodes goes to the labelled launcher", "mpi", []string{"numNodes: 1", "numNodes: 3"}, five, "3×8 4×8"},
		{"a patch makes a second trainer", "finetune", nil,
			"spec: {trainer: {numNodes: 5, resourcesPerNode: {requests: {cpu: 8}}}, runtimePatches: [" + jobPatch("a.example/b", "evaluate", asTrainer) + "]}",
			"1×500m 5×8 2×8"},
		{"a patch unmakes the trainer", "finetune", nil,
			patched(jobPatch("a.example/b", node, "{metadata: {labels: {"+stepLabel+": ''}}}")), "1×500m 7×2 6×1"},
		{"succeeded Jobs are reclaimable", "finetune", nil,
			"status: {jobsStatus: [{name: dataset-initializer, succeeded: 1}, {name: evaluate, succeeded: 2}]}", "0×500m 2×2 2×1"},
		{"impossible successes are not", "finetune", nil,
			"status: {jobsStatus: [{name: node, succeeded: 2}, {name: evaluate, succeeded: -1}, {name: gone, succeeded: 1}]}", "1×500m 2×2 6×1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := summary(podSets(t, object(t, test.job), load(t, test.runtime, test.edits...))); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestTemplatesAreMerged(t *testing.T) {
	const zoneB = "{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}"
	// Each case expects what the runtime would give by itself after the edits.
	for _, test := range []struct {
		name, job string
		edits     []string
	}{
		{"resources merge by name", "spec: {trainer: {resourcesPerNode: {requests: {cpu: 4}, limits: {nvidia.com/gpu: 8}}}}",
			[]string{"{cpu: 2, memory: 8Gi}", "{cpu: 4, memory: 8Gi}, limits: {nvidia.com/gpu: 8}"}},
		{"maps merge, and the later patch wins", patched(
			nodePatch("a.example/b", "{metadata: {labels: {run: x}}, spec: {nodeSelector: {disk: hdd, pool: a}}}"),
			nodePatch("a.example/c", "{spec: {nodeSelector: {pool: b}}}")),
			[]string{"team: vision", "team: vision, run: x", "disk: ssd", "disk: hdd, pool: b"}},
		{"tolerations are replaced", patched(nodePatch("a.example/b", "{spec: {tolerations: [{key: spot, operator: Exists}]}}")), []string{"key: gpu", "key: spot"}},
		{"empty fields change nothing", patched(nodePatch("a.example/b", "{spec: {tolerations: [], affinity: {nodeAffinity: {}}, containers: [{name: node}]}}")), nil},
		{"required terms are replaced", patched(nodePatch("a.example/b", "{spec: {affinity: "+zoneB+"}}")), []string{"values: [a]", "values: [b]"}},
		{"the placement is ignored", patched(nodePatch(manager, "{metadata: {creationTimestamp: null}, spec: {nodeSelector: {pool: a}, schedulingGates: [{name: g}]}}")), nil},
		{"so is the one that Kueue leaves empty", patched("{manager: " + manager + ", time: '2026-01-01T00:00:00Z', trainingRuntimeSpec: {template: {spec: {}}}}"), nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, want := podSets(t, object(t, test.job), load(t, "finetune")), podSets(t, object(t, "spec: {}"), load(t, "finetune", test.edits...))
			if diff := cmp.Diff(want[1].Template, got[1].Template); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestFluxAddsAnInitContainer(t *testing.T) {
	sets := podSets(t, object(t, "spec: {trainer: {}}"), load(t, "finetune", "torch: {}", "flux: {}"))
	if got := sets[1].Template.Spec.InitContainers; len(got) != 1 || got[0].Name != fluxInstaller {
		t.Errorf("got init containers %v", got)
	}
}

func TestPodSetsRefuses(t *testing.T) {
	for _, test := range []struct {
		name      string
		edits     []string
		job, want string
	}{
		{"no replicated jobs", []string{"replicatedJobs", "other"}, "{}", "has 0 replicated jobs"},
		{"too many", []string{"replicatedJobs:", "replicatedJobs:" + strings.Repeat("\n        - {}", 16)}, "{}", "has 19 replicated jobs"},
		{"a name twice", []string{"name: evaluate", "name: node"}, "{}", "two replicated jobs named node"},
		{"capitals", []string{"name: evaluate", "name: Evaluate"}, "{}", "DNS label"},
		{"negative replicas", []string{"replicas: 3", "replicas: -3"}, "{}", "-3 replicas"},
		{"a product that overflows", []string{"replicas: 3", "replicas: 2000000000"}, "{}", "more than 2147483647 pods"},
		{"a sum that overflows", nil, "spec: {trainer: {numNodes: 2147483647}}", "more than 2147483647 pods"},
		{"a count that would wrap", nil, "spec: {trainer: {numNodes: 4294967297}}", "numNodes"},
		{"negative nodes", nil, "spec: {trainer: {numNodes: -1}}", "numNodes is -1"},
		{"a wrong type", nil, "spec: {runtimePatches: [7]}", "reading the TrainJob"},
		{"a costly quantity in the runtime", []string{"500m", `"1e-999999999"`}, "{}", "out of range"},
		{"one in the job", nil, `spec: {trainer: {resourcesPerNode: {limits: {cpu: "1e999999999"}}}}`, "out of range"},
		{"one in a patch", nil, patched(nodePatch("a.example/b", `{spec: {volumes: [{name: v, emptyDir: {sizeLimit: "1e-999999999"}}]}}`)), "out of range"},
		{"a patch that adds a job", nil, patched(jobPatch("a.example/b", "extra", "{}")), "which the runtime lacks"},
		{"or a container", nil, patched(nodePatch("a.example/b", "{spec: {initContainers: [{name: extra}]}}")), `no container "extra"`},
		{"a merge directive", nil, patched(jobPatch("a.example/b", node, "{metadata: {labels: {$patch: replace}}}")), "directives"},
		{"no room for a placement", nil, patched(strings.Repeat("{manager: a.example/b}, ", 15) + "{}"), "leaves none"},
		{"a placement that relabels a Job", nil, patched(jobPatch(manager, node, "{metadata: {labels: {"+stepLabel+": x}}}")), "may not set " + jobsPath + ".template.metadata.labels"},
		{"or has a container", nil, patched(nodePatch(manager, "{spec: {containers: [{name: node}]}}")), "spec.containers.name"},
	} {
		t.Run(test.name, func(t *testing.T) {
			sets, err := PodSets(object(t, test.job), load(t, "finetune", test.edits...))
			if sets != nil || err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %d pod sets and error %v, want %q", len(sets), err, test.want)
			}
		})
	}
}

// Every value of a job and its runtime takes each JSON type in turn.
func TestWrongTypesDoNotPanic(t *testing.T) {
	trainingRuntime := load(t, "finetune")
	job := object(t, "spec: {runtimeRef: {name: finetune}, trainer: {numNodes: 2, resourcesPerNode: {limits: {cpu: 1}}}, runtimePatches: ["+
		nodePatch("a.example/b", "{spec: {affinity: {podAffinity: {}}, containers: [{name: node}]}}")+", "+nodePatch(manager, "{spec: {nodeSelector: {a: b}}}")+"]}")
	var visit func(value any, set func(any))
	visit = func(value any, set func(any)) {
		for _, wrong := range []any{nil, "x", int64(-1), 0.5, true, []any{nil}, map[string]any{}} {
			set(wrong)
			_, _, _ = RuntimeOf(job)
			sets, _ := PodSets(job, trainingRuntime)
			SetPlacement(runtime.DeepCopyJSON(job), NewPlacement(sets, sets))
			SetPlacement(runtime.DeepCopyJSON(job), nil)
		}
		set(value)
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				visit(item, func(v any) { value[key] = v })
			}
		case []any:
			for i, item := range value {
				visit(item, func(v any) { value[i] = v })
			}
		}
	}
	visit([]any{job, trainingRuntime}, func(any) {})
	if _, err := PodSets(nil, nil); err == nil {
		t.Error("nothing has pod sets")
	}
	SetPlacement(nil, NewPlacement(nil, nil))
}
