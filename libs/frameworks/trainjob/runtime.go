package trainjob

import (
	"errors"
	"fmt"

	"k8s.io/utils/ptr"
)

const (
	group                 = "trainer.kubeflow.org"
	clusterRuntimeKind    = "ClusterTrainingRuntime"
	namespacedRuntimeKind = "TrainingRuntime"
)

// RuntimeOf returns which runtime the job names. One that is not cluster-scoped is in the job's namespace.
func RuntimeOf(job map[string]any) (clusterScoped bool, name string, err error) {
	var ref struct {
		APIGroup *string `json:"apiGroup"`
		Kind     *string `json:"kind"`
		Name     string  `json:"name"`
	}
	if err := decode(child(job, "spec")["runtimeRef"], &ref); err != nil {
		return false, "", fmt.Errorf("spec.runtimeRef: %w", err)
	}
	refGroup, kind := ptr.Deref(ref.APIGroup, group), ptr.Deref(ref.Kind, clusterRuntimeKind)
	switch {
	case refGroup != group || kind != clusterRuntimeKind && kind != namespacedRuntimeKind:
		return false, "", fmt.Errorf("spec.runtimeRef names kind %q of group %q; it must be a %s or %s of %s",
			kind, refGroup, namespacedRuntimeKind, clusterRuntimeKind, group)
	case ref.Name == "":
		return false, "", errors.New("spec.runtimeRef has no name")
	}
	return kind == clusterRuntimeKind, ref.Name, nil
}

// The resources that hold runtimes, in the group of TrainJobs.
const (
	Runtimes        = "trainingruntimes"
	ClusterRuntimes = "clustertrainingruntimes"
)
