package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/services/visibility/manifest"
)

const settingsFile = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: usher-system
managedJobsNamespaceSelector: {matchExpressions: [{key: "off", operator: DoesNotExist}]}
integrations: {frameworks: [batch/job, statefulset, jobset.x-k8s.io/jobset, trainer.kubeflow.org/trainjob]}
resources:
  transformations: [{input: example.com/half, strategy: Replace, outputs: {cpu: 500m}}]
`

// In a manifest, ~ stands for Kueue's prefix and POD for a template that asks for one CPU.
var shorthand = strings.NewReplacer("~", "kueue.x-k8s.io/", "POD", `{spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}`)

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n%s\n---\n", apiVersion, kind, metadata, rest)
}

const labelled = "name: j, labels: {~queue-name: q}"

func job(metadata, spec string) string {
	return object("batch/v1", "Job", metadata, "spec: {"+spec+"}")
}

func withPod(spec string) string { return job(labelled, "template: {spec: {"+spec+"}}") }

// outcome is a submission on one line.
func outcome(text, namespace string, settings *config.Config) string {
	m, err := manifest.Parse(shorthand.Replace(text), namespace, settings)
	if err != nil {
		return "error: " + err.Error()
	}
	submission, err := m.Submit(manifest.Namespace{Labels: map[string]string{m.Namespace: ""}, HasDefaultQueue: m.Namespace == "defaulted"})
	switch {
	case err != nil:
		return "error: " + err.Error()
	case submission.Fact == nil:
		return fmt.Sprint("unmanaged: ", submission.Unmanaged, submission.Notes)
	}
	o, fact := submission.Fact, submission.Fact.GetWorkload()
	line := fmt.Sprintf("%s/%s in %q:", o.Namespace, o.Name, fact.Demand.Queue)
	for i, podSet := range fact.Demand.PodSets {
		requests := podSet.Requests
		if fact.Charges != nil {
			requests = fact.Charges[i].Requests
		}
		line += fmt.Sprintf(" %s %d×", podSet.Name, podSet.Count)
		for _, request := range requests {
			line += quota.Format(request.Resource, request.Amount) + " " + request.Resource
		}
	}
	return fmt.Sprintf("%s; %s%s epoch %d running %t finished %t %s", line, fact.GetWorkloadPriorityClass(), fact.Blocked.GetMessage(),
		fact.StampEpoch, fact.Running, fact.Finished != nil, submission.Notes)
}

func TestManifests(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(settingsFile), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, _, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	plain := job(labelled, "template: POD")
	trainJob := object("trainer.kubeflow.org/v1alpha1", "TrainJob", labelled, "spec: {runtimeRef: {name: torch}, trainer: {numNodes: 3}}")
	runtime := object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "name: torch", `spec: {template: {spec: {replicatedJobs: [{name: node, replicas: 1,
  template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: POD}}}]}}}`)
	sandboxed := withPod("runtimeClassName: gvisor, containers: [{name: c}]")
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}

	for name, c := range map[string]struct{ text, namespace, want string }{
		"defaults":          {plain, "a", `a/j in "q": main 1×1 cpu;  epoch 0 running false finished false [If namespace a has LimitRanges`},
		"no namespace":      {plain, "", "tried in default"},
		"fewer completions": {job(labelled, "parallelism: 5, completions: 3, template: POD"), "a", "main 3×1 cpu"},
		"generated name":    {job("generateName: j-, namespace: b, labels: {~queue-name: q, ~priority-class: high}", "template: POD"), "", `b/j-xxxxx in "q": main 1×1 cpu; high`},
		"default queue":     {job("name: j", "template: POD"), "defaulted", `in "default"`},
		"transformed":       {withPod("containers: [{name: c, resources: {limits: {example.com/half: 3}}}]"), "a", "1×1500m cpu;"},
		"saved from the cluster": {object("batch/v1", "Job", labelled+`, uid: u, annotations: {usher.dev/stamp: '{"epoch":3}'}`,
			`spec: {suspend: false, template: POD}`+"\n"+`status: {conditions: [{type: Complete, status: "True"}]}`), "a", "epoch 0 running false finished false"},
		"JSON": {"\ufeff" + `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "annotations": {"a": "\ud83d\ude00"}},` +
			"\n\t" + `"spec": {"template": {"spec": {"containers": [{"name": "c"}]}}}}`, "defaulted", "main 1×;"},
		"a List":    {`{apiVersion: v1, kind: List, items: [{apiVersion: batch/v1, kind: Job, metadata: {` + labelled + `}, spec: {template: POD}}]}`, "a", "main 1×1 cpu"},
		"a merge":   {withPod("containers: [&c {name: c, resources: {limits: {cpu: 2}}}, {<<: *c, name: d}]"), "a", "1×4 cpu"},
		"CronJob":   {object("batch/v1", "CronJob", "name: c", "spec: {jobTemplate: {metadata: {labels: {~queue-name: q}}, spec: {parallelism: 2, template: POD}}}"), "a", `a/c in "q": main 2×1 cpu`},
		"mislabels": {object("batch/v1", "CronJob", labelled, "spec: {jobTemplate: {spec: {template: POD}}}"), "a", "put that in spec.jobTemplate.metadata.labels"},
		"Workload":  {object("~v1beta2", "Workload", "name: w", "spec: {queueName: q, podSets: [{template: POD}]}"), "a", `a/w in "q": main 1×1 cpu`},
		"v1beta1":   {object("~v1beta1", "Workload", "name: w", "spec: {priorityClassName: high, podSets: [{count: 2, template: POD}]}"), "a", "Its priority is 0"},
		"JobSet": {object("jobset.x-k8s.io/v1alpha2", "JobSet", labelled, "spec: {replicatedJobs: [{name: w, replicas: 2, template: {spec: {parallelism: 3, template: POD}}}]}"),
			"a", "w 6×1 cpu;  epoch 0 running false"},
		"TrainJob":        {trainJob + runtime, "a", "node 3×1 cpu"},
		"no runtime":      {trainJob, "a", "error: the TrainJob at line 1: its pods are in the ClusterTrainingRuntime torch"},
		"LimitRange":      {object("v1", "LimitRange", "name: l", "spec: {limits: [{type: Container, max: {cpu: 3}}]}") + withPod("containers: [{name: c}]"), "a", "1×3 cpu;  epoch 0 running false finished false []"},
		"another's range": {object("v1", "LimitRange", "name: l, namespace: b", "") + plain, "a", "the LimitRange at line 1 was left out"},
		"RuntimeClass":    {sandboxed + object("node.k8s.io/v1", "RuntimeClass", "name: gvisor", "overhead: {podFixed: {cpu: 250m}}"), "a", "1×250m cpu"},
		"no RuntimeClass": {sandboxed, "a", "overhead of RuntimeClass gvisor was not counted"},
		"blocked":         {withPod("containers: [{name: c, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]"), "a", "more cpu than its limit"},

		"no label":     {job("name: j", "template: POD"), "a", "unmanaged: it has no label"},
		"not selected": {plain, "off", "unmanaged: its namespace does not match"},
		"off limits":   {plain, "usher-system", "unmanaged: Usher manages no jobs in"},
		"gated":        {object("v1", "Service", "name: s", "") + object("apps/v1", "StatefulSet", labelled, ""), "a", "error: the StatefulSet at line 6: Usher queues this kind, and a dry run cannot read it"},
		"not enabled":  {object("ray.io/v1", "RayJob", labelled, ""), "a", "unmanaged: its configuration does not enable the kind RayJob.ray.io"},

		"empty":           {"# nothing\n---\n", "a", "error: it has no job"},
		"two jobs":        {plain + plain, "a", "error: it has both the Job at line 1 and the Job at line 6"},
		"two namespaces":  {job("name: j, namespace: b", "template: POD"), "a", `error: the Job at line 1: metadata.namespace is "b", and parameter "namespace" is "a"`},
		"no name":         {job("", "template: POD"), "a", "metadata.generateName is required"},
		"no kind":         {"\nspec: {}", "a", "line 2 is not a Kubernetes object"},
		"misspelt kind":   {object("batch/v1", "job", labelled, ""), "a", "needs apiVersion batch/v1"},
		"misspelt custom": {object("jobset.x-k8s.io/v1alpha2", "Jobset", labelled, ""), "a", "and kind JobSet"},
		"no group":        {object("v1", "Job", labelled, ""), "a", "needs apiVersion batch/v1"},
		"not a kind":      {object("~v1beta2", "Workload.", labelled, ""), "a", "cannot be the name of a kind"},
		"pasted":          {"```yaml\n" + plain, "a", "line 1: this line is a Markdown code fence"},
		"syntax":          {"a: 1\nb: c: d", "a", "not valid YAML or JSON: line 2"},
		"repeated key":    {"kind: Job\nkind: Job", "a", `line 2: the key "kind" is repeated`},
		"misspelt field":  {withPod("containers: [{name: c, resouces: {}}]"), "a", `unknown field "spec.template.spec.containers[0].resouces"`},
		"unquoted label":  {object("jobset.x-k8s.io/v1alpha2", "JobSet", "name: j, labels: {~queue-name: q, old: no}", ""), "a", "metadata.labels: expected text in quotes, found bool"},
		"quoted number":   {job(labelled, `parallelism: "2", template: POD`), "a", "spec.parallelism: expected a whole number"},
		"negative":        {job(labelled, `parallelism: -2, template: POD`), "a", "spec.parallelism must not be negative"},
		"no containers":   {job(labelled, ""), "a", "spec.template.spec.containers is required"},
		"webhook refuses": {job("name: j, labels: {~queue-name: q, ~max-exec-time-seconds: 1h}", "template: POD"), "a", "positive whole number of seconds"},
		"endless amount":  {withPod(`containers: [{name: c, resources: {limits: {cpu: "1e-999999999"}}}]`), "a", "is out of range"},
		"many aliases":    {bomb, "a", "with its aliases written out"},
		"long aliases":    {"a: &a " + strings.Repeat("x", 1<<19) + "\nb: [*a, *a, *a, *a]", "a", "with its aliases written out"},
		"large JSON":      {"[" + strings.Repeat("0,", 20_000) + "0]", "a", "over 20000 values"},
		"many pod sets":   {object("~v1beta2", "Workload", "name: w", "spec: {podSets: ["+strings.Repeat("{},", 19)+"]}"), "a", "from 1 to 18"},
		"own alias":       {"a: &a [*a]", "a", "nested over 64 deep"},
		"many documents":  {plain + strings.Repeat(object("v1", "ConfigMap", "", ""), 32), "a", "over 32 objects"},
	} {
		if got := outcome(c.text, c.namespace, &settings); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s\nwant %s", name, got, c.want)
		}
	}

	settings.ManageJobsWithoutQueueName = true
	if got := outcome(job("name: j", "template: POD"), "a", &settings); !strings.HasPrefix(got, `a/j in "":`) {
		t.Errorf("with manageJobsWithoutQueueName: %s", got)
	}
}
