package trainjob

import "testing"

func TestRuntimeOf(t *testing.T) {
	for _, test := range []struct {
		ref           string
		clusterScoped bool
		// name is empty where an error is due.
		name string
	}{
		{"{name: a}", true, "a"},
		{"{name: a, kind: TrainingRuntime}", false, "a"},
		{"{name: a, kind: ClusterTrainingRuntime, apiGroup: trainer.kubeflow.org}", true, "a"},
		{"{name: a, kind: Runtime}", false, ""},
		{"{name: a, apiGroup: ''}", false, ""},
		{"{name: 1}", false, ""},
		{"null", false, ""},
	} {
		clusterScoped, name, err := RuntimeOf(object(t, "spec: {runtimeRef: "+test.ref+"}"))
		if clusterScoped != test.clusterScoped || name != test.name || (err != nil) != (test.name == "") {
			t.Errorf("%s: got %t, %q, %v", test.ref, clusterScoped, name, err)
		}
	}
}
