package simulation

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

const (
	// cursedLabel marks a Job whose start someone else's webhook refuses.
	cursedLabel = "example.com/cursed"
	// sicklyLabel marks a Job whose pods are not ready until the run heals.
	sicklyLabel = "example.com/sickly"
)

func (w *world) offerUsers() {
	if w.uses.gangs {
		w.offer(0.4, w.touchJob)
		w.offer(1.5, w.touchGang)
	} else {
		w.offer(1.5, w.touchJob)
	}
	w.offer(0.2*w.mood("workload edits"), w.touchWorkload)
	w.offer(0.02*w.mood("standalone workloads"), w.createWorkload)
}

// touchJob has few names to choose from, so that Jobs are often re-created under one.
func (w *world) touchJob() {
	team, name := pick(w, teams), fmt.Sprint("job", w.rand.IntN(w.uses.jobsPerTeam))
	job, found := w.api.storeOf(jobs).objects[team+"/"+name].(*batchv1.Job)
	switch luck := w.rand.IntN(10); {
	case !found:
		w.submit(team, name)
	case (isFinished(job) || luck < 2 && (isRunning(job) || w.rand.IntN(4) == 0)):
		w.say("%s is deleted", job.UID)
		if w.api.storeOf(jobs).delete(job); luck%2 == 0 {
			w.submit(team, name)
		}
	case isRunning(job) && luck < 4:
		w.say("%s is suspended by its owner", job.UID)
		w.stoppable[job.UID] = true
		edit(w, jobs, job, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	case isRunning(job) && luck < 8:
		w.complete(job)
	case *job.Spec.Suspend && luck == 3 && w.rand.IntN(3) == 0:
		w.resize(job, 1+*job.Spec.Parallelism%mostPods)
	}
}

func (w *world) resize(job *batchv1.Job, pods int32) {
	if stamp := frameworks.StampOf(job); stamp.Shrunk() && stamp.PodSets[0].Count == pods {
		return // nobody could tell that from no edit at all
	}
	w.say("%s is resized", job.UID)
	w.stoppable[job.UID], w.asked[job.UID] = true, pods
	edit(w, jobs, job, func(job *batchv1.Job) { job.Spec.Parallelism = &pods })
}

func (w *world) submit(team, name string) {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name, Labels: map[string]string{frameworks.QueueLabel: "main"}},
		Spec:       batchv1.JobSpec{Suspend: new(true), Parallelism: new(1 + w.rand.Int32N(mostPods)), Template: podOfOneCPU()},
	}
	switch w.rand.IntN(20) {
	case 0:
		job.Labels[cursedLabel] = "yes"
	case 1:
		job.Spec.Suspend = new(false) // as if the webhook had not been there
	case 2, 3:
		job.Labels[sicklyLabel] = "yes"
	}
	if !w.oneIn(4) {
		job.Labels[frameworks.PriorityClassLabel] = pick(w, priorityClasses)
	}
	if pods := int(*job.Spec.Parallelism); w.uses.partial && pods > 1 && !w.oneIn(3) {
		job.Annotations = map[string]string{frameworks.MinParallelismAnnotation: fmt.Sprint(1 + w.rand.IntN(pods-1))}
	}
	limited := w.uses.timeLimits && w.oneIn(2)
	if limited {
		job.Labels[frameworks.MaxExecTimeLabel] = fmt.Sprint(timeLimit.Seconds())
	}
	w.api.storeOf(jobs).create(job)
	w.stoppable[job.UID], w.asked[job.UID], w.limited[job.UID] = isRunning(job), *job.Spec.Parallelism, limited
	w.say("%s is submitted to %s with %d pods, running=%v, %v %v", job.UID, team, *job.Spec.Parallelism, isRunning(job), job.Labels, job.Annotations)
}

func podOfOneCPU() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpus(1)}},
	}}}}
}

func (w *world) createWorkload() {
	w.api.storeOf(workloads).create(&kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(w, teams), Name: fmt.Sprint("alone", w.api.version)},
		Spec:       kueue.WorkloadSpec{QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1 + w.rand.Int32N(mostPods), Template: podOfOneCPU()}}},
	})
}

func (w *world) touchWorkload() {
	existing := all[*kueue.Workload](w, workloads)
	if len(existing) == 0 {
		return
	}
	workload := pick(w, existing)
	uid := subjectOf(workload)
	switch luck := w.rand.IntN(6); {
	case luck == 0:
		w.say("the Workload of %s is deleted", uid)
		w.stoppable[uid] = true
		w.api.storeOf(workloads).delete(workload)
	case luck == 1:
		edit(w, workloads, workload, func(o *kueue.Workload) { o.Spec.Priority = new(w.rand.Int32N(3)) })
	case luck < 4 && runsAlone(workload):
		w.finishWorkload(workload)
	default:
		active := workload.Spec.Active != nil && !*workload.Spec.Active
		w.say("the Workload of %s is set to active=%v", uid, active)
		w.stoppable[uid] = true
		edit(w, workloads, workload, func(o *kueue.Workload) { o.Spec.Active = &active })
	}
}

func standsAlone(workload *kueue.Workload) bool {
	return workload.Annotations[frameworks.ProjectedAnnotation] == ""
}

// subjectOf returns the UID by which the log knows a Workload or what it mirrors.
func subjectOf(workload *kueue.Workload) types.UID {
	if standsAlone(workload) {
		return workload.UID
	}
	projected, _ := frameworks.ProjectionOf(workload)
	return types.UID(projected.JobUID)
}

func hasFinished(workload *kueue.Workload) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished)
}

func runsAlone(workload *kueue.Workload) bool {
	return standsAlone(workload) && workload.Status.Admission != nil && !hasFinished(workload)
}

func (w *world) finishWorkload(workload *kueue.Workload) {
	w.say("%s finishes", workload.UID)
	w.setCondition(workload, kueue.WorkloadFinished)
}

func (w *world) setCondition(workload *kueue.Workload, condition string) {
	edit(w, workloads, workload, func(o *kueue.Workload) {
		meta.SetStatusCondition(&o.Status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	})
}
