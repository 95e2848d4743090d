package simulation

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// offerControllers plays the Job controller, the kubelets and the garbage collector.
// A Job's status is written in a step of its own, so it trails the pods.
func (w *world) offerControllers() {
	running, owners := map[types.UID]int32{}, map[types.UID]*batchv1.Job{}
	allJobs := all[*batchv1.Job](w, jobs)
	for _, job := range allJobs {
		owners[job.UID] = job
	}
	for _, pod := range all[*corev1.Pod](w, pods) {
		owner := pod.OwnerReferences[0].UID
		running[owner]++
		if job := owners[owner]; job == nil || *job.Spec.Suspend || pod.Annotations[generationOfPod] != fmt.Sprint(job.Generation) {
			w.offer(w.mood("ending pods"), func() { w.api.storeOf(pods).delete(pod) })
		}
	}
	for _, job := range allJobs {
		if isRunning(job) && running[job.UID] < *job.Spec.Parallelism {
			w.offer(2*w.mood("creating pods"), func() { w.createPod(job) })
		}
		if job.Status.Active != running[job.UID] {
			w.offer(2*w.mood("job status"), func() {
				edit(w, jobs, job, func(job *batchv1.Job) {
					if job.Status.Active = running[job.UID]; isRunning(job) && job.Status.StartTime == nil {
						job.Status.StartTime = new(metav1.Now().Rfc3339Copy())
					}
				})
			})
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if len(workload.OwnerReferences) > 0 && owners[workload.OwnerReferences[0].UID] == nil && workload.DeletionTimestamp == nil {
			w.offer(w.mood("garbage"), func() { w.api.storeOf(workloads).delete(workload) })
		}
	}
}

// generationOfPod tells the pods of an earlier start, which are on their way out.
const generationOfPod = "example.com/generation"

func (w *world) createPod(job *batchv1.Job) {
	w.api.storeOf(pods).create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: job.Namespace, Name: fmt.Sprint(job.Name, "-", w.api.version),
			Labels:          labels.Merge(job.Spec.Template.Labels, labels.Set{batchv1.JobNameLabel: job.Name}),
			Annotations:     labels.Merge(job.Spec.Template.Annotations, labels.Set{generationOfPod: fmt.Sprint(job.Generation)}),
			OwnerReferences: []metav1.OwnerReference{{UID: job.UID}},
		},
		Spec: job.Spec.Template.Spec,
	})
}

func isFinished(job *batchv1.Job) bool { return len(job.Status.Conditions) > 0 }
func isRunning(job *batchv1.Job) bool  { return !*job.Spec.Suspend && !isFinished(job) }

// complete ends the pods first, as the Job controller does.
func (w *world) complete(job *batchv1.Job) {
	w.say("%s completes", job.UID)
	for _, pod := range all[*corev1.Pod](w, pods) {
		if pod.OwnerReferences[0].UID == job.UID {
			w.api.storeOf(pods).delete(pod)
		}
	}
	edit(w, jobs, job, func(job *batchv1.Job) {
		job.Status.Active, job.Status.Conditions = 0, []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	})
}
