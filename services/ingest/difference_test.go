package ingest

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestAJobOutOfScopeKeepsItsQuotaWhileItsStartCanLand(t *testing.T) {
	const queued = `metadata: {resourceVersion: "5", labels: {kueue.x-k8s.io/queue-name: main}`
	fact := frameworks.DescribeJob(parse[batchv1.Job](t, queued+"}"))
	admitted := logged{fact: &logv1.Object{Version: "5", Kind: &logv1.Object_Workload{Workload: fact}}, epoch: 1, holdsQuota: true}

	for manifest, withdrawn := range map[string]bool{
		queued + "}":                         false,
		queued + "}\nspec: {parallelism: 2}": true,
		queued + "}\nstatus: {conditions: [{type: Failed, status: 'True'}]}":          true,
		queued + `, annotations: {usher.dev/stamp: '{"epoch":1,"stopped":"Early"}'}}`: true,
		`metadata: {resourceVersion: "6"}`:                                            true,
		`metadata: {resourceVersion: "4"}`:                                            false, // the cache is behind the log
	} {
		if got := withdrawal(parse[batchv1.Job](t, manifest), admitted); (got != nil) != withdrawn {
			t.Errorf("%s: got %v", manifest, got)
		}
	}
}
