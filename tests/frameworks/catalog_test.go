package frameworks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"usher.dev/usher/tests/rig"
)

// kind is what the tests know of one kind of job. None of it comes from Usher's definitions.
type kind struct {
	schema.GroupVersionKind
	// crds is where its project keeps its CRD. A custom kind's is made here.
	crds *folder
	// sample names a manifest in testdata, and podSets are what that holds.
	sample  string
	podSets map[string]podSet
	suspend string
	// size leads to a number that, raised to 4, makes the sample that many pods in all. It is
	// empty if the CRD allows no such edit.
	size  string
	grown int32
	// These are the statuses that its operator writes. A kind that runs for ever has no finished.
	active, idle, finished string
}

type podSet struct {
	Count int32
	// At is where a started job has the template, below its spec.
	At string
}

type folder struct {
	module rig.Module
	path   string
}

var (
	jobSetCRDs = &folder{rig.Module{
		Path: "sigs.k8s.io/jobset", Version: "v0.12.0", Sum: "h1:YYPuV0px8Ongq/RXmJg6V0w2UC67aiR+rCMD06vhQQQ=",
	}, "config/components/crd/bases"}
	rayCRDs = &folder{rig.Module{
		Path: "github.com/ray-project/kuberay/ray-operator", Version: "v1.8.0", Sum: "h1:SJHM2rJs9ldsfQBj1TDiYWchw3IZX20Ni4QOA0d2ZCE=",
	}, "config/crd/bases"}
	mpiCRDs = &folder{rig.Module{
		Path: "github.com/kubeflow/mpi-operator", Version: "v0.8.2", Sum: "h1:7PVtV31iX3LSVW0BqRQ64w/NYNfAgP86Bmua2OEi5lg=",
	}, "manifests/base"}
	trainingCRDs = &folder{rig.Module{
		Path: "github.com/kubeflow/training-operator", Version: "v1.9.4", Sum: "h1:MjYXzeaHGBmF47BlhCo6+Mb7ypHrVfO6vsys1ZHF56A=",
	}, "manifests/base/crds"}
	trainerCRDs = &folder{rig.Module{
		Path: "github.com/kubeflow/trainer/v2", Version: "v2.3.0", Sum: "h1:Je+e7zvTLzB4qW09J1fB7pZrqvPtWuGng2NqdN5p5QU=",
	}, "manifests/base/crds"}
)

var (
	job = kind{
		GroupVersionKind: gvk("batch/v1", "Job"), sample: "job", suspend: "suspend", size: "parallelism", grown: 4,
		podSets: map[string]podSet{"main": {2, "template"}},
		active:  "{active: 2}", idle: "{active: 0}",
		finished: fmt.Sprintf("{active: 0, startTime: %[1]s, completionTime: %[1]s, conditions: [%s, %s]}",
			someTime, condition("SuccessCriteriaMet"), condition("Complete")),
	}
	jobSet = kind{
		GroupVersionKind: gvk("jobset.x-k8s.io/v1alpha2", "JobSet"), crds: jobSetCRDs, sample: "jobset", suspend: "suspend",
		size: "replicatedJobs/1/replicas", grown: 9,
		podSets: map[string]podSet{
			"driver": {1, "replicatedJobs/0/template/spec/template"}, "workers": {6, "replicatedJobs/1/template/spec/template"},
		},
		active: jobsStatus("replicatedJobsStatus", "workers", 3), idle: jobsStatus("replicatedJobsStatus", "workers", 0),
		finished: endedBy("Completed"),
	}
	rayJob = kind{
		GroupVersionKind: gvk("ray.io/v1", "RayJob"), crds: rayCRDs, sample: "rayjob", suspend: "suspend",
		size: "rayClusterSpec/workerGroupSpecs/0/replicas", grown: 10,
		podSets: map[string]podSet{
			"head": {1, "rayClusterSpec/headGroupSpec/template"}, "workers": {6, "rayClusterSpec/workerGroupSpecs/0/template"},
			"submitter": {1, "submitterPodTemplate"},
		},
		active: "{jobDeploymentStatus: Running, jobStatus: RUNNING}", idle: "{jobDeploymentStatus: Suspended, jobStatus: null}",
		finished: "{jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}",
	}
	rayCluster = kind{
		GroupVersionKind: gvk("ray.io/v1", "RayCluster"), crds: rayCRDs, sample: "raycluster", suspend: "suspend",
		size: "workerGroupSpecs/0/replicas", grown: 7,
		podSets: map[string]podSet{
			"head": {1, "headGroupSpec/template"}, "small": {3, "workerGroupSpecs/0/template"}, "large": {2, "workerGroupSpecs/1/template"},
		},
		active: "{state: ready}", idle: "{state: suspended}",
	}
	rayService = kind{
		GroupVersionKind: gvk("ray.io/v1", "RayService"), crds: rayCRDs, sample: "rayservice", suspend: "rayClusterConfig/suspend",
		size: "rayClusterConfig/workerGroupSpecs/0/replicas", grown: 5,
		podSets: map[string]podSet{
			"head": {1, "rayClusterConfig/headGroupSpec/template"}, "workers": {2, "rayClusterConfig/workerGroupSpecs/0/template"},
		},
		active: "{conditions: [" + condition("Ready") + "], activeServiceStatus: {rayClusterStatus: {state: ready}}}",
		idle:   "{conditions: null, activeServiceStatus: {rayClusterStatus: {state: suspended}}}",
	}
	trainJob = kind{
		GroupVersionKind: gvk("trainer.kubeflow.org/v1alpha1", "TrainJob"), crds: trainerCRDs, sample: "trainjob", suspend: "suspend",
		podSets: map[string]podSet{"node": {7, "runtimePatches/1/trainingRuntimeSpec/template/spec/replicatedJobs/0/template/spec/template"}},
		active:  jobsStatus("jobsStatus", "node", 1), idle: jobsStatus("jobsStatus", "node", 0), finished: endedBy("Complete"),
	}

	// A TrainJob's pods are described by one of these, which are not jobs.
	clusterRuntime   = kind{GroupVersionKind: gvk("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime"), crds: trainerCRDs}
	namespaceRuntime = kind{GroupVersionKind: gvk("trainer.kubeflow.org/v1alpha1", "TrainingRuntime"), crds: trainerCRDs}

	// operated are the built-in kinds that have a CRD.
	operated = []kind{
		jobSet, rayJob, rayCluster, rayService, trainJob,
		kubeflow(mpiCRDs, "v2beta1", "MPIJob", "mpi", "Launcher"),
		kubeflow(trainingCRDs, "v1", "PyTorchJob", "pytorch", "Master"),
		kubeflow(trainingCRDs, "v1", "TFJob", "tf", "Chief", "PS"),
		kubeflow(trainingCRDs, "v1", "XGBoostJob", "xgb", "Master"),
		kubeflow(trainingCRDs, "v1", "PaddleJob", "paddle", "Master"),
		kubeflow(trainingCRDs, "v1", "JAXJob", "jax"),
	}
)

