package webhook

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A validation is a write, with the fields that it is denied for or warned of, separated by spaces.
type validation struct {
	name           string
	old, object    string
	denied, warned string
}

func checkValidations(t *testing.T, kind schema.GroupVersionKind, tests []validation) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			response := write{kind: kind, old: test.old, object: test.object}.send(t, nil, validatePath)
			var denied, warned []string
			if !response.Allowed {
				if response.Result.Details == nil {
					t.Fatal(response.Result.Message)
				}
				for _, cause := range response.Result.Details.Causes {
					denied = append(denied, cause.Field)
				}
			}
			for _, warning := range response.Warnings {
				path, _, _ := strings.Cut(warning, ": ")
				warned = append(warned, path)
			}
			want := [][]string{strings.Fields(test.denied), strings.Fields(test.warned)}
			if diff := cmp.Diff(want, [][]string{denied, warned}, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("denied and warned of (-want +got):\n%s", diff)
			}

			// Whatever is wrong with an object, its finalizers can be removed.
			release := write{kind: kind, old: test.object + "\nmetadata: {finalizers: [a]}", object: test.object}
			if rest, found := strings.CutPrefix(test.object, "metadata: {"); found {
				release.old = "metadata: {finalizers: [a], " + rest
			}
			if response := release.send(t, nil, validatePath); !response.Allowed {
				t.Errorf("removing a finalizer: %s", response.Result.Message)
			}
		})
	}
}

// group is a resource group with the given numbers of flavors and resources, whose names start with prefix.
func group(prefix string, flavors, resources int) string {
	var covered, quotas, all string
	for i := range resources {
		covered += fmt.Sprintf("%s%d,", prefix, i)
		quotas += fmt.Sprintf("{name: %s%d, nominalQuota: 1},", prefix, i)
	}
	for i := range flavors {
		all += fmt.Sprintf("{name: %s%d, resources: [%s]},", prefix, i, quotas)
	}
	return fmt.Sprintf("{coveredResources: [%s], flavors: [%s]},", covered, all)
}

