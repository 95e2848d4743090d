package conversion

import "fmt"

const (
	v1beta1 = "kueue.x-k8s.io/v1beta1"
	v1beta2 = "kueue.x-k8s.io/v1beta2"
)

// kinds has those that crds.NeedsConversion names. Up is towards v1beta2. Neither direction
// removes the fields that the other version lacks, because the API server prunes them.
var kinds = map[string]struct{ up, down func(object) error }{
	"ClusterQueue": {clusterQueueUp, clusterQueueDown},
	"LocalQueue":   {renameStatus("flavorUsage", "flavorsUsage"), renameStatus("flavorsUsage", "flavorUsage")},
	"Workload":     {workloadUp, workloadDown},
}

// convert edits o in place.
func convert(o object, to string) error {
	kind, known := kinds[o.text("kind")]
	switch from := o.text("apiVersion"); {
	case known && from == to:
		return nil
	case known && from == v1beta1 && to == v1beta2:
		o["apiVersion"] = to
		return kind.up(o)
	case known && from == v1beta2 && to == v1beta1:
		o["apiVersion"] = to
		return kind.down(o)
	default:
		return fmt.Errorf("this webhook does not convert that kind from %q to %q", from, to)
	}
}

func renameStatus(from, to string) func(object) error {
	return func(o object) error {
		o.child("status").rename(from, to)
		return nil
	}
}
