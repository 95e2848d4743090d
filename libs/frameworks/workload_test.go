package frameworks

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const ownedByJob = `ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: j, controller: true}]`

func TestWhichWorkloadsMirrorAJob(t *testing.T) {
	for metadata, want := range map[string]bool{
		``:         false,
		ownedByJob: true,
		`annotations: {usher.dev/projected: '{"jobUID":"j","priority":0}'}`:                             true, // orphaned
		`ownerReferences: [{apiVersion: example.com/v1, kind: Job, name: x, uid: j, controller: true}]`: false,
		ownedByJob + `, annotations: {usher.dev/stamp: '{"epoch":1}'}`:                                  false, // admitted first, and owned later
	} {
		if _, got := ProjectionOf(parse[kueue.Workload](t, "metadata: {"+metadata+"}")); got != want {
			t.Errorf("{%s}: got %t", metadata, got)
		}
	}
}

func TestAnEchoIsNotAnEdit(t *testing.T) {
	projected := Projected{JobUID: "j", Priority: 10}
	for spec, want := range map[string]*logv1.WorkloadEdit{
		`priority: 10, active: true`:  nil,
		`priority: 0`:                 {JobUid: "j", Priority: new(int32(0))},
		`priority: 10, active: false`: {JobUid: "j", Inactive: true},
	} {
		if got := DescribeEdit(parse[kueue.Workload](t, "spec: {"+spec+"}"), projected); !proto.Equal(got, want) {
			t.Errorf("{%s}: got %v, want %v", spec, got, want)
		}
	}
}

func TestAWorkloadWaitsIfARequestExceedsItsLimit(t *testing.T) {
	const above = `resources: {requests: {cpu: 2}, limits: {cpu: 1}}`
	for pod, blocked := range map[string]bool{
		above:                               true,
		`containers: [{` + above + `}]`:     true,
		`initContainers: [{` + above + `}]`: true,
		`resources: {requests: {cpu: 1000m, memory: 1Gi}, limits: {cpu: 1}}`: false,
		`resources: {requests: {cpu: 1}, limits: {cpu: "1e999999999"}}`:      false,
	} {
		fact := DescribeWorkload(parse[kueue.Workload](t, "spec: {podSets: [{count: 1, template: {spec: {"+pod+"}}}]}"))
		if strings.Contains(fact.Blocked.GetMessage(), "more cpu than its limit") != blocked {
			t.Errorf("%s: blocked with %v", pod, fact.Blocked)
		}
	}
}
