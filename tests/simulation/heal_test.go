package simulation

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// heal ends the faults, but restarts nothing: a term that has lost track of something
// must not be let off by a fresh one.
func (w *world) heal() {
	w.say("healing")
	w.healing, w.stirred, w.choresAt = true, time.Now(), 0
	w.mendGangs()
	w.rest(briefly)

	for _, cq := range all[*kueue.ClusterQueue](w, clusterQueues) {
		w.setStopPolicy(cq, kueue.None)
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if job.Labels[cursedLabel] != "" {
			w.api.storeOf(jobs).delete(job)
		}
	}
	w.reactivateAll()
	w.rest(longestTuning + briefly)
	if w.preempted {
		w.awaitFixedPoint()
	}

	w.makeRoom()
	for rounds, more := 2*w.unfinished()+2, true; more && w.violation == ""; more = w.finishAll() || w.reactivateAll() {
		if rounds--; rounds < 0 {
			w.violate("the work never runs out")
		}
		w.rest(briefly)
	}
	w.checkNoneLost()
	w.checkReplicas()
	w.log.audit()
}

// briefly outlasts every backoff but that after a refused start.
const briefly = 3 * time.Second

func (w *world) rest(stillFor time.Duration) {
	w.settle(stillFor)
	w.checkRest()
}

// awaitFixedPoint lets hours pass until one changes nothing. Cooling off hides a chase
// of preemptions from a short rest, but lasts an hour at most.
func (w *world) awaitFixedPoint() {
	mostEvictions := w.mostEvictions()
	for before := -1; before != w.evictions && w.violation == ""; {
		before = w.evictions
		w.pass(time.Hour)
		if w.rest(briefly); w.evictions > mostEvictions {
			w.violate("the evictions only pause")
		}
	}
	w.reached["fixed point after a preemption"]++
}

func (w *world) reactivateAll() (some bool) {
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if !ptr.Deref(workload.Spec.Active, true) {
			some = true
			edit(w, workloads, workload, func(o *kueue.Workload) { o.Spec.Active = new(true) })
		}
	}
	return some
}

func (w *world) unfinished() (n int) {
	for _, g := range w.gangByName {
		if !w.isDone(g) {
			n++
		}
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if !isFinished(job) {
			n++
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if standsAlone(workload) && !hasFinished(workload) {
			n++
		}
	}
	return n
}

// finishAll ends whatever runs, and reports whether anything did.
func (w *world) finishAll() (some bool) {
	for _, job := range all[*batchv1.Job](w, jobs) {
		if isRunning(job) {
			some = true
			w.complete(job)
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if runsAlone(workload) {
			some = true
			w.finishWorkload(workload)
		}
	}
	return w.finishGangs() || some
}
