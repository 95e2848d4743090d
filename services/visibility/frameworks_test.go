package visibility_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const (
	jobSet       = "jobset.x-k8s.io/jobset"
	available    = logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE
	notInstalled = logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED
)

func framework(name, kind, apiVersion string, state logv1.FrameworkState, message string) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_Framework{
		Framework: &logv1.Framework{Kind: kind, ApiVersion: apiVersion, State: state, Message: message},
	}}
}

func access(name, problem string) *logv1.Object {
	return &logv1.Object{Name: name, Kind: &logv1.Object_FrameworkAccess{FrameworkAccess: &logv1.FrameworkAccess{Problem: problem}}}
}

// mixedFrameworks has one in each state.
func mixedFrameworks() []*logv1.Object {
	return []*logv1.Object{
		framework("batch/job", "Job", "batch/v1", available, ""),
		framework(jobSet, "JobSet", "jobset.x-k8s.io/v1alpha2", available, ""),
		framework("ray.io/rayjob", "RayJob", "ray.io/v1", logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN,
			`Ingest needs the rule {apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: ["get", "list", "watch"]}`),
		framework("ray.io/raycluster", "RayCluster", "ray.io/v1", logv1.FrameworkState_FRAMEWORK_STATE_STARTING, ""),
		framework("kubeflow.org/tfjob", "TFJob", "", notInstalled, "CRD tfjobs.kubeflow.org does not exist"),
		framework("kubeflow.org/mpijob", "MPIJob", "", logv1.FrameworkState_FRAMEWORK_STATE_NOT_SERVED, "Its CRD serves no version"),
		framework("kubeflow.org/jaxjob", "JAXJob", "kubeflow.org/v1", logv1.FrameworkState_FRAMEWORK_STATE_DISABLED, "Some of its jobs hold quota"),
		framework("trainer.kubeflow.org/trainjob", "TrainJob", "trainer.kubeflow.org/v1alpha1", logv1.FrameworkState_FRAMEWORK_STATE_FAILING, "The conversion webhook failed"),
		framework("workload.codeflare.dev/appwrapper", "", "", logv1.FrameworkState_FRAMEWORK_STATE_UNSUPPORTED, "Usher has no definition of it"),
	}
}

func TestFrameworksAsClientsSeeThem(t *testing.T) {
	f := newFixture(t)
	head := func(sequence, total int) string {
		return fmt.Sprintf(`"log": {"sequence": "%d", "time": %q, "ageSeconds": 0}, "total": %d`, sequence, f.now.UTC().Format(time.RFC3339), total)
	}
	wantJSON(t, f.get("/api/v1/frameworks"), `{`+head(3, 0)+`, "offset": 0, "limit": 100, "items": []}`)

	f.observe(append(mixedFrameworks(), access(jobSet, "It may not patch jobsets"), access("unheard-of", "It is not listed"))...)
	wantJSON(t, f.get("/api/v1/frameworks?offset=1&limit=1"), `{`+head(4, 9)+`, "offset": 1, "limit": 1, "items": [{
		"name": "jobset.x-k8s.io/jobset", "kind": "JobSet", "apiVersion": "jobset.x-k8s.io/v1alpha2",
		"state": "Forbidden", "message": "It may not patch jobsets"}]}`)
	wantJSON(t, f.get("/api/v1/frameworks?offset=40"), `{`+head(4, 9)+`, "offset": 40, "limit": 100, "items": []}`)

	f.observe(access(jobSet, ""), framework("zeta", "", "", 99, ""))
	var list visibilityv1.ListFrameworksResponse
	f.decode("/api/v1/frameworks", &list)
	var states []string
	for _, item := range list.Items {
		states = append(states, item.State)
	}
	want := strings.Fields("Available Available Disabled NotServed NotInstalled Starting Forbidden Failing Unsupported Unknown")
	if diff := cmp.Diff(want, states); diff != "" {
		t.Errorf("states (-want +got):\n%s", diff)
	}
}

func TestOverviewIsCalmUntilAFrameworkBreaks(t *testing.T) {
	f := burst(t)
	if got := f.get("/"); strings.Contains(got.body, "Job frameworks") {
		t.Errorf("there is a table with nothing in it:\n%s", got.body)
	}
	f.observe(framework("batch/job", "Job", "batch/v1", available, ""), framework(jobSet, "JobSet", "", notInstalled, ""))
	got := f.get("/")
	wantText(t, got, "Job frameworks", "batch/v1", ">available<", ">not installed<")
	if alarm := regexp.MustCompile(`class="(tag |notice )?(bad|warn)"`).FindString(got.body); alarm != "" {
		t.Errorf("the page has %s:\n%s", alarm, got.body)
	}

	f.observe(mixedFrameworks()...)
	wantText(t, f.get("/"), "cannot start or stop jobs of 3 frameworks", "resources: [&#34;rayjobs&#34;]",
		">starting<", ">forbidden<", ">not served<", ">failing<", ">unsupported<", ">disabled<")
}

func TestKindTellsJobsOfOneNameApart(t *testing.T) {
	f := newFixture(t)
	f.observe(clusterQueue("main", 1), localQueue("x", "default", "main", 1), framework(jobSet, "JobSet", "jobset.x-k8s.io/v1alpha2", available, ""))
	for i, name := range []string{"batch/job", jobSet, "", "example.com/thing"} {
		o := jobs("x", "train", 1, 1)[0]
		o.Uid, o.Version, o.GetWorkload().Framework = fmt.Sprint("uid", i), "1", name
		f.append(&logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
	}
	wantKinds := func(want ...string) {
		t.Helper()
		var kinds []string
		for _, w := range f.pending("/clusterqueues/main/pending").Items {
			kinds = append(kinds, w.Kind)
		}
		if diff := cmp.Diff(want, kinds); diff != "" {
			t.Errorf("kinds (-want +got):\n%s", diff)
		}
		for _, path := range []string{"/", "/clusterqueues/main", "/namespaces/x/localqueues/default"} {
			for _, kind := range want {
				wantText(t, f.get(path), "train1<small>"+kind+"</small>")
			}
		}
	}
	wantKinds("Job", "JobSet", "Workload", "example.com/thing")
	f.observe(access(jobSet, "It may not patch jobsets"))
	wantKinds("Job", "Workload", "example.com/thing")
}