func TestClusterQueueRules(t *testing.T) {
	groups := func(groups string) string { return "spec:\n  resourceGroups: [" + groups + "]" }
	cpu := func(quota string) string {
		return groups("{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, " + quota + "}]}]}")
	}
	four := func(flavors, resources int) string {
		return group("a", flavors, resources) + group("b", flavors, resources) + group("c", flavors, resources) + group("d", flavors, resources)
	}
	const (
		quota    = "spec.resourceGroups[0].flavors[0].resources[0]"
		inCohort = "\n  cohortName: c"
		negative = "{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: -1}]}]}"
	)
	checkValidations(t, clusterQueueKind, []validation{
		{name: "valid", object: cpu("nominalQuota: 0") + "\n  namespaceSelector: {}\n  preemption: {withinClusterQueue: Never, borrowWithinCohort: {policy: Never}}"},
		{name: "negative quota", object: groups(negative), denied: quota + ".nominalQuota"},
		{name: "limits without a cohort", object: cpu("nominalQuota: 1, borrowingLimit: 1, lendingLimit: 1"), denied: quota + ".borrowingLimit " + quota + ".lendingLimit"},
		{name: "limits in a cohort", object: cpu("nominalQuota: 1, borrowingLimit: 9, lendingLimit: 1000m") + inCohort},
		{name: "negative limits", object: cpu("borrowingLimit: -1, lendingLimit: -1") + inCohort, denied: quota + ".borrowingLimit " + quota + ".lendingLimit"},
		{name: "lends more than it has", object: cpu("nominalQuota: 1, lendingLimit: 2") + inCohort, denied: quota + ".lendingLimit"},
		{name: "in two groups", object: groups(group("a", 1, 1) + group("a", 1, 1)), denied: "spec.resourceGroups[1].coveredResources[0] spec.resourceGroups[1].flavors[0].name"},
		{name: "out of order", object: groups("{coveredResources: [a, b], flavors: [{name: f, resources: [{name: b}, {name: a}]}]}"),
			denied: quota + ".name spec.resourceGroups[0].flavors[0].resources[1].name"},
		{name: "bad resource name", object: groups("{coveredResources: [a b]}"), denied: "spec.resourceGroups[0].coveredResources[0]"},
		{name: "256 flavors, 512 pairs a group", object: groups(four(64, 8))},
		{name: "257 flavors", object: groups(four(64, 1) + group("e", 1, 1)), denied: "spec.resourceGroups"},
		{name: "257 resources", object: groups(four(1, 64) + group("e", 1, 1)), denied: "spec.resourceGroups"},
		{name: "513 pairs", object: groups(group("a", 27, 19)), denied: "spec.resourceGroups[0]"},
		{name: "bad selector", object: "spec: {namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}", denied: "spec.namespaceSelector.matchExpressions[0].values"},
		{name: "check on its flavor", object: cpu("") + "\n  admissionChecksStrategy: {admissionChecks: [{name: c, onFlavors: [f]}]}"},
		{name: "check on another flavor", object: cpu("") + "\n  admissionChecksStrategy: {admissionChecks: [{name: c, onFlavors: [g]}]}",
			denied: "spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]"},
		{name: "zero weight", object: "spec: {fairSharing: {weight: 0}}"},
		{name: "small weight", object: "spec: {fairSharing: {weight: 2n}}"},
		{name: "tiny weight", object: "spec: {fairSharing: {weight: 1n}}", denied: "spec.fairSharing.weight"},
		{name: "negative weight", object: "spec: {fairSharing: {weight: -1}}", denied: "spec.fairSharing.weight"},
		{name: "preemption", object: "spec: {preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority}}}"},
		{name: "checks that only v1beta1 lets in", object: "spec: {admissionChecksStrategy: {admissionChecks: [{name: c}, {name: c}, {name: ''}]}}",
			denied: "spec.admissionChecksStrategy.admissionChecks[1].name spec.admissionChecksStrategy.admissionChecks[2].name"},
		{name: "known mode", object: "spec: {admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}}"},
		{name: "unknown mode", object: "spec: {admissionScope: {admissionMode: UsageBased}}", denied: "spec.admissionScope.admissionMode"},
		{name: "concurrent admission", object: "spec: {concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}}", warned: "spec.concurrentAdmissionPolicy"},
		{name: "an old fault moves", old: groups(group("a", 1, 1) + negative), object: groups(negative)},
		{name: "an old fault changes", old: groups(negative), object: cpu("nominalQuota: -2"), denied: quota + ".nominalQuota"},
		{name: "a fault is added", old: groups(negative), object: groups(negative) + "\n  fairSharing: {weight: -1}", denied: "spec.fairSharing.weight"},
	})
}

func TestCohortRules(t *testing.T) {
	cpu := func(quota string) string {
		return "spec:\n  resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, " + quota + "}]}]}]"
	}
	const quota, child = "spec.resourceGroups[0].flavors[0].resources[0]", "\n  parentName: p"
	checkValidations(t, cohortKind, []validation{
		{name: "empty", object: "spec: {}"},
		{name: "negative quota", object: cpu("nominalQuota: -1"), denied: quota + ".nominalQuota"},
		{name: "limits on a root", object: cpu("borrowingLimit: 1, lendingLimit: 1"), denied: quota + ".borrowingLimit " + quota + ".lendingLimit"},
		{name: "lends its children's quota", object: cpu("nominalQuota: 0, borrowingLimit: 1, lendingLimit: 5") + child},
		{name: "negative limit", object: cpu("borrowingLimit: -1") + child, denied: quota + ".borrowingLimit"},
		{name: "in two groups", object: "spec: {resourceGroups: [" + group("a", 1, 1) + group("a", 1, 1) + "]}",
			denied: "spec.resourceGroups[1].coveredResources[0] spec.resourceGroups[1].flavors[0].name"},
		{name: "tiny weight", object: "spec: {fairSharing: {weight: 1n}}", denied: "spec.fairSharing.weight"},
	})
}

