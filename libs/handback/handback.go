// Package handback readies a cluster that Usher has scheduled for Kueue.
//
// Kueue knows nothing of stamps. It stops a running job whose Workload shows no admission, and starts
// a suspended one whose Workload does. Usher writes Workloads after the jobs, so they can be behind.
package handback

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
)

// Lag is a job or a pod that Kueue would disturb.
type Lag struct {
	Job  metav1.Object
	Kind string
	Why  string
}

// Lags returns, by namespace and name, the jobs and managed pods whose Workloads do not show what Usher did to them.
func Lags(jobs []frameworks.Job, pods []*corev1.Pod, workloads []*kueue.Workload) (lags []Lag) {
	byOwner, byName := map[types.UID]*kueue.Workload{}, map[string]*kueue.Workload{}
	for _, w := range workloads {
		byName[w.Namespace+"/"+w.Name] = w
		if owner := metav1.GetControllerOfNoCopy(w); owner != nil && w.DeletionTimestamp == nil {
			byOwner[owner.UID] = w
		}
	}
	for _, job := range jobs {
		if why := whyBehind(job, byOwner[job.GetUID()]); why != "" {
			lags = append(lags, Lag{job, job.GroupVersionKind().Kind, why})
		}
	}
	for _, pod := range pods {
		if why := whyPodBehind(pod, byName[pod.Namespace+"/"+pod.Annotations[frameworks.WorkloadAnnotation]]); why != "" {
			lags = append(lags, Lag{pod, "Pod", why})
		}
	}
	slices.SortFunc(lags, func(a, b Lag) int {
		return cmp.Or(strings.Compare(a.Job.GetNamespace(), b.Job.GetNamespace()), strings.Compare(a.Job.GetName(), b.Job.GetName()))
	})
	return lags
}

// whyBehind takes nil for a job that has no Workload.
func whyBehind(job frameworks.Job, w *kueue.Workload) string {
	stamp := frameworks.StampOf(job)
	switch {
	case stamp.Epoch == 0 || job.GetDeletionTimestamp() != nil || job.Describe().Finished != nil:
		return ""
	case job.Suspended() && stamp.Stopped != "" && stamp.HasAdmission():
		return "Usher is still stopping it"
	case job.Suspended() && w != nil && w.Status.Admission != nil && !meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadAdmitted):
		return "It is suspended, and its Workload shows an admission"
	case job.Suspended():
		return ""
	}
	return whyRunsBehind(stamp, frameworks.StartedByUsher(job), w)
}

func whyPodBehind(pod *corev1.Pod, w *kueue.Workload) string {
	switch stamp := frameworks.StampOf(pod); {
	case !stamp.HasAdmission() || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return ""
	case stamp.Stopped != "":
		return "Usher is still stopping it"
	default:
		return whyRunsBehind(stamp, true, w)
	}
}

func whyRunsBehind(stamp frameworks.Stamp, byUsher bool, w *kueue.Workload) string {
	switch {
	case w == nil:
		return "It runs, and has no Workload"
	case !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted), meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadEvicted):
		return "It runs, and its Workload is not admitted"
	}
	if shown := frameworks.AdmissionInStatus(w); byUsher && stamp.Started() && !frameworks.SameQuota(stamp.Admission(), shown) {
		return "It runs, and its Workload shows an earlier admission"
	}
	return ""
}

// writer is the field manager that the API server makes of queue-sync's user agent.
const writer = "usher-queue-sync"

// Disown ends Usher's ownership of the fields in a Workload's status, and reports whether it had any.
// Kueue clears an admission by leaving it out of a server-side apply, which removes no field that another manager owns.
func Disown(ctx context.Context, client *kube.Client, w *kueue.Workload) (bool, error) {
	kept := slices.DeleteFunc(slices.Clone(w.ManagedFields), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == writer && e.Subresource == "status" })
	if len(kept) == len(w.ManagedFields) || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished) {
		return false, nil
	}
	var patch kube.Patch
	patch.Set("/metadata/resourceVersion", w.ResourceVersion) // so that a later write is a conflict
	patch.Set("/metadata/managedFields", kept)
	body, err := patch.JSON()
	if err == nil {
		_, err = client.Workloads(w.Namespace).Patch(ctx, w.Name, types.JSONPatchType, body, metav1.PatchOptions{})
	}
	if err != nil {
		return false, fmt.Errorf("hand over Workload %s/%s: %w", w.Namespace, w.Name, err)
	}
	return true, nil
}
