package frameworks

import (
	"strings"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Feature is one of Kueue's that Usher lacks, in the words that block a workload which asks for it.
type Feature string

// Topology-aware placement is not among them, since a policy decides whether it blocks.
const (
	MultiKueue Feature = "MultiKueue is not supported"
	DRA        Feature = "dynamic resource allocation is not supported"
	Elastic    Feature = "Elastic jobs are not supported"
	Prebuilt   Feature = "Prebuilt Workloads are not supported"
)

// Lacking returns the feature for want of which a workload is blocked, or nothing.
func Lacking(fact *logv1.Workload) Feature {
	for _, feature := range []Feature{MultiKueue, DRA, Elastic, Prebuilt} {
		if strings.Contains(fact.Blocked.GetMessage(), string(feature)) {
			return feature
		}
	}
	return ""
}

// Warnings tells whoever submits an object of that kind what it asks for and will not get.
func Warnings(fact *logv1.Workload, kind string) (warnings []string) {
	if fact.Blocked.GetReason() == state.ReasonInadmissible {
		warnings = append(warnings, "This "+kind+" cannot be admitted. "+fact.Blocked.Message)
	}
	if fact.WantsTopology {
		warnings = append(warnings, "Usher does not place pods by topology yet; this "+kind+" waits unless Usher runs with --topology-on-quota-alone")
	}
	return warnings
}
