package ingest

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
)

// reviewServing has the pods of a Deployment, StatefulSet or LeaderWorkerSet queued. On create, old is nil.
func (r jobRules) reviewServing(ctx context.Context, old, object *unstructured.Unstructured) (warnings []string, err error) {
	namespaceLabels, err := r.labelsOf(ctx, object.GetNamespace())
	if err != nil || !r.settings.ManagedJobsNamespaceSelector.Matches(namespaceLabels) || podgroup.IsPart(object, &r.settings) {
		return nil, err
	}
	// A manifest that replaces the object lacks the label that it was given.
	defaulted := old == nil && r.hasDefaultQueue(object.GetNamespace()) || old != nil && old.GetLabels()[frameworks.QueueLabel] == frameworks.DefaultQueue
	if defaulted && object.GetLabels()[frameworks.QueueLabel] == "" {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{frameworks.QueueLabel: frameworks.DefaultQueue}))
	}
	warnings, faults := podgroup.ServingFaults(old, object)
	if faults == nil && (object.GetLabels()[frameworks.QueueLabel] != "" || r.settings.ManageJobsWithoutQueueName) {
		podgroup.MarkTemplates(object)
	}
	return warnings, faults.ToAggregate()
}