func TestLocalQueueRules(t *testing.T) {
	checkValidations(t, localQueueKind, []validation{
		{name: "no weight", object: "spec: {clusterQueue: c}"},
		{name: "zero weight", object: "spec: {fairSharing: {weight: 0}}"},
		{name: "negative weight", object: "spec: {fairSharing: {weight: -1m}}", denied: "spec.fairSharing.weight"},
	})
}

func TestResourceFlavorRules(t *testing.T) {
	checkValidations(t, resourceFlavorKind, []validation{
		{name: "valid", object: "spec: {nodeLabels: {a/b: c}, nodeTaints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}], tolerations: [{operator: Exists}]}"},
		{name: "bad label", object: "spec: {nodeLabels: {a: b c}}", denied: "spec.nodeLabels"},
		{name: "bad taint", object: "spec: {nodeTaints: [{key: a b, value: c d}]}", denied: "spec.nodeTaints[0].key spec.nodeTaints[0].value"},
		{name: "repeated taint", object: "spec: {nodeTaints: [{key: a, value: b}, {key: a, value: c}]}", denied: "spec.nodeTaints[1]"},
		{name: "bad tolerations", object: "spec: {tolerations: [{key: a b, value: c d}, {key: ''}]}",
			denied: "spec.tolerations[0].key spec.tolerations[0].value spec.tolerations[1].operator"},
		{name: "topology", object: "spec: {topologyName: racks}", warned: "spec.topologyName"},
	})
}

func TestAdmissionCheckRules(t *testing.T) {
	checkValidations(t, admissionCheckKind, []validation{
		{name: "of one's own", object: "spec: {controllerName: example.com/budget}"},
		{name: "MultiKueue", object: "spec: {controllerName: kueue.x-k8s.io/multikueue}", warned: "spec.controllerName"},
		{name: "provisioning", object: "spec: {controllerName: kueue.x-k8s.io/provisioning-request}", warned: "spec.controllerName"},
	})
}

