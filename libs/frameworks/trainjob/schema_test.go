package trainjob

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestMisfit(t *testing.T) {
	withPod := func(pod string) string {
		job := "{properties: {name: {}, template: {properties: {spec: {properties: {template: {properties: " + pod + "}}}}}}}"
		runtime := "{properties: {template: {properties: {spec: {properties: {replicatedJobs: {items: " + job + "}}}}}}}"
		return "{properties: {runtimePatches: {items: {properties: {manager: {}, trainingRuntimeSpec: " + runtime + "}}}}}"
	}
	const podSpec = "spec: {properties: {nodeSelector: {}, tolerations: {}}}"
	for _, test := range []struct{ name, spec, want string }{
		{"complete", withPod("{metadata: {properties: {labels: {}, annotations: {}}}, " + podSpec + "}"), ""},
		{"schemaless", "{x-kubernetes-preserve-unknown-fields: true}", ""},
		{"an older Trainer", "{properties: {podTemplateOverrides: {}}}", "has no spec.runtimePatches,"},
		{"metadata that would be pruned", withPod("{metadata: {type: object}, " + podSpec + "}"), "template.metadata.labels,"},
	} {
		schema := parse[apiextensionsv1.JSONSchemaProps](t, "properties: {spec: "+test.spec+"}")
		if got := Misfit(&schema); (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
	if Misfit(nil) == "" {
		t.Error("no schema fits")
	}
}
