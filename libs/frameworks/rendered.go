package frameworks

import (
	"cmp"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/frameworks/trainjob"
	"usher.dev/usher/libs/kinds"
)

// Runtimes returns the runtime that a TrainJob names, or nil. A ClusterTrainingRuntime is asked for in no namespace.
type Runtimes func(kind, namespace, name string) *unstructured.Unstructured

// rendered is the layout of a TrainJob, whose templates are in the runtime that it names.
type rendered struct{ runtimes Runtimes }

func (r rendered) own(job *Custom, reading *kinds.Reading) {
	podSets, err := r.render(job)
	if err != nil {
		reading.Defect = cmp.Or(reading.Defect, "Its pods cannot be worked out: "+err.Error())
		return
	}
	reading.PodSets = podSets
	for i := range podSets {
		reading.PriorityClass = cmp.Or(reading.PriorityClass, podSets[i].Template.Spec.PriorityClassName)
	}
}

func (r rendered) render(job *Custom) ([]kinds.PodSet, error) {
	clusterScoped, name, err := trainjob.RuntimeOf(job.Object)
	if err != nil {
		return nil, err
	}
	kind, namespace := "TrainingRuntime", job.GetNamespace()
	if clusterScoped {
		kind, namespace = "ClusterTrainingRuntime", ""
	}
	runtime := r.runtimes(kind, namespace, name)
	if runtime == nil {
		return nil, fmt.Errorf("there is no %s named %s", kind, name)
	}
	return trainjob.PodSets(job.Object, runtime.Object)
}

func (rendered) place(job *Custom, own, placed []kinds.PodSet) {
	trainjob.SetPlacement(job.Object, trainjob.NewPlacement(own, placed))
}

func (rendered) restore(job *Custom) { trainjob.SetPlacement(job.Object, nil) }

func (rendered) keep(job, old *Custom) {
	if placement := trainjob.Placement(old.Object); !reflect.DeepEqual(placement, trainjob.Placement(job.Object)) {
		trainjob.SetPlacement(job.Object, placement)
	}
}
