package simulation

import (
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// chore is something that a controller has yet to do.
type chore struct {
	weight float64
	mood   string
	do     func()
}

func (w *world) addChore(weight float64, mood string, do func()) {
	w.chores = append(w.chores, chore{weight, mood, do})
}

// offerControllers looks at the cluster only if it has changed, which most steps leave alone.
func (w *world) offerControllers() {
	if w.choresAt != w.api.version {
		w.chores, w.choresAt = w.chores[:0], w.api.version
		w.findChores()
	}
	for _, c := range w.chores {
		w.offer(c.weight*w.mood(c.mood), c.do)
	}
}

// findChores plays the Job controller, the kubelets and the garbage collector.
// A Job's status is written in a step of its own, so it trails the pods.
func (w *world) findChores() {
	running, owners := map[types.UID]int32{}, map[types.UID]*batchv1.Job{}
	allJobs := all[*batchv1.Job](w, jobs)
	for _, job := range allJobs {
		owners[job.UID] = job
	}
	for _, pod := range all[*corev1.Pod](w, pods) {
		owner := pod.OwnerReferences[0].UID
		running[owner]++
		if job := owners[owner]; job == nil || *job.Spec.Suspend || pod.Annotations[generationOfPod] != strconv.FormatInt(job.Generation, 10) {
			w.addChore(1, "ending pods", func() { w.api.storeOf(pods).delete(pod) })
		}
	}
	for _, job := range allJobs {
		if isRunning(job) && running[job.UID] < *job.Spec.Parallelism {
			w.addChore(2, "creating pods", func() { w.createPod(job) })
		}
		ready := running[job.UID]
		if job.Labels[sicklyLabel] != "" && !w.healing || w.uses.policy.PodsReady == nil {
			ready = 0
		}
		if job.Status.Active != running[job.UID] || ptr.Deref(job.Status.Ready, 0) != ready {
			w.addChore(2, "job status", func() {
				edit(w, jobs, job, func(job *batchv1.Job) {
					if job.Status.Active, job.Status.Ready = running[job.UID], &ready; isRunning(job) && job.Status.StartTime == nil {
						job.Status.StartTime = new(metav1.Now().Rfc3339Copy())
					}
				})
			})
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if len(workload.OwnerReferences) > 0 && !w.exists(workload.Namespace, workload.OwnerReferences[0]) && workload.DeletionTimestamp == nil {
			w.addChore(1, "garbage", func() { w.api.storeOf(workloads).delete(workload) })
		}
		if w.uses.policy.PodsReady != nil && isAdmitted(workload) && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadPodsReady) {
			w.addChore(1, "creating pods", func() { w.setCondition(workload, kueue.WorkloadPodsReady) })
		}
		w.findAnswer(workload)
	}
	w.findPodChores()
}

func (w *world) exists(namespace string, owner metav1.OwnerReference) bool {
	resource := map[string]string{"Job": jobs, "Pod": gatedPods, "StatefulSet": statefulSets}[owner.Kind]
	o := w.api.storeOf(resource).objects[namespace+"/"+owner.Name]
	return o != nil && o.GetUID() == owner.UID
}

// generationOfPod tells the pods of an earlier start, which are on their way out.
const generationOfPod = "example.com/generation"

func (w *world) createPod(job *batchv1.Job) {
	w.api.storeOf(pods).create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: job.Namespace, Name: fmt.Sprint(job.Name, "-", w.api.version),
			Labels:          labels.Merge(job.Spec.Template.Labels, labels.Set{batchv1.JobNameLabel: job.Name}),
			Annotations:     labels.Merge(job.Spec.Template.Annotations, labels.Set{generationOfPod: strconv.FormatInt(job.Generation, 10)}),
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
