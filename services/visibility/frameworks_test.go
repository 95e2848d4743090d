package visibility_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"usher.dev/usher/libs/eventlog/logtest"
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

func frameworkAccess(name, problem string) *logv1.Object {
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
	f.Observe(mixedFrameworks()[1], frameworkAccess(jobSet, "It may not patch jobsets"), frameworkAccess("unheard-of", "It is not listed"))
	wantJSON(t, f.get("/api/v1/frameworks"), `{`+f.logJSON()+`, "items": [{
		"name": "jobset.x-k8s.io/jobset", "kind": "JobSet", "apiVersion": "jobset.x-k8s.io/v1alpha2",
		"state": "Forbidden", "message": "It may not patch jobsets"}]}`)

	f.Observe(mixedFrameworks()...)
	f.Observe(frameworkAccess(jobSet, ""), framework("zeta", "", "", 99, ""))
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

func TestKindTellsJobsOfOneNameApart(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 1), logtest.LocalQueue("x", "default", "main", 1), framework(jobSet, "JobSet", "jobset.x-k8s.io/v1alpha2", available, ""))
	for i, name := range []string{"batch/job", jobSet, "", "example.com/thing"} {
		o := logtest.Jobs("x", "train", 1, 1)[0]
		o.Uid, o.Version, o.GetWorkload().Framework = fmt.Sprint("uid", i), "1", name
		f.Append(&logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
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
	}
	wantKinds("Job", "JobSet", "Workload", "example.com/thing")
	f.Observe(frameworkAccess(jobSet, "It may not patch jobsets"))
	wantKinds("Job", "Workload", "example.com/thing", "JobSet")
}
