package conversion

import (
	"cmp"
	"fmt"
)

const (
	workloadClassSource = "kueue.x-k8s.io/workloadpriorityclass"
	podClassSource      = "scheduling.k8s.io/priorityclass"

	oldRuntimeField = "accumulatedPastExexcutionTimeSeconds" // sic
	runtimeField    = "accumulatedPastExecutionTimeSeconds"
)

// classes has the group and kind that each priorityClassSource stands for.
var classes = map[string]struct{ group, kind string }{
	workloadClassSource: {"kueue.x-k8s.io", "WorkloadPriorityClass"},
	podClassSource:      {"scheduling.k8s.io", "PriorityClass"},
}

func workloadUp(workload object) error {
	spec := workload.child("spec")
	// A name without a source is that of a pod's class, as it was before there were others.
	class, known := classes[cmp.Or(spec.text("priorityClassSource"), podClassSource)]
	if !known {
		return fmt.Errorf("spec.priorityClassSource must be %q or %q", workloadClassSource, podClassSource)
	}
	if name := spec["priorityClassName"]; name != nil && name != "" {
		spec["priorityClassRef"] = map[string]any{"group": class.group, "kind": class.kind, "name": name}
	}
	delete(spec, "priorityClassName")
	delete(spec, "priorityClassSource")
	workload.child("status").rename(oldRuntimeField, runtimeField)
	for _, assignment := range topologyAssignments(workload) {
		domainsToSlices(assignment)
	}
	return nil
}

func workloadDown(workload object) error {
	if spec := workload.child("spec"); spec != nil {
		ref := spec.child("priorityClassRef")
		delete(spec, "priorityClassRef")
		// The schema's rule against changing the source under a reservation holds only where there is one, if empty.
		spec["priorityClassSource"] = ""
		for source, class := range classes {
			if ref.text("group") == class.group {
				spec["priorityClassSource"] = source
			}
		}
		if name := ref["name"]; name != nil {
			spec["priorityClassName"] = name
		}
	}
	workload.child("status").rename(runtimeField, oldRuntimeField)
	for _, assignment := range topologyAssignments(workload) {
		if err := slicesToDomains(assignment); err != nil {
			return err
		}
	}
	return nil
}

func topologyAssignments(workload object) (all []object) {
	for _, podSet := range workload.child("status").child("admission").list("podSetAssignments") {
		if assignment := asObject(podSet).child("topologyAssignment"); assignment != nil {
			all = append(all, assignment)
		}
	}
	return all
}
