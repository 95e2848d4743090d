package kinds_test

import (
	"reflect"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kinds"
)

func TestBuiltinPodSets(t *testing.T) {
	const workers = "spec.workerGroupSpecs.0."
	for _, test := range []struct{ kind, edit, want string }{
		{"JobSet", "status: {}", "driver=1 workers=6"},
		{"JobSet", "spec.replicatedJobs.1.template.spec.completions: null", "driver=1 workers=12"},
		{"JobSet", "spec.replicatedJobs.1.template.spec.parallelism: null", "driver=1 workers=3"},
		{"JobSet", "spec.replicatedJobs.1.replicas: 0", "driver=1 workers=0"},
		{"JobSet", "status: {replicatedJobsStatus: [{name: workers, succeeded: 2}]}", "driver=1 workers=6-4"},
		{"JobSet", "status: {replicatedJobsStatus: [{name: driver, succeeded: 9}]}", "driver=1-1 workers=6"},
		{"MPIJob", "status: {}", "launcher=1 worker=4"},
		{"PyTorchJob", "status: {}", "master=1 worker=2"},
		{"PyTorchJob", "spec.elasticPolicy: {minReplicas: 1, maxReplicas: 8}", "master=1 worker=2"},
		{"TFJob", "status: {}", "chief=1 ps=2 worker=4"},
		{"XGBoostJob", "status: {}", "master=1 worker=2"},
		{"PaddleJob", "status: {}", "master=1 worker=2"},
		{"JAXJob", "status: {}", "worker=2"},
		{"TrainJob", "status: {}", ""},
		{"RayCluster", "status: {}", "head=1 gpus=2"},
		{"RayCluster", "spec.workerGroupSpecs: null", "head=1"},
		{"RayCluster", workers + "replicas: null", "head=1 gpus=1"},
		{"RayCluster", workers + "replicas: 9", "head=1 gpus=5"},
		{"RayCluster", workers + "minReplicas: 4", "head=1 gpus=4"},
		{"RayCluster", workers + "numOfHosts: 4", "head=1 gpus=8"},
		{"RayCluster", workers + "numOfHosts: 0", "head=1 gpus=2"},
		{"RayCluster", workers + "suspend: true", "head=1 gpus=0"},
		{"RayJob", "status: {}", "head=1 gpus=2 submitter=1?"},
		{"RayJob", "spec.submitterPodTemplate: " + pod, "head=1 gpus=2 submitter=1"},
		{"RayJob", "spec.submissionMode: HTTPMode", "head=1 gpus=2"},
		{"RayJob", "spec.submissionMode: SidecarMode", "head=1+ray-job-submitter gpus=2"},
		{"RayService", "status: {}", "head=1 gpus=2"},
	} {
		d, object := job(t, test.kind, test.edit)
		got := d.Read(object)
		if podSets(got) != test.want || !got.Suspended || got.Defect+got.Refusal != "" || got.Notes != nil {
			t.Errorf("%s with %s: got %q, want %q: %+v", test.kind, test.edit, podSets(got), test.want, got)
		}
		for _, set := range got.PodSets {
			if (set.At.Lookup(object) == nil) != set.Defaulted {
				t.Errorf("%s: %s is not at %s", test.kind, set.Name, set.At)
			}
		}
	}
}

func TestBuiltinStatus(t *testing.T) {
	const kubeflow = "MPIJob PyTorchJob TFJob XGBoostJob PaddleJob JAXJob"
	condition := func(name string) string { return `{conditions: [{type: ` + name + `, status: "True", message: why}]}` }
	for _, test := range []struct{ kinds, status, want string }{
		{kubeflow + " JobSet TrainJob RayCluster RayJob RayService", "null", ""},
		{kubeflow + " JobSet TrainJob", condition("Failed"), "failed finished why"},
		{kubeflow + " JobSet TrainJob", `{conditions: [{type: Failed, status: "False"}]}`, ""},
		{kubeflow, condition("Succeeded"), "finished why"},
		{kubeflow, condition("Running"), "ready"},
		{kubeflow, "{replicaStatuses: {Master: {}, Worker: {active: 1}}}", "active"},
		{kubeflow, "{replicaStatuses: {Worker: {succeeded: 1}}}", ""},
		{"JobSet", condition("Completed"), "finished why"},
		{"JobSet", "{replicatedJobsStatus: [{name: workers, active: 3, ready: 3}]}", "active"},
		{"JobSet", "{replicatedJobsStatus: [{name: driver, succeeded: 1}, {name: workers, active: 3, ready: 2}]}", "active"},
		{"JobSet", "{replicatedJobsStatus: [{name: driver, succeeded: 1}, {name: workers, active: 3, ready: 3}]}", "active ready"},
		{"TrainJob", condition("Complete"), "finished why"},
		{"TrainJob", "{jobsStatus: [{name: data, succeeded: 1}, {name: node, active: 1}]}", "active"},
		{"TrainJob", "{jobsStatus: [{name: data, succeeded: 1}, {name: node, active: 1, ready: 1}]}", "active ready"},
		{"RayCluster", "{head: {podName: head-1}}", "active"},
		{"RayCluster", "{state: ready}", "active ready"},
		{"RayCluster", "{state: suspended, head: {}}", ""},
		{"RayJob", "{jobDeploymentStatus: Initializing}", "active"},
		{"RayJob", "{jobDeploymentStatus: Running, rayClusterStatus: {state: ready}}", "active ready"},
		{"RayJob", "{jobDeploymentStatus: Suspending}", "active"},
		{"RayJob", "{jobDeploymentStatus: Suspended}", ""},
		{"RayJob", "{jobDeploymentStatus: Retrying, jobStatus: FAILED}", "active"},
		{"RayJob", "{jobDeploymentStatus: Complete, jobStatus: SUCCEEDED, message: why}", "finished why"},
		{"RayJob", "{jobDeploymentStatus: Complete, jobStatus: STOPPED}", "failed finished"},
		{"RayJob", "{jobDeploymentStatus: ValidationFailed, rayClusterName: c}", "active"},
		{"RayJob", "{jobDeploymentStatus: ValidationFailed, message: why}", "failed finished why"},
		{"RayService", condition("Ready"), "active ready"},
	} {
		for kind := range strings.FieldsSeq(test.kinds) {
			d, object := job(t, kind, "status: "+test.status)
			if got := d.Read(object); status(got) != test.want || got.Notes != nil {
				t.Errorf("%s with %s: got %q, want %q; notes %q", kind, test.status, status(got), test.want, got.Notes)
			}
		}
	}
}

