package ingest

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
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
