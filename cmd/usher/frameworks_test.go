package main

import (
	"os"
	"strings"
	"testing"
)

func check(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(append([]string{"frameworks", "check"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestTheManualShowsWhatCheckPrints(t *testing.T) {
	t.Chdir("../..")
	const line = "examples/config.yaml examples/frameworks/simulation.yaml"
	got, err := check(t, "", strings.Fields(line)...)
	manual, _ := os.ReadFile("docs/frameworks.md")
	if err != nil || !strings.Contains(string(manual), line+"\n"+got+"```") {
		t.Errorf("got %v, and:\n%s", err, got)
	}
}

func TestCheckSaysWhatItFinds(t *testing.T) {
	const (
		pod     = `{spec: {containers: [{name: node, resources: {limits: {cpu: 2}}}]}}`
		cluster = `{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: a}, spec: {headGroupSpec: {template: ` + pod + `}`
		train   = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {runtimeRef: {name: r}, trainer: {numNodes: 3}}}`
		runtime = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, metadata: {name: r}, spec: {mlPolicy: {numNodes: 1},
			template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
			spec: {template: ` + pod + `}}}]}}}}`
	)
	for _, c := range []struct{ definition, objects, prints, fails string }{
		{"ray.io/raycluster", "\ufeff---\r\n# nothing\r\n---\r\n" + cluster + "}}\r\n", "cpu=2", ""},
		{"ray.io/raycluster", "{apiVersion: v1, kind: List, items: [" + cluster + "}}]}", "RayCluster a", ""},
		{"ray.io/raycluster", cluster + ", enableInTreeAutoscaling: true}}", "turn it off", "could not be admitted"},
		{"ray.io/rayjob", cluster + "}}", "", "no object is of the kind RayJob.ray.io; found RayCluster.ray.io"},
		{"ray.io/rayjob", "", "", "standard input holds no object"},
		{"ray.io/rayjob", "a: b", "", "document 1: it is not a Kubernetes object"},
		{"ray.io/rayjob", "a: b\na: c", "", `"a" already set`},
		{"ray.io/rayjobs", "", "", `did you mean "ray.io/rayjob"`},
		{"trainer.kubeflow.org/trainjob", train, "there is no ClusterTrainingRuntime named r", "could not be admitted"},
		{"trainer.kubeflow.org/trainjob", train + "\n---\n" + strings.ReplaceAll(runtime, "\t", " "), "cpu=6", ""},
	} {
		got, err := check(t, c.objects, c.definition, "-")
		if !strings.Contains(got, c.prints) || (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
			t.Errorf("%s: got %v, and:\n%s", c.objects, err, got)
		}
	}
}