func TestWorkloadRules(t *testing.T) {
	template := func(template string) string { return "spec: {podSets: [{name: main, template: " + template + "}]}" }
	const (
		pod      = "spec.podSets[0].template.spec"
		pending  = "spec: {podSets: [{name: main, count: 4}]}\nstatus:"
		reserved = pending + "\n  conditions: [{type: QuotaReserved, status: 'True'}]"
		admitted = reserved + "\n  admission: {clusterQueue: c, podSetAssignments: [{name: main, count: 4, resourceUsage: {cpu: 1, memory: 4Gi}}]}"
		count    = "status.reclaimablePods[main].count"
	)
	edit := func(object, from, to string) string { return strings.Replace(object, from, to, 1) }
	ownedBy := func(apiVersion, kind string) string {
		return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, uid: j, controller: true}]}\n", apiVersion, kind)
	}
	reclaiming := func(object string, pods int) string {
		return fmt.Sprintf("%s\n  reclaimablePods: [{name: main, count: %d}]", object, pods)
	}
	checkValidations(t, workloadKind, []validation{
		{name: "not acted on", object: "spec: {maximumExecutionTimeSeconds: 5, podSets: [{count: 2, minCount: 1, topologyRequest: {required: rack}}]}",
			warned: "spec.podSets[0].topologyRequest"},
		{name: "placed anywhere", object: "spec: {podSets: [{topologyRequest: {unconstrained: true}}]}", warned: "spec.podSets[0].topologyRequest"},
		{name: "only indexed", object: "spec: {podSets: [{topologyRequest: {podIndexLabel: index}}]}"},
		{name: "gated", object: "spec: {preemptionGates: [{name: a}]}", warned: "spec.preemptionGates"},
		{name: "made by hand for a Job", object: "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, uid: j, controller: true}]}",
			warned: "metadata.ownerReferences"},
		{name: "two minCounts", object: "spec: {podSets: [{minCount: 1}, {minCount: 1}]}", denied: "spec.podSets"},
		{name: "asks for pods", object: template("{spec: {containers: [{resources: {requests: {pods: 1}}}]}}"), denied: pod + ".containers[0].resources.requests[pods]"},
		{name: "negative amounts", object: template("{spec: {overhead: {cpu: -1}, initContainers: [{resources: {limits: {cpu: -1}}}], resources: {requests: {cpu: -1}}}}"),
			denied: pod + ".overhead[cpu] " + pod + ".initContainers[0].resources.limits[cpu] " + pod + ".resources.requests[cpu]"},
		{name: "bad metadata", object: template("{metadata: {labels: {a: b c}, annotations: {a b: c}}}"),
			denied: "spec.podSets[0].template.metadata.labels spec.podSets[0].template.metadata.annotations"},

		{name: "admitted", old: pending, object: admitted},
		{name: "evicted", old: reclaiming(admitted, 2), object: pending},
		{name: "quota without admission", old: pending, object: reserved, denied: "status.admission"},
		{name: "unknown pod set", old: pending, object: edit(admitted, "Assignments: [{name: main", "Assignments: [{name: b"), denied: "status.admission.podSetAssignments[0].name"},
		{name: "uneven usage", old: pending, object: edit(admitted, "cpu: 1", "cpu: 1001m"), denied: "status.admission.podSetAssignments[0].resourceUsage[cpu]"},
		{name: "resized while pending", old: pending, object: edit(pending, "4", "5")},
		{name: "resized with quota", old: admitted, object: edit(admitted, "4", "5"), denied: "spec.podSets"},
		{name: "admission edited", old: admitted, object: edit(admitted, "Queue: c", "Queue: d"), denied: "status.admission"},
		{name: "admission respelt", old: admitted, object: edit(admitted, "cpu: 1", "cpu: 1000m")},
		{name: "topology filled in", old: admitted, object: edit(admitted, "resourceUsage", "topologyAssignment: {levels: [rack]}, resourceUsage")},
		{name: "handed to a Job", old: admitted, object: ownedBy("batch/v1", "Job") + admitted, denied: "metadata"},
		{name: "handed to a group of pods", old: admitted, object: "metadata: {annotations: {kueue.x-k8s.io/is-group-workload: 'true'}}\n" + admitted, denied: "metadata"},
		{name: "handed to what is no job", old: admitted, object: ownedBy("v1", "ConfigMap") + admitted},

		{name: "reclaimable grows", old: reclaiming(admitted, 1), object: reclaiming(admitted, 4)},
		{name: "reclaimable too large", old: admitted, object: reclaiming(admitted, 5), denied: count},
		{name: "reclaimable repaired", old: reclaiming(admitted, 5), object: reclaiming(admitted, 4)},
		{name: "reclaimable falls", old: reclaiming(admitted, 2), object: reclaiming(admitted, 1), denied: count},
		{name: "reclaimable dropped", old: reclaiming(admitted, 2), object: admitted, denied: count},
		{name: "reclaimable of no pod set", old: admitted, object: admitted + "\n  reclaimablePods: [{name: b, count: 1}]", denied: "status.reclaimablePods[b].name"},
	})
}

func TestStatusWritesRepeatNoWarnings(t *testing.T) {
	const workload = "spec: {podSets: [{topologyRequest: {required: rack}}]}"
	if got := (write{kind: workloadKind, old: workload, object: workload, subresource: "status"}).send(t, nil, validatePath); !got.Allowed || got.Warnings != nil {
		t.Errorf("got %v", got)
	}
}

func TestUnreadableObjects(t *testing.T) {
	const good, bad = "spec: {fairSharing: {weight: 1}}", "spec: {fairSharing: {weight: '1e1.5'}}"
	for _, test := range []struct {
		old, object string
		allowed     bool
	}{{"", bad, false}, {good, bad, false}, {bad, bad, true}, {bad, good, true}} {
		if got := (write{kind: localQueueKind, old: test.old, object: test.object}).send(t, nil, validatePath); got.Allowed != test.allowed {
			t.Errorf("from %q to %q: got %v", test.old, test.object, got)
		}
	}
}
