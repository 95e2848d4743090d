package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// memory is what the checks need to know of the past.
type memory struct {
	audit
	// stoppable is the jobs, and drained the ClusterQueues, that a user gave Usher a reason to stop.
	stoppable map[types.UID]bool
	drained   map[string]bool
	// grounds is the other reasons for a stop that have been found good.
	grounds    map[ground]bool
	asked      map[types.UID]int32 // each Job's parallelism, as its owner last set it
	limited    map[types.UID]bool
	admissions map[turn]decided
	runs       map[types.UID]run
	tickets    map[string]*ticket
	// gangs has every one there has been, by id, and gangByName those that are not deleted.
	gangs, gangByName map[string]*gang
	evictions         int
	preempted         bool
}

type ground struct {
	uid    types.UID
	reason string
}

type turn struct {
	uid   types.UID
	epoch uint64
}

// decided is when an admission was. One that a lost log took with it may be decided again.
type decided struct {
	first   time.Time
	version int // of the cluster, the last time
}

func newMemory() memory {
	return memory{
		audit:     audit{definitions: map[string]object{}, used: usage{}, outdated: map[types.UID]bool{}},
		stoppable: map[types.UID]bool{}, drained: map[string]bool{}, grounds: map[ground]bool{}, asked: map[types.UID]int32{},
		limited: map[types.UID]bool{}, admissions: map[turn]decided{}, runs: map[types.UID]run{}, tickets: map[string]*ticket{},
		gangs: map[string]*gang{}, gangByName: map[string]*gang{},
	}
}

// noteChange sees every change to the cluster, so no moment over quota goes unseen.
func (w *world) noteChange(o object, deleted bool) {
	fmt.Fprint(w.fingerprint, o.GetUID(), o.GetResourceVersion(), o.GetAnnotations()[frameworks.StampAnnotation])
	switch o := o.(type) {
	case *kueue.LocalQueue:
		return // its usage never comes to rest
	case *kueue.ClusterQueue, *kueue.Cohort:
		w.definitions[o.GetResourceVersion()] = o
	case *batchv1.Job:
		w.say("  %s@%s suspend=%v active=%d/%d deleted=%v %.60s", o.UID, o.ResourceVersion, *o.Spec.Suspend, o.Status.Active, *o.Spec.Parallelism, deleted, o.Annotations[frameworks.StampAnnotation])
		w.noteRun(o, deleted)
		w.checkQuota(o.UID)
	case *kueue.Workload:
		w.say("  %s@%s reserved=%v deleted=%v %.60s%s", o.UID, o.ResourceVersion, o.Status.Admission != nil, deleted, o.Annotations[frameworks.StampAnnotation], o.Annotations[frameworks.ProjectedAnnotation])
		if standsAlone(o) {
			w.noteRun(o, deleted)
			w.checkQuota(o.UID)
		}
	case *corev1.Pod:
		if podgroup.IsManaged(o) {
			w.say("  pod %s/%s@%s gated=%v %s deleting=%v deleted=%v %.90s", o.Namespace, o.UID, o.ResourceVersion, isGated(o), o.Status.Phase, o.DeletionTimestamp != nil, deleted, o.Annotations[frameworks.StampAnnotation])
			w.checkQuota(types.UID(frameworks.StampOf(o).Group))
			break
		}
		w.say("  pod %s of %s deleted=%v", o.Name, o.OwnerReferences[0].UID, deleted)
		w.checkQuota(o.OwnerReferences[0].UID)
	}
	w.stirred = time.Now()
}

// checkWrite sees each of Usher's updates before it is stored.
func (w *world) checkWrite(old, o object) {
	uid, stamp := o.GetUID(), frameworks.StampOf(o)
	if before := frameworks.StampOf(old); stamp.Epoch < before.Epoch && stamp.Group == before.Group {
		w.violate("the stamp of %s went back from epoch %d to %d", uid, before.Epoch, stamp.Epoch)
	}
	var ran, runs bool
	switch o := o.(type) {
	case *batchv1.Job:
		if ran, runs = isRunning(old.(*batchv1.Job)), isRunning(o); runs && !ran {
			w.checkSize(o)
		}
	case *kueue.Workload:
		ran, runs = isAdmitted(old.(*kueue.Workload)), isAdmitted(o)
	case *corev1.Pod:
		w.checkPodWrite(old.(*corev1.Pod), o)
	}
	switch {
	case runs && !ran:
		w.checkTicket(o)
	case ran && !runs:
		if w.reached["stop"]++; !w.stoppable[uid] && !w.drained[clusterQueueOf[o.GetNamespace()]] && !w.grounds[ground{uid, stamp.Stopped}] {
			w.violate("%s was stopped for no reason", uid)
		}
	}
}

func (w *world) checkSize(job *batchv1.Job) {
	switch has, asked := *job.Spec.Parallelism, w.asked[job.UID]; {
	case has > asked || has < leastPods(job, asked):
		w.violate("%s asked for %d pods, and starts with %d", job.UID, asked, has)
	case has < asked:
		w.reached["partial admission"]++
	}
}

func (w *world) noteRecord(effects state.Effects) {
	if len(effects.Workloads) > 0 {
		w.stirred = time.Now()
	}
	used := maps.Clone(w.used)
	for _, event := range effects.Record.GetEvents() {
		w.say("  record %d: %.700v", w.log.length(), event)
		switch {
		case slices.Contains(effects.Decisions, event):
			w.noteDecision(event, time.Unix(0, effects.Record.TimeUnixNano), used)
		case event.GetAdmitted() != nil, event.GetEvicted() != nil:
			w.say("  that is void")
			w.reached["void decision"]++
		case event.GetPreempted() != nil:
			w.say("  that is void")
			w.reached["void preemption"]++
		case event.GetTermStarted() != nil:
			if w.unvouched = true; event.GetTermStarted().Policy != nil {
				w.notePreemptionAcross("a failover")
			}
		case event.GetHeartbeat() != nil:
			w.unvouched = false
		case event.GetStartRefused() != nil:
			w.reached["refused start"]++
		case event.GetAdopted() != nil:
			w.reached["adoption"]++
		case event.GetSynced() != nil:
			w.rebuilding, w.unvouched = false, false
		case event.GetGone().GetPodsRemain():
			w.reached["deleted job with pods"]++
		}
	}
}

func (w *world) noteDecision(event *logv1.Event, at time.Time, used usage) {
	w.reached["decision"]++
	switch e := event.Kind.(type) {
	case *logv1.Event_Admitted:
		key := turn{types.UID(e.Admitted.Uid), e.Admitted.Epoch}
		w.admissions[key] = decided{cmp.Or(w.admissions[key].first, at), w.api.version}
		w.checkAdmission(e.Admitted, used)
	case *logv1.Event_Preempted:
		w.checkPreemption(e.Preempted)
	case *logv1.Event_Evicted:
		w.reached["eviction "+e.Evicted.Reason]++
		w.evictions++
		w.checkTimeout(e.Evicted)
	}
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
		if mirror := w.mirrorOf(job); !isFinished(job) && (mirror == nil || isRunning(job) != (mirror.Status.Admission != nil)) {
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
	w.checkGangsAtRest(live)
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
	w.checkNothingHalfDone()
	w.checkNoneWaitsInVain()
}

func (w *world) checkNoneLost() {
	for _, g := range w.liveGangs() {
		if !w.isDone(g) {
			w.violate("%s is lost: it never finished", g.id)
		}
	}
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
