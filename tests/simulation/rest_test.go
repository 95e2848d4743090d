package simulation

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// checkNothingHalfDone demands that each eviction, and each preemption, has run its course.
func (w *world) checkNothingHalfDone() {
	for claimant := range w.log.replay.Claimants() {
		w.violate("%s still has a claim", claimant.Object.Uid)
	}
	for o := range w.log.replay.Objects() {
		if logged := w.log.replay.Workload(o.Uid); logged != nil && logged.Fact.Finished == nil && (logged.Stopping() || logged.StopCause != nil) {
			w.violate("the eviction of %s hangs", o.Uid)
		}
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if !*job.Spec.Suspend || isFinished(job) {
			continue
		}
		if !equality.Semantic.DeepEqual(job.Spec.Template, podOfOneCPU()) || *job.Spec.Parallelism != w.asked[job.UID] {
			w.violate("%s was not restored: it asked for %d pods, and has %d like %v", job.UID, w.asked[job.UID], *job.Spec.Parallelism, job.Spec.Template)
		}
		if frameworks.StampOf(job).Stopped == state.StopPreempted {
			w.reached["restored after a preemption"]++
		}
	}
}

// waiter is a workload in line, at the least size that it will take.
type waiter struct {
	object
	pods int
}

func (w *world) waiters() (waiters []waiter) {
	add := func(o object, workload *kueue.Workload, pods int32) {
		if ptr.Deref(workload.Spec.Active, true) && !isStopped(w.queueOf(o)) {
			waiters = append(waiters, waiter{o, int(pods)})
		}
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if mirror := w.mirrorOf(job); mirror != nil && *job.Spec.Suspend && !isFinished(job) {
			add(job, mirror, leastPods(job, *job.Spec.Parallelism))
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if standsAlone(workload) && !runsAlone(workload) && !hasFinished(workload) {
			add(workload, workload, workload.Spec.PodSets[0].Count)
		}
	}
	w.gangWaiters(add)
	return waiters
}

func leastPods(job *batchv1.Job, asked int32) int32 {
	if least, err := strconv.ParseInt(job.Annotations[frameworks.MinParallelismAnnotation], 10, 32); err == nil {
		return min(asked, int32(least))
	}
	return asked
}

// checkNoneWaitsInVain demands that whatever fits has started, unless its tree has a
// workload that does not fit and for which quota may be held back.
func (w *world) checkNoneWaitsInVain() {
	c, waiters, used := w.presentCharter(), w.waiters(), w.reserved()
	if !c.equal(newCharter(w.loggedDefinitions())) {
		w.violate("the log's ClusterQueues and cohorts are out of date")
	}
	fits := func(v waiter) bool {
		name := w.queueOf(v).Name
		return slices.ContainsFunc(flavorsOf[name], func(flavor string) bool { return c.hasRoom(used, pool{name, flavor}, v.pods) })
	}
	for _, v := range waiters {
		holdsBack := func(other waiter) bool {
			cq := w.queueOf(other)
			return !fits(other) && c.root(cq.Name) == c.root(w.queueOf(v).Name) &&
				(cq.Spec.QueueingStrategy == kueue.StrictFIFO || cq.Annotations[frameworks.ReserveAfterAnnotation] != "" || w.protectsAny())
		}
		switch {
		case !fits(v), v.GetLabels()[cursedLabel] != "":
		case slices.ContainsFunc(waiters, holdsBack):
			w.reached["quota held back at rest"]++
		default:
			w.violate("%s fits, and is left waiting: %v", v.GetUID(), scheduler.Explain(w.log.replay, w.log.replay.Workload(string(v.GetUID()))))
		}
	}
}

// protectsAny reports whether a preemptor may be waiting for a minimum runtime to end.
func (w *world) protectsAny() bool {
	for cq := range w.log.replay.ClusterQueues() {
		for holder := range cq.Holders() {
			if w.log.replay.Protected(holder) {
				return true
			}
		}
	}
	return false
}

func isStopped(cq *kueue.ClusterQueue) bool {
	return ptr.Deref(cq.Spec.StopPolicy, kueue.None) != kueue.None
}

func (w *world) queueOf(o object) *kueue.ClusterQueue {
	return w.api.storeOf(clusterQueues).objects["/"+clusterQueueOf[o.GetNamespace()]].(*kueue.ClusterQueue)
}

func (w *world) mirrorOf(job *batchv1.Job) *kueue.Workload {
	mirror, _ := w.api.storeOf(workloads).objects[job.Namespace+"/"+frameworks.WorkloadName(frameworks.Batch{Job: job})].(*kueue.Workload)
	return mirror
}
