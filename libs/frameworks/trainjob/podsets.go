package trainjob

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/kinds"
)

const (

	// stepLabel, on a Job template, says which part of the TrainJob configures it.
	stepLabel   = "trainer.kubeflow.org/trainjob-ancestor-step"
	trainerStep = "trainer"
	datasetStep = "dataset-initializer"
	modelStep   = "model-initializer"

	// node names both the container that trains and, for MPI and Flux, the workers' replicated job.
	node          = "node"
	fluxInstaller = "flux-installer"
)

// draft is a replicated job on its way to being a pod set.
type draft struct {
	name, step               string
	replicas, podsPerReplica int32
	template                 corev1.PodTemplateSpec
}

// PodSets returns the pods that the controller would make if the job had no placement.
// The templates have what decides the pods' size and place. They lack the images, commands,
// environment, volumes and the like that the job and the controller add to the runtime's.
func PodSets(job, runtime map[string]any) ([]kinds.PodSet, error) {
	var parsed trainJob
	if err := decode(job, &parsed); err != nil {
		return nil, fmt.Errorf("reading the TrainJob: %w", err)
	}
	var spec runtimeSpec
	if err := decode(runtime["spec"], &spec); err != nil {
		return nil, fmt.Errorf("reading the runtime: %w", err)
	}
	if err := checkPlacement(Placement(job)); err != nil {
		return nil, err
	}
	drafts, err := newDrafts(spec.Template.Spec.ReplicatedJobs)
	if err != nil {
		return nil, err
	}
	// Patches go first, since one may relabel a Job template and so choose which is the trainer.
	if err := applyPatches(drafts, parsed.Spec.RuntimePatches); err != nil {
		return nil, err
	}
	if err := setCounts(drafts, spec.MLPolicy, parsed.Spec.Trainer.NumNodes); err != nil {
		return nil, err
	}
	if err := setResources(drafts, spec.MLPolicy, parsed.Spec.Trainer.ResourcesPerNode); err != nil {
		return nil, err
	}
	if workers := named(drafts, node); workers != nil && spec.MLPolicy.isFlux() {
		// It requests nothing, but a LimitRange may give it defaults.
		workers.template.Spec.InitContainers = append(workers.template.Spec.InitContainers, corev1.Container{Name: fluxInstaller})
	}
	return finish(drafts, &parsed)
}

func newDrafts(jobs []replicatedJob) ([]*draft, error) {
	if len(jobs) == 0 || len(jobs) > kinds.MaxPodSets {
		return nil, fmt.Errorf("the runtime has %d replicated jobs; it must have 1 to %d", len(jobs), kinds.MaxPodSets)
	}
	var drafts []*draft
	for _, job := range jobs {
		switch {
		// Lower-casing a name would not help: the JobSet is refused, and a placement must spell it as it is.
		case len(validation.IsDNS1123Label(job.Name)) > 0:
			return nil, fmt.Errorf("the name of the runtime's replicated job %q is not a lower-case DNS label", job.Name)
		case named(drafts, job.Name) != nil:
			return nil, fmt.Errorf("the runtime has two replicated jobs named %s", job.Name)
		case job.Replicas < 0:
			return nil, fmt.Errorf("the runtime's replicated job %s has %d replicas", job.Name, job.Replicas)
		}
		template, err := kinds.Template(job.Template.Spec.Template)
		if err != nil {
			return nil, fmt.Errorf("the runtime's replicated job %s: %w", job.Name, err)
		}
		// The controller treats a zero as unset. It overwrites completions with the parallelism, so they cap nothing.
		drafts = append(drafts, &draft{
			name: job.Name, step: job.Template.Metadata.Labels[stepLabel], template: template,
			replicas: max(job.Replicas, 1), podsPerReplica: max(job.Template.Spec.Parallelism, 1),
		})
	}
	return drafts, nil
}

// setCounts applies the runtime's number of nodes, which every trainer step gets, and then
// the job's, which only one replicated job gets.
func setCounts(drafts []*draft, policy *mlPolicy, numNodes *int32) error {
	for _, d := range drafts {
		if d.step == trainerStep || d.step == datasetStep || d.step == modelStep {
			d.replicas = 1
		}
		if d.step == trainerStep && policy != nil {
			d.podsPerReplica = max(policy.NumNodes, 1)
		}
	}
	if numNodes == nil {
		return nil
	}
	count := *numNodes
	if count < 0 {
		return fmt.Errorf("spec.trainer.numNodes is %d", count)
	}
	if policy.launcherIsNode() {
		count = max(count-1, 1)
	}
	for _, d := range drafts {
		if policy.isMPI() && d.name == node || !policy.isMPI() && d.step == trainerStep {
			d.podsPerReplica = count
			break
		}
	}
	return nil
}

// setResources lays resourcesPerNode over the runtime's, one resource at a time.
// The controller ignores it if the runtime has no ML policy.
func setResources(drafts []*draft, policy *mlPolicy, perNode map[string]any) error {
	if perNode == nil || policy == nil {
		return nil
	}
	holder, err := kinds.Template(map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"resources": perNode}}}})
	if err != nil {
		return fmt.Errorf("spec.trainer.resourcesPerNode: %w", err)
	}
	for _, d := range drafts {
		containers := d.template.Spec.Containers
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == node })
		if i >= 0 && (d.step == trainerStep || policy.launcherIsNode() && d.name == node) {
			resources, wanted := &containers[i].Resources, holder.Spec.Containers[0].Resources.DeepCopy()
			resources.Requests, resources.Limits = overlay(resources.Requests, wanted.Requests), overlay(resources.Limits, wanted.Limits)
		}
	}
	return nil
}

func finish(drafts []*draft, job *trainJob) ([]kinds.PodSet, error) {
	var podSets []kinds.PodSet
	var total int64
	for _, d := range drafts {
		if total += int64(d.replicas) * int64(d.podsPerReplica); total > math.MaxInt32 {
			return nil, fmt.Errorf("the job would have more than %d pods", math.MaxInt32)
		}
		podSet := kinds.PodSet{Name: d.name, Count: d.replicas * d.podsPerReplica, Template: d.template}
		for _, status := range job.Status.JobsStatus {
			// More successes than replicas describe some other JobSet, and free nothing.
			if status.Name == d.name && status.Succeeded > 0 && status.Succeeded <= d.replicas {
				podSet.Reclaimable = status.Succeeded * d.podsPerReplica
			}
		}
		podSets = append(podSets, podSet)
	}
	return podSets, nil
}

func named(drafts []*draft, name string) *draft {
	if i := slices.IndexFunc(drafts, func(d *draft) bool { return d.name == name }); i >= 0 {
		return drafts[i]
	}
	return nil
}