func TestBuiltinRefusals(t *testing.T) {
	for edit, names := range map[string]string{
		"spec.managedBy: kueue.x-k8s.io/multikueue":           "JobSet TrainJob RayCluster RayJob RayService",
		"spec.runPolicy.managedBy: kueue.x-k8s.io/multikueue": "MPIJob PyTorchJob TFJob XGBoostJob PaddleJob JAXJob",
		"spec.elasticPolicy: {metrics: []}":                   "PyTorchJob",
		"spec.enableInTreeAutoscaling: true":                  "RayCluster",
		"spec.rayClusterSpec.enableInTreeAutoscaling: true":   "RayJob",
		"spec.rayClusterConfig.enableInTreeAutoscaling: true": "RayService",
		"spec.shutdownAfterJobFinishes: null":                 "RayJob",
	} {
		field, _, _ := strings.Cut(edit, ":")
		for kind := range strings.FieldsSeq(names) {
			d, object := job(t, kind, edit)
			if got := d.Read(object); !strings.HasPrefix(got.Refusal, field) || got.Defect != "" {
				t.Errorf("%s with %s: refusal %q, defect %q", kind, edit, got.Refusal, got.Defect)
			}
		}
	}
}

func TestARayJobOnAnotherClusterIsIgnored(t *testing.T) {
	d, object := job(t, "RayJob", "spec: {clusterSelector: {ray.io/cluster: shared}}")
	if got := d.Read(object); !reflect.DeepEqual(got, kinds.Reading{Ignored: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheDefaultSubmitterIsKubeRays(t *testing.T) {
	d, object := job(t, "RayJob")
	spec := d.Read(object).PodSets[2].Template.Spec
	if c := spec.Containers[0]; spec.RestartPolicy != "Never" || c.Image != "example.com/train:1" || c.Resources.Requests.Cpu().MilliValue() != 500 {
		t.Errorf("got %+v", spec)
	}
}

func TestPriorityClass(t *testing.T) {
	edits := []string{
		"spec.mpiReplicaSpecs.Worker.template.spec.priorityClassName: worker",
		"spec.mpiReplicaSpecs.Launcher.template.spec.priorityClassName: launcher",
		"spec.runPolicy.schedulingPolicy: {priorityClass: policy}",
	}
	for i, want := range []string{"", "worker", "launcher", "policy"} {
		if d, object := job(t, "MPIJob", edits[:i]...); d.Read(object).PriorityClass != want {
			t.Errorf("got %q, want %q", d.Read(object).PriorityClass, want)
		}
	}
}

func TestEveryBuiltinReadsAlikeAndChangesNothing(t *testing.T) {
	for _, d := range config.BuiltinFrameworks() {
		if !kinds.IsBuiltin(d.Group, d.Kind) || len(d.Controllers) == 0 || d.HasPodSets() == (d.Kind == "TrainJob") {
			t.Errorf("got %+v", d)
		}
		_, object := job(t, d.Kind)
		before, want := runtime.DeepCopyJSON(object), d.Read(object)
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				if !reflect.DeepEqual(d.Read(object), want) {
					t.Errorf("%s: two readings differ", d.Kind)
				}
			})
		}
		readers.Wait()
		if !reflect.DeepEqual(object, before) {
			t.Errorf("%s: the object changed", d.Kind)
		}
	}
	if kinds.IsBuiltin("example.com", "JobSet") {
		t.Error("the group does not count")
	}
}

func BenchmarkRead(b *testing.B) {
	for _, kind := range []string{"JobSet", "PyTorchJob", "RayJob"} {
		b.Run(kind, func(b *testing.B) {
			d, object := job(b, kind)
			b.ReportAllocs()
			for b.Loop() {
				d.Read(object)
			}
		})
	}
}
