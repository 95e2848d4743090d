package kinds

import (
	_ "embed" // For builtin.yaml.
	"slices"
)

// BuiltinYAML is a list of the built-in definitions. Package config parses them, as it does a user's.
//
//go:embed builtin.yaml
var BuiltinYAML string

// builtinKinds repeats what BuiltinYAML says, so that asking parses nothing. A test keeps the two alike.
var builtinKinds = map[string][]string{
	"jobset.x-k8s.io":      {"JobSet"},
	"kubeflow.org":         {"JAXJob", "MPIJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"},
	"ray.io":               {"RayCluster", "RayJob", "RayService"},
	"trainer.kubeflow.org": {"TrainJob"},
}

// IsBuiltin reports whether Usher comes with a definition of the kind.
func IsBuiltin(group, kind string) bool { return slices.Contains(builtinKinds[group], kind) }
