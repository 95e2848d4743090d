package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Namespace is what the log knows of a manifest's.
type Namespace struct {
	Labels          labels.Set
	HasDefaultQueue bool
}

// Submission is what would come of creating a manifest's job.
type Submission struct {
	// Fact is nil if Usher would not queue it. Unmanaged then says why, as the rest of a sentence.
	Fact      *logv1.Object
	Unmanaged string
	// Notes are sentences about what was not counted.
	Notes []string
}

// Submit may be called once.
func (m *Manifest) Submit(namespace Namespace) (*Submission, error) {
	submit := m.submitJob
	switch kind := m.job.GroupVersionKind().GroupKind(); {
	case kind == workloadKind:
		submit = m.submitWorkload
	case m.settings.Gates(frameworks.NameOf(kind)):
		return nil, fmt.Errorf("%s: Usher queues this kind, and a dry run cannot read it; try a Job or a Workload with the same pods", m.job)
	case !m.isQueued(kind):
		return &Submission{Unmanaged: fmt.Sprintf("its configuration does not enable the kind %.100s", kind), Notes: m.notes}, nil
	}
	submission, err := submit(namespace)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.job, err)
	}
	submission.Notes = m.notes
	return submission, nil
}

// submitJob takes the webhook's steps, and then ingest's. A job that a user creates is never part of another.
func (m *Manifest) submitJob(namespace Namespace) (*Submission, error) {
	job, err := m.readJob()
	if err != nil {
		return nil, err
	}
	job.Restore()
	dropAnnotations(job, frameworks.StampAnnotation)
	if namespace.HasDefaultQueue && frameworks.WantsDefaultQueue(m.settings, job, namespace.Labels) {
		job.SetLabels(labels.Merge(job.GetLabels(), labels.Set{frameworks.QueueLabel: frameworks.DefaultQueue}))
	}
	if why := frameworks.WhyNotQueued(m.settings, job, namespace.Labels); why != "" {
		return &Submission{Unmanaged: why}, nil
	}
	job.Suspend()
	if faults := frameworks.CreationFaults(job); len(faults) > 0 {
		return nil, faults.ToAggregate()
	}
	if err := m.needRuntime(job); err != nil {
		return nil, err
	}
	return m.queued(job.Describe(), frameworks.PodSpecs(job)), nil
}

func (m *Manifest) submitWorkload(Namespace) (*Submission, error) {
	w, err := m.readWorkload()
	if err != nil {
		return nil, err
	}
	dropAnnotations(w, frameworks.StampAnnotation, frameworks.ProjectedAnnotation)
	var enabled []string
	for _, definition := range m.settings.Frameworks {
		enabled = append(enabled, definition.Name())
	}
	if _, mirrorsJob := frameworks.ProjectionOf(w, enabled...); mirrorsJob {
		return &Submission{Unmanaged: "a Workload that a job controls is not scheduled by itself; try the job"}, nil
	}
	return m.queued(frameworks.DescribeWorkload(w), frameworks.WorkloadPodSpecs(w)), nil
}

func (m *Manifest) queued(fact *logv1.Workload, specs []*corev1.PodSpec) *Submission {
	m.tariff().Charge(fact, specs...)
	return &Submission{Fact: &logv1.Object{
		Uid: UID, Namespace: m.Namespace, Name: m.job.GetName(), Version: "1", Kind: &logv1.Object_Workload{Workload: fact},
	}}
}

// dropAnnotations serves a manifest that was saved from the cluster.
func dropAnnotations(object metav1.Object, keys ...string) {
	annotations := object.GetAnnotations()
	for _, key := range keys {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
}
