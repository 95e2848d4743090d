// Package rights says what each service needs of Kubernetes. Admission needs nothing.
//
// `usher dev` grants all of it to one account, the Helm chart grants each part to its own, and
// `usher doctor` checks it.
package rights

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks/trainjob"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
)

// FrontProxyReader is the Role in kube-system that visibility must be bound to. Kueue's visibility
// API learns from a ConfigMap there how to recognise the API server.
const FrontProxyReader = kube.FrontProxySettings + "-reader"

var (
	read       = []string{"get", "list", "watch"}
	kueueGroup = kueue.SchemeGroupVersion.Group
	armada     = queues.Resource
)

// Ingest only reads, so its rights are the same in observe mode.
func Ingest(settings *config.Config) []rbacv1.PolicyRule {
	rules := append(watched(settings.Frameworks),
		allow(read, "", "limitranges", "namespaces", "pods"),
		allow(read, "node.k8s.io", "runtimeclasses"),
		allow(read, "scheduling.k8s.io", "priorityclasses"),
		allow(read, kueueGroup, "workloadpriorityclasses"),
		only(settings.KueueLease, allow(read, "coordination.k8s.io", "leases")),
	)
	for _, framework := range []string{config.LeaderWorkerSets, config.StatefulSets} {
		if owners := podgroup.Resource(framework); settings.Gates(framework) {
			rules = append(rules, allow(read, owners.Group, owners.Resource))
		}
	}
	return rules
}

// Visibility asks who its callers are, and what they may see. See also FrontProxyReader.
func Visibility() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow([]string{"create"}, "authentication.k8s.io", "tokenreviews"),
		allow([]string{"create"}, "authorization.k8s.io", "subjectaccessreviews"),
	}
}

// QueueSync is the only service that writes. It does not run in observe mode.
func QueueSync(settings *config.Config) []rbacv1.PolicyRule {
	rules := append(watched(settings.Frameworks),
		// Asking for this one tells whether the API server is alive.
		only("kube-system", allow([]string{"get"}, "", "namespaces")),
		allow([]string{"create"}, "", "events"),
		allow([]string{"patch"}, "batch", "jobs/status"),
		allow([]string{"create", "update", "patch", "delete"}, kueueGroup, "workloads"),
		allow([]string{"update", "patch"}, kueueGroup, "workloads/status"),
		allow([]string{"update"}, kueueGroup, "clusterqueues/status", "cohorts/status", "localqueues/status"),
		// For their finalizers.
		allow([]string{"patch"}, kueueGroup, "admissionchecks", "clusterqueues", "resourceflavors"),
		allow([]string{"patch"}, armada.Group, armada.Resource, armada.Resource+"/status"),
	)
	if len(settings.Gated) > 0 {
		rules = append(rules,
			allow(append([]string{"patch", "delete"}, read...), "", "pods"),
			allow([]string{"patch"}, "", "pods/status"),
			allow([]string{"update"}, "", "pods/finalizers"))
	}
	for _, kind := range withBatchJobs(settings.Frameworks) {
		rules = append(rules,
			// A deactivated job is deleted when its retention ends.
			allow([]string{"patch", "delete"}, kind.Group, kind.Plural),
			// Some clusters ask for this before a Workload may block the deletion of the job that owns it.
			allow([]string{"update"}, kind.Group, kind.Plural+"/finalizers"))
	}
	return rules
}

// watched is what both ingest and queue-sync keep in their caches.
func watched(frameworks []*kinds.Definition) []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		allow([]string{"list", "watch"}, "apiextensions.k8s.io", "customresourcedefinitions"),
		allow(read, kueueGroup, "admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads"),
		allow(read, armada.Group, armada.Resource),
	}
	for _, kind := range frameworks {
		if !kind.HasPodSets() {
			rules = append(rules, allow(read, kind.Group, trainjob.ClusterRuntimes, trainjob.Runtimes))
		}
	}
	for _, kind := range withBatchJobs(frameworks) {
		rules = append(rules, allow(read, kind.Group, kind.Plural))
	}
	return rules
}

func withBatchJobs(frameworks []*kinds.Definition) []*kinds.Definition {
	return slices.Concat([]*kinds.Definition{{Group: "batch", Plural: "jobs"}}, frameworks)
}

func allow(verbs []string, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources}
}

func only(name string, rule rbacv1.PolicyRule) rbacv1.PolicyRule {
	rule.ResourceNames = []string{name}
	return rule
}
