package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
)

// reviewPod gates a new pod that is to be queued, and keeps a managed one as it was admitted. On create, old is nil.
func (r jobRules) reviewPod(ctx context.Context, user authenticationv1.UserInfo, old, pod *corev1.Pod) (warnings []string, err error) {
	if old != nil {
		warnings, faults := podgroup.Guard(old, pod)
		return warnings, faults.ToAggregate()
	}
	queued, warnings, err := r.enrol(ctx, user, pod)
	if err != nil || !queued {
		podgroup.Release(pod)
		return warnings, err
	}
	more, faults := podgroup.Hold(pod)
	return append(warnings, more...), faults.ToAggregate()
}

// enrol reports whether a new pod is to be queued, and gives it its queue and group.
func (r jobRules) enrol(ctx context.Context, user authenticationv1.UserInfo, pod *corev1.Pod) (queued bool, warnings []string, err error) {
	namespaceLabels, err := r.labelsOf(ctx, pod.Namespace)
	if err != nil || !r.settings.ManagedJobsNamespaceSelector.Matches(namespaceLabels) {
		return false, nil, err
	}
	switch parent, origin := pod.Annotations[podgroup.ParentAnnotation], podgroup.OriginOf(pod); {
	case r.settings.Gates(parent) && origin.HasOwner():
		owner, err := r.podOwner(ctx, pod.Namespace, origin)
		if err != nil {
			return false, nil, fmt.Errorf("read the %s that its annotation %s speaks of: %w", podgroup.Kinds[parent].Kind, podgroup.ParentAnnotation, err)
		}
		podgroup.Enrol(pod, owner)
		return true, nil, nil
	case parent == config.Deployments && r.settings.Gates(parent):
		return true, nil, nil
	case !r.settings.Gates(config.Pods):
		return false, nil, nil
	case strings.HasPrefix(user.Username, "system:node:"):
		return false, nil, nil // the mirror of a static pod, which runs whatever we say
	}
	needsDefault := pod.Labels[frameworks.QueueLabel] == "" && r.hasDefaultQueue(pod.Namespace)
	if pod.Labels[frameworks.QueueLabel] == "" && !needsDefault && !r.settings.ManageJobsWithoutQueueName {
		return false, nil, nil
	}
	covered, warnings, err := r.coversPod(ctx, user, pod, namespaceLabels)
	if covered || err != nil {
		return false, nil, err
	}
	if needsDefault {
		pod.Labels = labels.Merge(pod.Labels, labels.Set{frameworks.QueueLabel: frameworks.DefaultQueue})
	}
	delete(pod.Annotations, podgroup.ParentAnnotation) // its kind is not enabled, so it counts by itself
	return true, warnings, nil
}

// coversPod reports whether a pod runs on the quota of a job. As with a part, only that job's controller can say so.
func (r jobRules) coversPod(ctx context.Context, user authenticationv1.UserInfo, pod *corev1.Pod, namespaceLabels labels.Set) (covered bool, warnings []string, err error) {
	reference, framework := frameworks.OwnerOf(pod)
	if r.jobs.Definition(framework) == nil && framework != frameworks.BatchJob {
		return false, nil, nil
	}
	owner := r.jobs.Find(string(reference.UID))
	if owner == nil {
		if owner, err = r.jobs.Get(ctx, framework, pod.Namespace, reference.Name); apierrors.IsNotFound(err) {
			return false, nil, nil
		} else if err != nil {
			return false, nil, fmt.Errorf("read its owner, %s %s: %w", reference.Kind, reference.Name, err)
		}
	}
	switch {
	case owner.GetUID() != reference.UID || owner.GetNamespace() != pod.Namespace:
	case !r.queues(owner, namespaceLabels) && !r.isPart(owner, namespaceLabels):
	case r.makesPods(user, framework, pod):
		return true, nil, nil
	default:
		warnings = []string{fmt.Sprintf("metadata.ownerReferences: its owner's quota does not cover it, because %s is not listed under integrations.controllers for %s", user.Username, framework)}
	}
	return false, warnings, nil
}

// makesPods reports whether a user is the controller of a framework's jobs.
func (r jobRules) makesPods(user authenticationv1.UserInfo, framework string, pod *corev1.Pod) bool {
	if definition := r.jobs.Definition(framework); definition != nil {
		return slices.Contains(definition.Controllers, user.Username)
	}
	// A small cluster may run its controllers as an administrator, whom no quota binds anyway.
	return slices.Contains(r.settings.JobControllers(), user.Username) ||
		slices.Contains(user.Groups, "system:masters") && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}
