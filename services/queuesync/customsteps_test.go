package queuesync

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const oddPod = `{future: 1, spec: {containers: [{name: a, image: i, future: 2}], nodeSelector: {zone: east}, tolerations: [{key: own, future: 3}]}}`

func customJob(t *testing.T, data []byte) *frameworks.Custom {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		t.Fatal(err)
	}
	all := config.BuiltinFrameworks()
	i := slices.IndexFunc(all, func(d *kinds.Definition) bool { return d.Kind == object.GetKind() })
	return frameworks.NewCustom(object, all[i], nil)
}

func submittedAs(t *testing.T, apiVersion, kind, spec string) *frameworks.Custom {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(`{apiVersion: ` + apiVersion + `, kind: ` + kind + `, metadata: {name: a, uid: u, generation: 1}, spec: ` + strings.ReplaceAll(spec, "POD", oddPod) + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return customJob(t, data)
}

// on makes a plan one for that job, admitted to the pool.
func on(pool string, job *frameworks.Custom, p *plan) *plan {
	p.fact = job.Describe()
	if p.admission != nil {
		p.admission.PodSets = nil
		for _, podSet := range p.fact.Demand.PodSets {
			p.admission.PodSets = append(p.admission.PodSets, &logv1.PodSetAssignment{
				Name: podSet.Name, Count: podSet.Count, NodeSelector: map[string]string{"pool": pool}, Tolerations: []*logv1.Toleration{{Key: pool}},
			})
		}
	}
	return p
}

func applyCustom(t *testing.T, s *step, job *frameworks.Custom) (*frameworks.Custom, error) {
	t.Helper()
	body, _ := s.patch.JSON()
	patch, _ := jsonpatch.DecodePatch(body)
	before, _ := json.Marshal(job.Object)
	after, err := patch.Apply(before)
	if err != nil {
		return nil, err
	}
	patched := customJob(t, after)
	patched.SetGeneration(job.GetGeneration() + 1)
	return patched, nil
}

// takeOne fails unless exactly one write is due, and leaves the job's demand as it was.
func takeOne(t *testing.T, job *frameworks.Custom, p *plan) *frameworks.Custom {
	t.Helper()
	s := customStep(job, p)
	if s == nil {
		t.Fatalf("no write is due for %v", job.Object)
	}
	next, err := applyCustom(t, s, job)
	if err != nil || customStep(next, p) != nil || !proto.Equal(next.Describe().Demand, job.Describe().Demand) {
		t.Fatalf("%v gave %v, %v", s.patch, next, err)
	}
	return next
}

func TestAStartAndAStopLeaveACustomJobAsItWasWritten(t *testing.T) {
	for _, job := range []*frameworks.Custom{
		submittedAs(t, "kubeflow.org/v1", "TFJob", `{runPolicy: {suspend: true}, tfReplicaSpecs: {Worker: {template: POD}, Chief: {template: POD}}}`),
		submittedAs(t, "ray.io/v1", "RayService", `{suspend: true, rayClusterConfig: {suspend: true, headGroupSpec: {template: POD}}}`),
		submittedAs(t, "ray.io/v1", "RayJob", `{suspend: true, shutdownAfterJobFinishes: true,
  rayClusterSpec: {headGroupSpec: {template: POD}, workerGroupSpecs: [{groupName: w, replicas: 2, future: 4, template: POD}]}}`),
	} {
		written := job.Copy()
		started := takeOne(t, job, on("spot", job, startPlan(1)))
		text, _ := json.Marshal(started.Object["spec"])
		if started.Suspended() || strings.Count(string(text), `"pool":"spot"`) != len(job.Templates()) {
			t.Errorf("started, it is %s", text)
		}
		stopped := takeOne(t, started, on("spot", job, stopPlan()))

		// The next start may come before the restoration.
		restarted := takeOne(t, stopped, on("main", job, startPlan(3)))
		if text, _ := json.Marshal(restarted.Object["spec"]); strings.Contains(string(text), "spot") {
			t.Errorf("started again, it is %s", text)
		}
		restored := takeOne(t, stopped, on("spot", job, donePlan("Preempted")))
		if diff := cmp.Diff(written.Object["spec"], restored.Object["spec"]) + cmp.Diff(written.Object, job.Object); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnEditedDefaultTemplateIsItsOwners(t *testing.T) {
	job := submittedAs(t, "ray.io/v1", "RayJob", `{suspend: true, shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: {template: POD}}}`)
	stopped := takeOne(t, takeOne(t, job, on("spot", job, startPlan(1))), on("spot", job, stopPlan()))
	at := []string{"spec", "submitterPodTemplate", "spec", "serviceAccountName"}
	edited := stopped.DeepCopy()
	if err := unstructured.SetNestedField(edited.Object, "mine", at...); err != nil {
		t.Fatal(err)
	}
	data, _ := edited.MarshalJSON()
	restored := takeOne(t, customJob(t, data), on("spot", job, donePlan("Preempted")))
	if got := kinds.Path(at).Lookup(restored.Object); got != "mine" {
		t.Errorf("got %v", restored.Object)
	}
}

func TestAStopDoesNotReplaceAParentThatCameMeanwhile(t *testing.T) {
	const roles = `tfReplicaSpecs: {Worker: {template: POD}}`
	job := submittedAs(t, "kubeflow.org/v1", "TFJob", `{`+roles+`}`)
	stop := customStep(job, on("spot", job, stopPlan()))
	if stopped, err := applyCustom(t, stop, job); err != nil || !stopped.Suspended() {
		t.Errorf("got %v, %v", stopped, err)
	}
	if lost, err := applyCustom(t, stop, submittedAs(t, "kubeflow.org/v1", "TFJob", `{runPolicy: {backoffLimit: 3}, `+roles+`}`)); err == nil {
		t.Errorf("got %v", lost.Object)
	}
}

func TestARenamedPodSetIsRestored(t *testing.T) {
	job := submittedAs(t, "kubeflow.org/v1", "TFJob", `{runPolicy: {suspend: true}, tfReplicaSpecs: {Worker: {template: POD}}}`)
	data, _ := takeOne(t, takeOne(t, job, on("spot", job, startPlan(1))), on("spot", job, stopPlan())).MarshalJSON()
	renamed := customJob(t, []byte(strings.Replace(string(data), `"Worker"`, `"Chief"`, 1)))
	if text, _ := takeOne(t, renamed, on("spot", job, donePlan("Preempted"))).MarshalJSON(); strings.Contains(string(text), "spot") {
		t.Errorf("got %s", text)
	}
}
