package simulation

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/state"
)

// offerFaults offers those that strike a process or the log. Those that strike a
// request, an append or a watch are the mishaps where each is sent.
func (w *world) offerFaults() {
	p := pick(w, w.processes)
	if p.fold != nil {
		w.offer(0.04*w.mood("crashes"), func() { w.say("%s is killed", p.name); p.crash() })
		w.offer(0.04*w.mood("lost locks"), func() { w.say("%s loses its locks", p.name); p.loseLocks() })
		w.offer(0.06*w.mood("freezes"), func() { w.say("%s freezes", p.name); p.frozen = true; p.loseLocks() })
		w.offer(0.02, func() {
			p.fold.Read(func(s *state.State) { w.log.snapshots = append(w.log.snapshots, w.log.encode(s)) })
		})
	}
	w.offer(0.01*w.mood("long pauses"), func() { w.pass(time.Duration(w.rand.Int64N(int64(30 * time.Second)))) })
	w.offer(0.004*w.mood("lost logs"), w.loseLog)
}

// loseLog restores a backup of any age, or none. It grants what the real ingest waits for
// before a rebuild: that the old history's starts have landed, and that its caches are current.
func (w *world) loseLog() {
	w.stop()
	for len(w.late) > 0 {
		take(w, &w.late)()
	}
	length := w.rand.IntN(2) * w.rand.IntN(len(w.log.records)+1)
	w.say("the log is cut back to %d records", length)
	w.log.rewind(length)
	w.rebuilding = true
}

// heal ends the faults, but restarts nothing: a term that has lost track of something
// must not be let off by a fresh one.
func (w *world) heal() {
	w.say("healing")
	w.healing, w.stirred = true, time.Now()
	w.settle()
	w.checkRest()

	for _, cq := range all[*kueue.ClusterQueue](w, clusterQueues) {
		w.setStopPolicy(cq, kueue.None)
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		edit(w, workloads, workload, func(o *kueue.Workload) { o.Spec.Active = new(true) })
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if job.Labels[cursedLabel] != "" {
			w.api.storeOf(jobs).delete(job)
		}
	}
	w.settle()
	for w.finishAll() && w.violation == "" {
		w.settle()
		w.checkRest()
	}
	w.checkNoneLost()
	w.checkReplicas()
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
	return some
}
