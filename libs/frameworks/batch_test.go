package frameworks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func parse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func jobWithPod(t *testing.T, pod string) *batchv1.Job {
	t.Helper()
	return parse[batchv1.Job](t, "spec: {template: {spec: {"+pod+"}}}")
}

func TestAPodsTrueRequests(t *testing.T) {
	for _, c := range []struct{ name, pod, want string }{
		{"containers add up", `containers: [{resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 500m, memory: 1Gi}}}]`, "cpu=1500m memory=1Gi"},
		{"a limit stands in for a missing request", `containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 4, x.io/gpu: 2}}}]`, "cpu=1 x.io/gpu=2"},
		{"the larger of init and main", `initContainers: [{resources: {limits: {cpu: 3, memory: 1Gi}}}], containers: [{resources: {requests: {cpu: 1, memory: 2Gi}}}]`, "cpu=3 memory=2Gi"},
		{"a sidecar runs beside later init steps", `initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 3}}}]`, "cpu=4"},
		{"but not beside earlier ones", `initContainers: [{resources: {requests: {cpu: 3}}}, {restartPolicy: Always, resources: {requests: {cpu: 1}}}]`, "cpu=3"},
		{"pod-level requests replace the sum", `resources: {requests: {cpu: 8}}, containers: [{resources: {requests: {cpu: 1, x.io/gpu: 1}}}]`, "cpu=8 x.io/gpu=1"},
		{"a pod-level limit fills a gap", `resources: {limits: {cpu: 8, memory: 1Gi}}, containers: [{resources: {requests: {cpu: 1}}}]`, "cpu=1 memory=1Gi"},
		{"overhead comes last", `overhead: {cpu: 250m}, resources: {requests: {cpu: 2}}`, "cpu=2250m"},
		{"fractions round up", `containers: [{resources: {requests: {cpu: 0.0001, memory: 0.5}}}]`, "cpu=1m memory=1"},
		{"zero is zero at any scale", `containers: [{resources: {requests: {cpu: "0e999999999"}}}, {resources: {requests: {cpu: 1}}}]`, "cpu=1"},
	} {
		var got []string
		for _, r := range DescribeJob(jobWithPod(t, c.pod)).Demand.PodSets[0].Requests {
			got = append(got, r.Resource+"="+quota.Format(r.Resource, r.Amount))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAJobThatCannotBeAdmittedIsBlockedWithTheCause(t *testing.T) {
	for manifest, want := range map[string]string{
		`spec: {template: {spec: {containers: [{resources: {requests: {cpu: "1e999999999"}}}, {resources: {requests: {cpu: 1}}}]}}}`: "the total must lie between",
		`spec: {parallelism: 100000, template: {spec: {containers: [{resources: {requests: {memory: 1Pi}}}]}}}`:                      "100000 × 1Pi of memory",
		`spec: {template: {spec: {containers: [{resources: {requests: {pods: 1}}}]}}}`:                                               "reserved",
		`spec: {template: {spec: {resourceClaims: [{name: gpu}]}}}`:                                                                  "dynamic resource allocation",
		`spec: {managedBy: kueue.x-k8s.io/multikueue}`:                                                                               "MultiKueue",
		`metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}`:                                                              "Elastic",
		`spec: {template: {spec: {tolerations: [` + strings.Repeat("{key: "+strings.Repeat("k", 60)+"},", 5000) + `]}}}`:             "128 KiB",
	} {
		fact := DescribeJob(parse[batchv1.Job](t, manifest))
		if got := fact.Blocked.GetMessage(); !strings.Contains(got, want) {
			t.Errorf("%.80s: blocked with %q, want %q", manifest, got, want)
		}
		if size := proto.Size(fact); size > 2*maxMessageBytes {
			t.Errorf("%.80s: the fact takes %d bytes", manifest, size)
		}
	}
}

func TestTextThatIsNotUTF8CannotStopTheLog(t *testing.T) {
	job := jobWithPod(t, `nodeSelector: {zone: east}`)
	job.Spec.Template.Spec.NodeSelector["zone"] = "\xff"
	job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: "True", Message: "\xff"}}
	fact := DescribeJob(job)
	if _, err := proto.Marshal(fact); err != nil || !strings.Contains(fact.Blocked.GetMessage(), "UTF-8") {
		t.Errorf("got %v and %v", fact.Blocked, err)
	}
}

func TestFactsLeaveOutWhatThePodsRun(t *testing.T) {
	job := jobWithPod(t, `containers: [{image: secret, command: [secret], args: [secret], env: [{name: secret, value: secret}]}]`)
	if fact := fmt.Sprint(DescribeJob(job)); strings.Contains(fact, "secret") {
		t.Errorf("the fact is %s", fact)
	}
}

func TestPodsStillNeeded(t *testing.T) {
	for manifest, want := range map[string][2]int32{ // count, reclaimable
		`{spec: {}}`: {1, 0},
		`{spec: {parallelism: 4, completions: 10}, status: {succeeded: 6}}`:                          {4, 0},
		`{spec: {parallelism: 4, completions: 10}, status: {succeeded: 9}}`:                          {4, 3},
		`{spec: {parallelism: 10, completions: 4}, status: {succeeded: 1}}`:                          {4, 1},
		`{spec: {parallelism: 4}, status: {succeeded: 1}}`:                                           {4, 1},
		`{spec: {parallelism: 8, completions: 8}, status: {succeeded: 1, failedIndexes: "0,2-4,7"}}`: {8, 6},
	} {
		fact := DescribeJob(parse[batchv1.Job](t, manifest))
		if got := [2]int32{fact.Demand.PodSets[0].Count, append(fact.Reclaimable, 0)[0]}; got != want {
			t.Errorf("%s: count and reclaimable are %v, want %v", manifest, got, want)
		}
	}
}

func TestTheWorkloadIsNamedAsKueueNamesIt(t *testing.T) {
	// printf 'Job\nbatch\ntrain\n1234' | sha1sum
	if got := WorkloadName(Batch{parse[batchv1.Job](t, `metadata: {name: train, uid: "1234"}`)}); got != "job-train-199b9" {
		t.Errorf("got %s", got)
	}
}

var admission = &logv1.Admission{ClusterQueue: "gpus", LocalQueue: "main", PodSets: []*logv1.PodSetAssignment{{
	Name: "main", Count: 2, Grants: []*logv1.Grant{{Resource: "cpu", Flavor: "spot", PerPod: 1500}},
	NodeSelector: map[string]string{"pool": "spot", "zone": "east"},
	Tolerations:  []*logv1.Toleration{{Key: "own", Operator: "Exists"}, {Key: "spot", Operator: "Exists"}},
}}}

// storedStamp is in users' clusters, so it must stay readable for ever.
const storedStamp = `{"epoch":3,"clusterQueue":"gpus","localQueue":"main","podSets":[{"name":"main","count":2,` +
	`"grants":{"cpu":{"flavor":"spot","perPod":1500}},"injected":{"nodeSelector":{"pool":"spot"},"tolerations":[{"key":"spot","operator":"Exists"}],` +
	`"labels":["kueue.x-k8s.io/cluster-queue-name","kueue.x-k8s.io/local-queue-name","kueue.x-k8s.io/podset","usher.dev/job-uid"],` +
	`"annotations":["kueue.x-k8s.io/workload","usher.dev/job-stamp"]}}]}`

func TestAStartCanBeUndoneFromItsStamp(t *testing.T) {
	submitted := jobWithPod(t, `nodeSelector: {zone: east}, tolerations: [{key: own, operator: Exists}]`)
	untouched, started := submitted.DeepCopy(), *submitted // shares its maps, as with a cached Job

	stamp := NewStartStamp(3, admission)
	stamp.PodSets[0].Injected, _ = Inject(&started.Spec.Template, Batch{&started}, stamp.Epoch, admission, 0, nil)
	started.Annotations = map[string]string{StampAnnotation: storedStamp}

	if spec := started.Spec.Template.Spec; spec.NodeSelector["pool"] != "spot" || len(spec.Tolerations) != 2 {
		t.Errorf("the started pod has %v and %v", spec.NodeSelector, spec.Tolerations)
	}
	for what, diff := range map[string]string{
		"stamp":             cmp.Diff(storedStamp, stamp.String()),
		"restored template": cmp.Diff(&untouched.Spec, OwnSpec(&started), cmpopts.EquateEmpty()),
		"demand":            cmp.Diff(DescribeJob(untouched).Demand, DescribeJob(&started).Demand, protocmp.Transform()),
		"adopted grants":    cmp.Diff(admission.PodSets[0].Grants, StampOf(&started).Admission().PodSets[0].Grants, protocmp.Transform()),
		"cached Job":        cmp.Diff(untouched, submitted),
	} {
		if diff != "" {
			t.Errorf("the %s differs (-want +got):\n%s", what, diff)
		}
	}
}

func TestABadStampGrantsNothing(t *testing.T) {
	for _, text := range []string{
		"", "started", `{"epoch":-1}`, `{"epoch":18446744073709551615,"clusterQueue":"gpus"}`,
		strings.Replace(storedStamp, "1500", "-1500", 1), strings.Replace(storedStamp, "1500", "9000000000000000000", 1),
	} {
		job := &batchv1.Job{}
		job.Annotations = map[string]string{StampAnnotation: text}
		if stamp := StampOf(job); stamp.Epoch != 0 || stamp.HasAdmission() {
			t.Errorf("%q was read as %v", text, stamp)
		}
	}
}
