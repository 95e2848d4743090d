package frameworks

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// tariffOf has one LimitRange for each item, and the RuntimeClasses plain and vm.
func tariffOf(t *testing.T, resources string, items ...string) Tariff {
	t.Helper()
	classes := map[string]*nodev1.RuntimeClass{"plain": {}, "vm": parse[nodev1.RuntimeClass](t, "overhead: {podFixed: {cpu: 250m}}")}
	tariff := Tariff{Resources: *parse[config.Resources](t, resources), RuntimeClass: func(name string) *nodev1.RuntimeClass { return classes[name] }}
	var ranges []*corev1.LimitRange
	for _, item := range items {
		ranges = append(ranges, parse[corev1.LimitRange](t, "spec: {limits: [{"+item+"}]}"))
	}
	if ranges != nil {
		tariff.Limits = NewLimits(ranges)
	}
	return tariff
}

func charged(fact *logv1.Workload) string {
	text := fact.Blocked.GetMessage()
	for _, charge := range fact.Charges {
		var requests []string
		for _, r := range charge.Requests {
			requests = append(requests, fmt.Sprintf("%s=%d", r.Resource, r.Amount))
		}
		text += fmt.Sprint(requests)
	}
	return text
}

// wantCharged takes charges, the part of a message, or "" for a pod that counts as it is written.
func wantCharged(t *testing.T, tariff Tariff, pod, want string) {
	t.Helper()
	job := jobWithPod(t, pod)
	job.Spec.Suspend = new(true)
	written, fact := job.DeepCopy(), DescribeJob(job)
	tariff.Charge(fact, &job.Spec.Template.Spec)
	if got := charged(fact); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%.200s: got %q, want %q", pod, got, want)
	}
	if !equality.Semantic.DeepEqual(job, written) || !proto.Equal(fact.Demand, DescribeJob(written).Demand) {
		t.Errorf("%.200s: charging changed the Job or its demand", pod)
	}
}

func asking(requests string) string {
	return "containers: [{resources: {requests: {" + requests + "}}}]"
}

func TestRuntimeClassOverhead(t *testing.T) {
	for pod, want := range map[string]string{
		"runtimeClassName: vm":                      "[cpu=1250]",
		"runtimeClassName: vm, overhead: {cpu: 1m}": "[cpu=1250]",
		"runtimeClassName: plain":                   "",
		"runtimeClassName: absent":                  "RuntimeClass absent, which does not exist",
		// This one is too precise for an int64, so a careless sum would write to the Job.
		"runtimeClassName: vm, resources: {requests: {cpu: '10000000000.000000001'}}": "[cpu=10000000000251]",
	} {
		wantCharged(t, tariffOf(t, "{}"), asking("cpu: 1")+", "+pod, want)
	}
}

// tests/e2e compares the rules of a single LimitRange with a real API server's.
func TestLimitRanges(t *testing.T) {
	defaults := func(cpu string) string {
		return "type: Container, defaultRequest: {cpu: " + cpu + "}, default: {cpu: " + cpu + "}"
	}
	var many []string
	for i := range maxLimitedResources + 1 {
		many = append(many, fmt.Sprintf("type: Container, defaultRequest: {example.com/r%d: 1}", i))
	}
	for _, test := range []struct {
		items     []string
		pod, want string
	}{
		{[]string{defaults("2")}, asking(""), "[cpu=2000]"},
		{[]string{defaults("2")}, asking("cpu: 1"), ""},
		{[]string{defaults("2")}, "containers: [{resources: {limits: {cpu: 5}}}]", ""},
		{[]string{defaults("1"), defaults("3"), defaults("2")}, asking(""), "[cpu=3000]"},
		{[]string{defaults("3"), defaults("1") + ", max: {cpu: 2}"}, asking(""), "[cpu=1000]"},
		{[]string{"type: Container, min: {cpu: 2}", "type: Container, min: {cpu: 1}"}, asking("cpu: 1"), "cpu of at least 2"},
		{[]string{"type: PersistentVolumeClaim, min: {storage: 1Gi}"}, asking("cpu: 1"), ""},
		{[]string{defaults("'1e999999999'")}, asking(""), "the total must lie between"},
		{[]string{defaults("-1")}, asking(""), "the total must lie between"},
		{[]string{"type: Container, defaultRequest: {pods: 1}"}, asking(""), "reserved for counting"},
		{many, asking(""), "over 32 resources"},
	} {
		wantCharged(t, tariffOf(t, "{}", test.items...), test.pod, test.want)
	}
}

func TestTransformations(t *testing.T) {
	tariff := tariffOf(t, `
excludePrefixes: [free/]
transformations:
  gpu:    {outputs: {credits: 10}}
  cpu:    {outputs: {credits: 0.4}}
  slice:  {outputs: {vram: 1Ki, credits: 0.4}, multiplyBy: gpu, replace: true}
  coupon: {outputs: {credits: -15}, replace: true}
  free/a: {outputs: {credits: 1}}
  vast:   {outputs: {credits: "1e18"}}`)
	for requests, want := range map[string]string{
		"memory: 1":                     "",
		"free/a: 1":                     "[]",
		"gpu: 2, credits: 1":            "[credits=21 gpu=2]",
		"cpu: 100m":                     "[cpu=100 credits=1]",
		"cpu: 1, slice: 1":              "[cpu=1000 credits=1 vram=1024]", // the sum is rounded, not its parts
		"slice: 5, gpu: 2":              "[credits=24 gpu=2 vram=10240]",
		"gpu: 2, coupon: 1":             "[credits=5 gpu=2]",
		"gpu: 1, coupon: 1, credits: 7": "[credits=7 gpu=1]",
		"vast: 100":                     "1 × 1e+20 of credits; the total must lie between",
	} {
		wantCharged(t, tariff, asking(requests), want)
	}
}

func TestChargesOfSeveralPodSets(t *testing.T) {
	for count, want := range map[int]string{2: "[cpu=1000][cpu=1000000000000]", 1 << 30: "Pod set b counts as 1073741824 ×"} {
		w := parse[kueue.Workload](t, fmt.Sprintf(
			"spec: {podSets: [{name: a, count: 1, template: {spec: {%s}}}, {name: b, count: %d, template: {spec: {%s}}}]}", asking("cpu: 1"), count, asking("")))
		fact := DescribeWorkload(w)
		tariffOf(t, "{}", "type: Container, defaultRequest: {cpu: 1G}").Charge(fact, &w.Spec.PodSets[0].Template.Spec, &w.Spec.PodSets[1].Template.Spec)
		if got := charged(fact); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestChargesAreBoundedInSize(t *testing.T) {
	var outputs strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&outputs, "example.com/r%050d: 1, ", i)
	}
	wantCharged(t, tariffOf(t, "transformations: {cpu: {outputs: {"+outputs.String()+"}}}"), asking("cpu: 1"), "over 128 KiB")
}

func TestTheTariffLeavesRunningAndFinishedJobsAlone(t *testing.T) {
	const template = "template: {spec: {runtimeClassName: absent, containers: [{}]}}"
	for _, manifest := range []string{
		"spec: {" + template + "}",
		"spec: {suspend: true, " + template + "}\nstatus: {conditions: [{type: Failed, status: 'True'}]}",
	} {
		job := parse[batchv1.Job](t, manifest)
		fact := DescribeJob(job)
		if tariffOf(t, "{}").Charge(fact, &job.Spec.Template.Spec); !proto.Equal(fact, DescribeJob(job)) {
			t.Errorf("%s: got %v", manifest, fact)
		}
	}
}
