package ingest

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
)

// jobRules says which jobs Usher manages, and is the webhook that keeps their
// owners from getting round quota. Usher's own writes never reach it.
type jobRules struct {
	settings        config.Config
	jobs            jobReader
	namespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
	hasDefaultQueue func(namespace string) bool
	tariff          func(namespace string) frameworks.Tariff
}

// jobReader is the part of a catalog that the rules need.
type jobReader interface {
	Definition(framework string) *kinds.Definition
	Find(uid string) frameworks.Job
	Get(ctx context.Context, framework, namespace, name string) (frameworks.Job, error)
	Read(object *unstructured.Unstructured) (job *frameworks.Custom, misfit string)
}

func (r jobRules) manages(job frameworks.Job, namespaceLabels labels.Set) bool {
	// One that was started stays managed until its quota is back, whatever else changes.
	return r.queues(job, namespaceLabels) && (frameworks.StampOf(job).HasAdmission() || !r.isPart(job, namespaceLabels))
}

// queues reports whether a job is managed, supposing that it is not part of another.
func (r jobRules) queues(job frameworks.Job, namespaceLabels labels.Set) bool {
	if r.offLimits(job.GetNamespace()) {
		return false
	}
	return frameworks.StampOf(job).HasAdmission() ||
		(job.GetLabels()[frameworks.QueueLabel] != "" || r.settings.ManageJobsWithoutQueueName) && r.selects(job, namespaceLabels)
}

// offLimits names the namespaces that the webhooks never see, and so cannot guard.
func (r jobRules) offLimits(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == r.settings.Namespace
}

func (r jobRules) selects(job frameworks.Job, namespaceLabels labels.Set) bool {
	if !r.settings.ManagedJobsNamespaceSelector.Matches(namespaceLabels) {
		return false
	}
	if custom, ok := job.(*frameworks.Custom); ok {
		return !custom.Reading().Ignored
	}
	return r.settings.BatchJobs
}

func (r jobRules) takesDefaultQueue(job frameworks.Job, namespaceLabels labels.Set) bool {
	return job.GetLabels()[frameworks.QueueLabel] == "" && r.hasDefaultQueue(job.GetNamespace()) && r.selects(job, namespaceLabels)
}
