package manifest

import (
	"cmp"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/frameworks/trainjob"
)

// maxPodSets is as in the CRD.
const maxPodSets = 18

func (m *Manifest) readJob() (frameworks.Job, error) {
	switch kind := m.job.GroupVersionKind(); kind.GroupKind() {
	case jobKind:
		job, err := decode[batchv1.Job](m.job.Object)
		if err != nil {
			return nil, err
		}
		return frameworks.Batch{Job: job}, checkJob(&job.Spec, "spec")
	case cronJobKind:
		return m.readCronJob()
	default:
		definition := m.definition(kind.GroupKind())
		if kind.Version != definition.Version {
			m.note("It was read as if it were of version %s, which may have other fields than %.30s.", definition.Version, kind.Version)
		}
		return frameworks.NewCustom(&m.job.Unstructured, definition, m.around.runtime), nil
	}
}

// readCronJob returns the Job that it would make now.
func (m *Manifest) readCronJob() (frameworks.Job, error) {
	cron, err := decode[batchv1.CronJob](m.job.Object)
	if err != nil {
		return nil, err
	}
	job := &batchv1.Job{ObjectMeta: cron.Spec.JobTemplate.ObjectMeta, Spec: cron.Spec.JobTemplate.Spec}
	job.Namespace, job.Name, job.UID = cron.Namespace, cron.Name, cron.UID
	m.note("This is about a Job that the CronJob would make now.")
	if cron.Labels[frameworks.QueueLabel] != "" && job.Labels[frameworks.QueueLabel] == "" {
		m.note("Its Jobs do not get the CronJob's own label %s: put that in spec.jobTemplate.metadata.labels.", frameworks.QueueLabel)
	}
	return frameworks.Batch{Job: job}, checkJob(&job.Spec, "spec.jobTemplate.spec")
}

func checkJob(spec *batchv1.JobSpec, path string) error {
	switch {
	case ptr.Deref(spec.Parallelism, 0) < 0:
		return fmt.Errorf("%s.parallelism must not be negative", path)
	case ptr.Deref(spec.Completions, 0) < 0:
		return fmt.Errorf("%s.completions must not be negative", path)
	case len(spec.Template.Spec.Containers) == 0:
		return fmt.Errorf("%s.template.spec.containers is required", path)
	}
	return nil
}

// needRuntime fails for a TrainJob that came without its runtime: the cluster may well have
// that, so the job is neither blocked nor of any size that could be tried.
func (m *Manifest) needRuntime(job frameworks.Job) error {
	custom, ok := job.(*frameworks.Custom)
	if !ok || !custom.Rendered() {
		return nil
	}
	clusterScoped, name, err := trainjob.RuntimeOf(custom.Object)
	kind := runtimeKind.Kind
	if clusterScoped {
		kind = clusterRuntimeKind.Kind
	}
	if err == nil && m.around.runtime(kind, m.Namespace, name) == nil {
		return fmt.Errorf("its pods are in the %s %.70s, which a dry run cannot read from the cluster; add it to the manifest as a further document", kind, name)
	}
	return err
}

func (m *Manifest) readWorkload() (*kueue.Workload, error) {
	spec, _ := m.job.Object["spec"].(map[string]any)
	if spec["priority"] == nil && (spec["priorityClassRef"] != nil || spec["priorityClassName"] != nil) {
		m.note("Its priority is 0: a Workload that stands alone is ordered by spec.priority, and not by the class that it names.")
	}
	switch m.job.GroupVersionKind().Version {
	case "v1beta2":
	case "v1beta1": // its spec differs only in how it names that class
		delete(spec, "priorityClassName")
		delete(spec, "priorityClassSource")
	default:
		return nil, errors.New("its version must be v1beta2 or v1beta1")
	}
	podSets, _ := spec["podSets"].([]any)
	for _, item := range podSets {
		if podSet, ok := item.(map[string]any); ok && podSet["count"] == nil {
			podSet["count"] = 1
		}
	}
	w, err := decode[kueue.Workload](m.job.Object)
	if err != nil {
		return nil, err
	}
	return w, completePodSets(w.Spec.PodSets)
}

func completePodSets(podSets []kueue.PodSet) error {
	if len(podSets) == 0 || len(podSets) > maxPodSets {
		return fmt.Errorf("spec.podSets must have from 1 to %d items", maxPodSets)
	}
	names, shrinkable := map[kueue.PodSetReference]bool{}, false
	for i := range podSets {
		podSet := &podSets[i]
		switch podSet.Name = cmp.Or(podSet.Name, kueue.DefaultPodSetName); {
		case names[podSet.Name]:
			return fmt.Errorf("spec.podSets[%d].name: %.70q is taken", i, podSet.Name)
		case podSet.Count < 0:
			return fmt.Errorf("spec.podSets[%d].count must not be negative", i)
		case podSet.MinCount != nil && shrinkable:
			return fmt.Errorf("spec.podSets[%d].minCount: only one pod set may have that", i)
		}
		names[podSet.Name], shrinkable = true, shrinkable || podSet.MinCount != nil
	}
	return nil
}
