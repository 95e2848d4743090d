package logtest

import (
	"strconv"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const gib = 1 << 30

// ClusterQueue has fair sharing, and those CPUs and 64Gi of the flavor "standard".
func ClusterQueue(name string, cpus int64) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_ClusterQueue{ClusterQueue: &logv1.ClusterQueue{
		NamespaceSelector: &logv1.Selector{},
		UsageBased:        true,
		ResourceGroups: []*logv1.ResourceGroup{{
			Resources: []string{"cpu", "memory"},
			Flavors:   []*logv1.FlavorQuota{{Flavor: "standard", Nominal: []int64{cpus * 1000, 64 * gib}}},
		}},
	}}}
}

// LocalQueue returns the fact about one.
func LocalQueue(namespace, name, clusterQueue string, weight float64) *logv1.Object {
	return &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_LocalQueue{
		LocalQueue: &logv1.LocalQueue{ClusterQueue: clusterQueue, Weight: weight},
	}}
}

// Job waits in the LocalQueue "default". Its two pods ask for those CPUs and 2Gi together.
func Job(namespace, name string, cpus int64) *logv1.Object {
	return &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_Workload{Workload: &logv1.Workload{
		Framework: "batch/job", WorkloadName: "job-" + name, CreatedUnix: 1_700_000_000,
		Demand: &logv1.Demand{Queue: "default", PodSets: []*logv1.PodSet{{
			Name: "main", Count: 2, Requests: []*logv1.Request{{Resource: "cpu", Amount: cpus * 500}, {Resource: "memory", Amount: gib}},
		}}},
	}}}
}

// Jobs returns n, named prefix1 and so on.
func Jobs(namespace, prefix string, n int, cpus int64) (objects []*logv1.Object) {
	for i := range n {
		objects = append(objects, Job(namespace, prefix+strconv.Itoa(i+1), cpus))
	}
	return objects
}
