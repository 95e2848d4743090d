package ingest

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/telemetry"
)

// jobRules says which jobs Usher manages, and is the webhook that keeps their
// owners from getting round quota. Usher's own writes never reach it.
type jobRules struct {
	settings        config.Config
	jobs            jobReader
	namespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
	hasDefaultQueue func(namespace string) bool
	podOwner        func(ctx context.Context, namespace string, origin podgroup.Origin) (*podgroup.Owner, error)
	tariff          func(namespace string) frameworks.Tariff
	tracer          telemetry.Tracer
}

// jobReader is the part of a catalog that the rules need.
type jobReader interface {
	Definition(framework string) *kinds.Definition
	Find(uid string) frameworks.Job
	Get(ctx context.Context, framework, namespace, name string) (frameworks.Job, error)
	Read(object *unstructured.Unstructured) (job *frameworks.Custom, misfit string)
}

// labelsOf returns a namespace's labels, if any rule reads them.
func (r jobRules) labelsOf(ctx context.Context, namespace string) (labels.Set, error) {
	if r.settings.ManagedJobsNamespaceSelector.Empty() {
		return nil, nil
	}
	found, err := r.namespaceLabels(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("read the labels of namespace %s: %w", namespace, err)
	}
	return found, nil
}

func (r jobRules) manages(job frameworks.Job, namespaceLabels labels.Set) bool {
	// One that was started stays managed until its quota is back, whatever else changes.
	return r.queues(job, namespaceLabels) && (frameworks.StampOf(job).HasAdmission() || !r.isPart(job, namespaceLabels))
}

// queues reports whether a job is managed, supposing that it is not part of another.
func (r jobRules) queues(job frameworks.Job, namespaceLabels labels.Set) bool {
	return frameworks.WhyNotQueued(&r.settings, job, namespaceLabels) == ""
}

func (r jobRules) takesDefaultQueue(job frameworks.Job, namespaceLabels labels.Set) bool {
	return frameworks.WantsDefaultQueue(&r.settings, job, namespaceLabels) && r.hasDefaultQueue(job.GetNamespace())
}
