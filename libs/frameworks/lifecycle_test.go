package frameworks

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestWhenAJobIsReady(t *testing.T) {
	for status, want := range map[string]bool{
		`ready: 2`:               false,
		`ready: 3`:               true,
		`ready: 2, succeeded: 1`: true,
		`ready: 2, failed: 1`:    false,
		`ready: 2, uncountedTerminatedPods: {succeeded: [a]}`: true,
		`ready: 2, failedIndexes: "1"`:                        true,
	} {
		if got := DescribeJob(parse[batchv1.Job](t, "{spec: {parallelism: 5, completions: 3}, status: {"+status+"}}")).Ready; got != want {
			t.Errorf("{%s}: got %t", status, got)
		}
	}
}

// shrunk is a Job of 8 pods that was started with 4.
func shrunk(t *testing.T, original, rest string) *batchv1.Job {
	t.Helper()
	return parse[batchv1.Job](t, `{metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "2", usher.dev/stamp:
		'{"epoch":1,"clusterQueue":"gpus","podSets":[{"count":4,"original":{`+original+`}}]}'}}, `+rest+`}`)
}

func TestThePodsThatAShrunkJobStillNeeds(t *testing.T) {
	const alone, both = `"parallelism":8`, `"parallelism":8,"completions":8`
	for _, c := range []struct {
		original, rest string
		reclaimable    int32
	}{
		{alone, `spec: {parallelism: 4, completions: 8}, status: {succeeded: 5}`, 5},
		{alone, `spec: {parallelism: 4}, status: {succeeded: 1}`, 5},
		{both, `spec: {parallelism: 4, completions: 4}`, 0},
		{both, `spec: {parallelism: 4, completions: 4}, status: {succeeded: 1, completedIndexes: "2"}`, 5},
		{both, `spec: {parallelism: 4, completions: 4}, status: {succeeded: 4, completedIndexes: "3-6"}`, 5}, // three were cut off
	} {
		fact := DescribeJob(shrunk(t, c.original, c.rest))
		if podSet := fact.Demand.PodSets[0]; podSet.Count != 8 || podSet.MinCount != 2 || append(fact.Reclaimable, 0)[0] != c.reclaimable {
			t.Errorf("%s: got %v with %v reclaimable, want %d", c.rest, podSet, fact.Reclaimable, c.reclaimable)
		}
	}
}

func TestAShrunkJobThatGrowsBackHasAnotherDemand(t *testing.T) {
	describe := func(spec string) *logv1.Demand { return DescribeJob(shrunk(t, `"parallelism":8`, spec)).Demand }
	if grown := describe(`spec: {parallelism: 8}`); proto.Equal(grown, describe(`spec: {parallelism: 4}`)) || grown.PodSets[0].MinCount != 0 {
		t.Errorf("it runs 8 pods on the quota of 4, and asks for %v", grown)
	}
}

func TestVerdictsCountOnlyBesideTheirReservation(t *testing.T) {
	const (
		checks    = `admissionChecks: [{name: a, state: Ready}, {name: b, state: Pending}, {name: c, state: Retry, message: later, requeueAfterSeconds: 5}]`
		admission = `admission: {clusterQueue: gpus}, `
		start     = `{"epoch":3,"clusterQueue":"gpus"}`
	)
	given := &logv1.Verdicts{Epoch: 3, Checks: []*logv1.Verdict{
		{Check: "a", State: logv1.CheckState_CHECK_STATE_READY},
		{Check: "c", State: logv1.CheckState_CHECK_STATE_RETRY, Message: "later", RequeueAfterSeconds: 5},
	}}
	for _, c := range []struct {
		stamp, status string
		want          *logv1.Verdicts
	}{
		{start, admission + checks, given},
		{start, checks, nil},
		{``, admission + checks, nil},
		{`{"epoch":3,"stopped":"Preempted","clusterQueue":"gpus"}`, admission + checks, nil},
	} {
		w := parse[kueue.Workload](t, `{metadata: {annotations: {usher.dev/stamp: '`+c.stamp+`'}}, status: {`+c.status+`}}`)
		if got := DescribeWorkload(w).Verdicts; !proto.Equal(got, c.want) {
			t.Errorf("with the stamp %s and {%s}: got %v", c.stamp, c.status, got)
		}
	}
	if got := DescribeEdit(parse[kueue.Workload](t, `status: {`+admission+checks+`}`), Projected{Epoch: 3}); !proto.Equal(got.GetVerdicts(), given) {
		t.Errorf("for a job: got %v", got)
	}
}

func TestUpdatesThatTheLogCannotHoldAreARejection(t *testing.T) {
	for _, value := range []string{"\xff", strings.Repeat("x", maxUpdateBytes)} {
		w := parse[kueue.Workload](t, `status: {admission: {}, admissionChecks: [{name: a, state: Ready, podSetUpdates: [{name: main}]}]}`)
		w.Status.AdmissionChecks[0].PodSetUpdates[0].Annotations = map[string]string{"key": value}
		if got := verdicts(w, 1).Checks[0]; got.State != logv1.CheckState_CHECK_STATE_REJECTED || got.Updates != nil {
			t.Errorf("%.10q: got %.200v", value, got)
		}
	}
}

func TestAWorkloadIsOnlyReservedUntilItSaysAdmitted(t *testing.T) {
	for status, want := range map[string]bool{
		`{}`: false,
		`{admission: {}, conditions: [{type: Admitted, status: "False"}]}`: true,
		`{admission: {}, conditions: [{type: Admitted, status: "True"}]}`:  false,
	} {
		if got := DescribeWorkload(parse[kueue.Workload](t, "status: "+status)).OnlyReserved; got != want {
			t.Errorf("%s: got %v", status, got)
		}
	}
}
