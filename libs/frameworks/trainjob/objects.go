package trainjob

import "k8s.io/apimachinery/pkg/util/json"

// The types below hold the fields that bear on admission. Whatever may contain a quantity
// stays raw until podTemplate has checked it.

type trainJob struct {
	Spec struct {
		Trainer struct {
			NumNodes         *int32         `json:"numNodes"`
			ResourcesPerNode map[string]any `json:"resourcesPerNode"`
		} `json:"trainer"`
		RuntimePatches []runtimePatch `json:"runtimePatches"`
	} `json:"spec"`
	Status struct {
		JobsStatus []struct {
			Name      string `json:"name"`
			Succeeded int32  `json:"succeeded"`
		} `json:"jobsStatus"`
	} `json:"status"`
}

type runtimePatch struct {
	Manager string      `json:"manager"`
	Spec    runtimeSpec `json:"trainingRuntimeSpec"`
}

// runtimeSpec also serves for a patch, which has a subset of its fields.
type runtimeSpec struct {
	MLPolicy *mlPolicy `json:"mlPolicy"`
	Template struct {
		Spec struct {
			ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
		} `json:"spec"`
	} `json:"template"`
}

// mlPolicy leaves out Torch, JAX and XGBoost, which size their pods as a bare policy does.
type mlPolicy struct {
	NumNodes int32 `json:"numNodes"`
	MPI      *struct {
		RunLauncherAsNode bool `json:"runLauncherAsNode"`
	} `json:"mpi"`
	Flux *struct{} `json:"flux"`
}

func (p *mlPolicy) isMPI() bool          { return p != nil && p.MPI != nil }
func (p *mlPolicy) isFlux() bool         { return p != nil && p.Flux != nil }
func (p *mlPolicy) launcherIsNode() bool { return p.isMPI() && p.MPI.RunLauncherAsNode }

type replicatedJob struct {
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
	Template struct {
		Metadata struct {
			Labels map[string]string `json:"labels"`
		} `json:"metadata"`
		Spec struct {
			Parallelism int32          `json:"parallelism"`
			Template    map[string]any `json:"template"`
		} `json:"spec"`
	} `json:"template"`
}

// decode goes through JSON because the unstructured converter wraps an integer that is too
// large for its field. The result shares no memory with raw.
func decode(raw, into any) error {
	data, err := json.Marshal(raw)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// child returns the object in a field, or nil if something else is there.
func child(object map[string]any, field string) map[string]any {
	found, _ := object[field].(map[string]any)
	return found
}
