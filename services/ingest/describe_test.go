package ingest

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func cpuQuota(fields string) string {
	return `{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, ` + fields + `}]}]}`
}

func TestAClusterQueueFromBeforeTheWebhookIsReadSafely(t *testing.T) {
	cpuGroup := cpuQuota("nominalQuota: 1")
	for spec, defect := range map[string]string{
		`resourceGroups: [` + cpuGroup + `, ` + cpuGroup + `]`:                                                           "covers cpu twice",
		`resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: [{name: memory}]}]}]`:                 "no quota for cpu",
		`namespaceSelector: {matchExpressions: [{values: [` + strings.Repeat(strings.Repeat("n", 60)+",", 9000) + `]}]}`: "256 KiB",

		`fairSharing: {weight: -1}`:                                               "weight is negative",
		`resourceGroups: [` + cpuQuota("nominalQuota: -1") + `]`:                  "negative quota or limit for cpu",
		`cohortName: c, resourceGroups: [` + cpuQuota("borrowingLimit: -1") + `]`: "negative quota or limit for cpu",
		`resourceGroups: [` + cpuQuota("lendingLimit: 0") + `]`:                   "belongs to no cohort",
	} {
		fact := describeClusterQueue(parse[kueue.ClusterQueue](t, "spec: {"+spec+"}")).GetClusterQueue()
		if !strings.Contains(fact.Defect, defect) || len(fact.ResourceGroups) > 0 || proto.Size(fact) > 1000 {
			t.Errorf("%.80s: got %.200s, want the defect %q", spec, fact, defect)
		}
	}
}

func TestQuotasFollowTheOrderOfCoveredResourcesAndAreBounded(t *testing.T) {
	fact := describeClusterQueue(parse[kueue.ClusterQueue](t, `spec: {resourceGroups: [{coveredResources: [cpu, memory, pods], flavors: [{name: f,
    resources: [{name: memory, nominalQuota: "1e999999999"}, {name: pods, nominalQuota: 0}, {name: cpu, nominalQuota: 2}]}]}]}`)).GetClusterQueue()
	if got := [3]int64(fact.ResourceGroups[0].Flavors[0].Nominal); got != [3]int64{2000, quota.MaxAmount, 0} {
		t.Errorf("got %v", got)
	}
}

func wantFact[T proto.Message](t *testing.T, got, empty T, text string) {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), empty); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, empty) {
		t.Errorf("got  %v\nwant %v", got, empty)
	}
}

func TestAClusterQueueWithEverySetting(t *testing.T) {
	wantFact(t, describeClusterQueue(parse[kueue.ClusterQueue](t, `
metadata: {annotations: {usher.dev/min-runtime: 2s, usher.dev/reserve-after: 3s}}
spec:
  cohortName: lab
  resourceGroups: [`+cpuQuota("nominalQuota: 4, borrowingLimit: 0, lendingLimit: 1500m")+`]
  preemption:
    withinClusterQueue: LowerOrNewerEqualPriority
    reclaimWithinCohort: Any
    borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 0}
  flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: MayStopSearch, preference: PreemptionOverBorrowing}
  fairSharing: {weight: 0}
  admissionChecksStrategy: {admissionChecks: [{name: budget}, {name: capacity, onFlavors: [f]}]}`)).GetClusterQueue(), &logv1.ClusterQueue{}, `
cohort: "lab" weight: 0 min_runtime_nanos: 2000000000 reserve_after_nanos: 3000000000
resource_groups {resources: "cpu" flavors {flavor: "f" nominal: 4000 borrowing_limits {key: "cpu" value: 0} lending_limits {key: "cpu" value: 1500}}}
preemption {
  within_cluster_queue: PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY reclaim_within_cohort: PREEMPTION_POLICY_ANY
  while_borrowing: true max_priority_threshold: 0
}
fungibility {avoid_borrowing: true settle_for_preemption: true prefer_preemption: true}
admission_checks {name: "budget"} admission_checks {name: "capacity" on_flavors: "f"}`)
}

func TestKueuesDefaultsAreTheLogsZeroValues(t *testing.T) {
	wantFact(t, describeClusterQueue(parse[kueue.ClusterQueue](t, `
spec:
  preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never, borrowWithinCohort: {policy: Never}}
  flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}`)).GetClusterQueue(), &logv1.ClusterQueue{}, `preemption {} fungibility {}`)
}

func TestACohort(t *testing.T) {
	wantFact(t, describeCohort(parse[kueue.Cohort](t, `
metadata: {annotations: {usher.dev/fair-sharing: usage}}
spec: {fairSharing: {weight: 500m}, resourceGroups: [`+cpuQuota("nominalQuota: 4")+`]}`)).GetCohort(), &logv1.Cohort{},
		`usage_based: true weight: 0.5 resource_groups {resources: "cpu" flavors {flavor: "f" nominal: 4000}}`)

	huge := `{coveredResources: [` + strings.Repeat("n", 300<<10) + `]}`
	wantFact(t, describeCohort(parse[kueue.Cohort](t, "spec: {parentName: lab, resourceGroups: ["+huge+"]}")).GetCohort(), &logv1.Cohort{},
		`parent: "lab" defect: "its definition takes over 256 KiB, which is the limit"`)
}

func TestAnnotationsFromBeforeTheWebhook(t *testing.T) {
	annotated := func(key, value string) string { return "metadata: {annotations: {" + key + ": '" + value + "'}}" }
	long := strings.Repeat("x", 200<<10)
	for key, defect := range map[string]string{
		"usher.dev/min-runtime":   describeClusterQueue(parse[kueue.ClusterQueue](t, annotated("usher.dev/min-runtime", long))).GetClusterQueue().Defect,
		"usher.dev/reserve-after": describeClusterQueue(parse[kueue.ClusterQueue](t, annotated("usher.dev/reserve-after", "0s"))).GetClusterQueue().Defect,
		"usher.dev/fair-sharing":  describeCohort(parse[kueue.Cohort](t, annotated("usher.dev/fair-sharing", "yes"))).GetCohort().Defect,
	} {
		if !strings.Contains(defect, key) || len(defect) > 1<<10 {
			t.Errorf("%s: got the defect %.200q", key, defect)
		}
	}
	for price, want := range map[string]string{"2.5": "price: 2.5", "0": "price: 0", "NaN": ""} {
		wantFact(t, describeFlavor(parse[kueue.ResourceFlavor](t, annotated("usher.dev/price", price))).GetFlavor(), &logv1.Flavor{}, want)
	}
}

func TestAnAdmissionCheckIsActiveOnceItsControllerSaysSo(t *testing.T) {
	for conditions, want := range map[string]string{"": "", "{type: Active, status: 'False'}": "", "{type: Active, status: 'True'}": "active: true"} {
		fact := describeAdmissionCheck(parse[kueue.AdmissionCheck](t, "status: {conditions: ["+conditions+"]}"))
		wantFact(t, fact.GetAdmissionCheck(), &logv1.AdmissionCheck{}, want)
	}
}
