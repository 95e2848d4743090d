package doctor

import (
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
)

// lack is something that Kueue does and Usher does not.
type lack struct {
	message, fix string
	// harmless is set where the objects still run within quota.
	harmless bool
}

const keepKueue = "or keep Kueue for now"

var (
	lackOf = map[frameworks.Feature]lack{
		frameworks.MultiKueue: {
			message: "Usher has no MultiKueue, so what depends on it would wait",
			fix:     "Remove those checks and spec.managedBy, " + keepKueue,
		},
		frameworks.DRA: {
			message: "Usher does not count devices claimed through DRA, so these would wait",
			fix:     "Request the devices as extended resources, " + keepKueue,
		},
		frameworks.Elastic: {
			message: "Usher has no elastic jobs, so these would wait",
			fix:     "Remove " + frameworks.ElasticAnnotation + ", " + keepKueue,
		},
		frameworks.Prebuilt: {
			message: "Usher has no prebuilt Workloads, so these would wait",
			fix:     "Remove " + frameworks.PrebuiltWorkloadLabel + ", " + keepKueue,
		},
	}
	noTopology = lack{
		message: "Usher has no topology-aware placement, so what asks for it would wait",
		fix:     "Give --topology-on-quota-alone to admit without placement, " + keepKueue,
	}
	ignoredTopology = lack{
		message:  "These ask for topology-aware placement, and would be admitted on quota alone",
		fix:      "See that their pods may run anywhere in their flavor",
		harmless: true,
	}
	noProvisioning = lack{
		message: "Usher makes no ProvisioningRequests, so the ClusterQueues with these checks would be inactive",
		fix:     "Take the checks out of the ClusterQueues, " + keepKueue,
	}
	noConcurrency = lack{
		message:  "Usher ignores concurrentAdmissionPolicy",
		fix:      "Remove it",
		harmless: true,
	}
	noGates = lack{
		message:  "Usher ignores preemptionGates",
		fix:      "Remove them",
		harmless: true,
	}
	noPods = lack{
		message: "The Configuration does not enable plain Pods, so they would run outside quota, and those that Kueue has gated would stay so",
		fix:     "List " + config.Pods + " in integrations.frameworks, and give that file with --config",
	}
	noKind = lack{
		message: "Usher does not manage these kinds, so they would run outside quota",
		fix:     "Describe the kind in integrations.definitions if it can be suspended, " + keepKueue,
	}
	notEnabled = lack{
		message: "These are of kinds that the Configuration does not enable, so they would run outside quota",
		fix:     "List the kinds in integrations.frameworks, and give that file with --config",
	}
	foreignOwner = lack{
		message:  "Usher would admit these Workloads, and leave it to their owners to start and stop the pods",
		fix:      "See that the owners' controllers do, or describe their kinds in integrations.definitions",
		harmless: true,
	}
)

// lackFor says what becomes of the objects of one of Kueue's integrations that is not enabled.
func lackFor(integration string) lack {
	switch {
	case integration == config.Pods:
		return noPods
	case config.Lacks(integration):
		return noKind
	}
	return notEnabled
}
