package simulation

import (
	"bytes"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// noteChange sees every change to the cluster, so no moment over quota goes unseen.
func (w *world) noteChange(o object, deleted bool) {
	fmt.Fprint(w.fingerprint, o.GetUID(), o.GetResourceVersion(), o.GetAnnotations()[frameworks.StampAnnotation])
	if _, usage := o.(*kueue.LocalQueue); !usage {
		w.stirred = time.Now()
	}
	switch o := o.(type) {
	case *batchv1.Job:
		w.say("  %s@%s suspend=%v active=%d deleted=%v %.60s", o.UID, o.ResourceVersion, *o.Spec.Suspend, o.Status.Active, deleted, o.Annotations[frameworks.StampAnnotation])
	case *corev1.Pod:
		w.say("  pod %s of %s deleted=%v", o.Name, o.OwnerReferences[0].UID, deleted)
	}
	w.checkQuota()
}

// checkQuota goes by what runs, and reads neither the log nor the stamps. A Job that
// was never started has no flavor, and is left to checkRest.
func (w *world) checkQuota() {
	type pool struct{ clusterQueue, flavor string }
	used, unborn := map[pool]int32{}, map[types.UID]int32{}
	use := func(o object, flavor string, cpus int32) {
		p := pool{clusterQueueOf[o.GetNamespace()], flavor}
		if used[p] += cpus; flavor != "" && used[p] > quota {
			w.violate("quota is exceeded: with %s, %s runs %d CPUs of %s", o.GetUID(), p.clusterQueue, used[p], flavor)
		}
	}
	for _, pod := range all[*corev1.Pod](w, pods) {
		unborn[pod.OwnerReferences[0].UID]--
		use(pod, pod.Spec.NodeSelector[flavorLabel], 1)
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if isRunning(job) {
			use(job, job.Spec.Template.Spec.NodeSelector[flavorLabel], max(0, *job.Spec.Parallelism+unborn[job.UID]))
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if runsAlone(workload) {
			use(workload, string(workload.Status.Admission.PodSetAssignments[0].Flavors[corev1.ResourceCPU]), workload.Spec.PodSets[0].Count)
		}
	}
}

// checkWrite sees each of Usher's updates before it is stored.
func (w *world) checkWrite(old, o object) {
	if before, after := frameworks.StampOf(old).Epoch, frameworks.StampOf(o).Epoch; after < before {
		w.violate("the stamp of %s went back from epoch %d to %d", o.GetUID(), before, after)
	}
	var stopped bool
	switch o := o.(type) {
	case *batchv1.Job:
		stopped = isRunning(old.(*batchv1.Job)) && !isRunning(o)
	case *kueue.Workload:
		stopped = runsAlone(old.(*kueue.Workload)) && !runsAlone(o)
	}
	if stopped {
		if w.reached["stop"]++; !w.stoppable[o.GetUID()] && !w.drained[clusterQueueOf[o.GetNamespace()]] {
			w.violate("%s was stopped for no reason", o.GetUID())
		}
	}
}

func (w *world) noteRecord(effects state.Effects) {
	if len(effects.Workloads) > 0 {
		w.stirred = time.Now()
	}
	decided := -len(effects.Decisions)
	for _, event := range effects.Record.GetEvents() {
		w.say("  record %d: %.400v", w.log.length(), event)
		switch {
		case event.GetAdmitted() != nil, event.GetEvicted() != nil:
			decided++
		case event.GetStartRefused() != nil:
			w.reached["refused start"]++
		case event.GetAdopted() != nil:
			w.reached["adoption"]++
		case event.GetSynced() != nil:
			w.rebuilding = false
		case event.GetGone().GetPodsRemain():
			w.reached["deleted job with pods"]++
		}
	}
	w.reached["decision"] += len(effects.Decisions)
	w.reached["void decision"] += decided
}

// checkRest demands that the log and the cluster agree.
func (w *world) checkRest() {
	s, live := w.log.replay, map[string]bool{}
	agree := func(o object, running bool) {
		live[string(o.GetUID())] = true
		switch logged := s.Workload(string(o.GetUID())); {
		case logged == nil:
			w.violate("%s is lost: the log lacks it", o.GetUID())
		case running && (logged.Reservation == nil || logged.Stop != nil || logged.Epoch != frameworks.StampOf(o).Epoch):
			w.violate("%s runs without an admission", o.GetUID())
		case !running && logged.Reservation != nil:
			w.violate("%s holds quota and does not run", o.GetUID())
		}
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		agree(job, isRunning(job))
		mirror, found := w.api.storeOf(workloads).objects[job.Namespace+"/"+frameworks.WorkloadName(job)].(*kueue.Workload)
		if !isFinished(job) && (!found || isRunning(job) != (mirror.Status.Admission != nil)) {
			w.violate("the Workload of %s does not show how it stands", job.UID)
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if standsAlone(workload) {
			agree(workload, runsAlone(workload))
		} else if workload.DeletionTimestamp != nil {
			w.violate("the deletion of %s hangs", workload.UID)
		}
	}
	for o := range s.Objects() {
		if o.GetWorkload() != nil && !live[o.Uid] {
			w.violate("the log still has %s, which was deleted", o.Uid)
		}
	}
	for _, cq := range all[*kueue.ClusterQueue](w, clusterQueues) {
		if logged := s.ClusterQueue(cq.Name); logged == nil || int(cq.Status.PendingWorkloads) != logged.Pending() || int(cq.Status.AdmittedWorkloads) != logged.Reserving() {
			w.violate("the status of ClusterQueue %s is out of date", cq.Name)
		}
	}
}

func (w *world) checkNoneLost() {
	for _, job := range all[*batchv1.Job](w, jobs) {
		if !isFinished(job) {
			w.violate("%s is lost: it never ran", job.UID)
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if !hasFinished(workload) {
			w.violate("%s is lost: it never finished", workload.UID)
		}
	}
}

// checkReplicas compares each fold, and each snapshot plus its tail, with a full replay, bit for bit.
func (w *world) checkReplicas() {
	if w.violation != "" {
		return
	}
	want := w.log.encode(w.log.replay)
	for _, p := range w.processes {
		p.fold.Read(func(s *state.State) {
			if !bytes.Equal(w.log.encode(s), want) {
				w.violate("%s disagrees with a replay", p.name)
			}
		})
	}
	for i, snapshot := range w.log.snapshots {
		if !bytes.Equal(w.log.encode(w.log.catchUp(w.log.decode(snapshot))), want) {
			w.violate("snapshot %d plus its tail differs from a replay", i)
		}
	}
}