// kubeflow describes a kind whose sample has three workers, and one pod in each other role.
func kubeflow(crds *folder, version, name, prefix string, roles ...string) kind {
	specs := prefix + "ReplicaSpecs/"
	podSets := map[string]podSet{"worker": {3, specs + "Worker/template"}}
	for _, role := range roles {
		podSets[strings.ToLower(role)] = podSet{1, specs + role + "/template"}
	}
	return kind{
		GroupVersionKind: gvk("kubeflow.org/"+version, name), crds: crds, sample: strings.ToLower(name), suspend: "runPolicy/suspend",
		size: specs + "Worker/replicas", grown: int32(4 + len(roles)), podSets: podSets,
		active: "{replicaStatuses: {Worker: {active: 3}}}", idle: "{replicaStatuses: {Worker: {active: 0}}}", finished: endedBy("Succeeded"),
	}
}

// A case that alters a CRD, or the rights to one, has a custom kind to itself.
var (
	custom []kind

	simulation = newCustom("Simulation")
	cycled     = newCustom("Cycle")
	recreated  = newCustom("Comeback")
	upgraded   = newCustom("Upgrade")
	unserved   = newCustom("Eclipse")
	unseen     = newCustom("Departure")
	removed    = newCustom("Removal")
	unreadable = newCustom("Secret")
	unwritable = newCustom("Relic")
	revoked    = newCustom("Lapse")
)

func newCustom(name string) kind {
	k := kind{
		GroupVersionKind: gvk("example.com/v1", name), sample: "custom", suspend: "suspend", size: "replicas", grown: 4,
		podSets: map[string]podSet{"main": {2, "template"}},
		active:  "{active: 2}", idle: "{active: 0}", finished: endedBy("Done"),
	}
	custom = append(custom, k)
	return k
}

// definition is what a user writes in the configuration for a custom kind.
func (k kind) definition(t testing.TB) map[string]any {
	return parse(t, `
apiVersion: %s
kind: %s
plural: %s
controllers: [%s]
suspend: spec.suspend
podSets: [{name: main, template: spec.template, count: object.spec.replicas}]
active: object.?status.?active.orValue(0) > 0
finished: hasCondition(object, "Done")`, k.GroupVersion(), k.Kind, k.plural(), k.controller())
}

func gvk(apiVersion, name string) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(apiVersion, name)
}

func (k kind) framework() string  { return k.Group + "/" + strings.ToLower(k.Kind) }
func (k kind) plural() string     { return strings.ToLower(k.Kind) + "s" }
func (k kind) crdName() string    { return k.plural() + "." + k.Group }
func (k kind) controller() string { return strings.ToLower(k.Kind) + "-controller" }

func (k kind) resource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.plural())
}

// at returns the kind as another version serves it.
func (k kind) at(version string) kind {
	k.Version = version
	return k
}

const someTime = `"2025-01-01T00:00:00Z"`

func condition(name string) string {
	return fmt.Sprintf(`{type: %s, status: "True", reason: Played, message: "", lastTransitionTime: %s}`, name, someTime)
}

func endedBy(name string) string { return "{conditions: [" + condition(name) + "]}" }

func jobsStatus(field, name string, active int) string {
	return fmt.Sprintf("{%s: [{name: %s, active: %d, ready: 0, succeeded: 0, failed: 0, suspended: 0}]}", field, name, active)
}

func parse(t testing.TB, format string, args ...any) (object map[string]any) {
	t.Helper()
	check(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object))
	return object
}

func readObject(t testing.TB, path ...string) *unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return &unstructured.Unstructured{Object: parse(t, "%s", text)}
}
