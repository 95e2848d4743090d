package simulation

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// checkPreemption demands that the definitions allow each victim to be taken.
func (w *world) checkPreemption(d *logv1.Preempted) {
	definitions, queues := w.loggedDefinitions(), map[string]*kueue.ClusterQueue{}
	for _, o := range definitions {
		if cq, ok := o.(*kueue.ClusterQueue); ok {
			queues[cq.Name] = cq
		}
	}
	c, preemptor := newCharter(definitions), w.log.replay.Workload(d.Uid)
	ours := queues[clusterQueueOf[preemptor.Object.Namespace]]
	w.preempted = true
	for _, v := range d.Victims {
		victim := w.log.replay.Workload(v.Uid)
		theirs := queues[clusterQueueOf[victim.Object.Namespace]]
		if c.root(ours.Name) != c.root(theirs.Name) || !allows(ours.Spec.Preemption, ours == theirs, preemptor.Priority, victim.Priority) {
			w.violate("no policy lets %s preempt %s", d.Uid, v.Uid)
		}
		began := w.runs[types.UID(v.Uid)].going || victim.Reservation != nil && !victim.Reservation.AwaitsChecks()
		if least, err := time.ParseDuration(theirs.Annotations[frameworks.MinRuntimeAnnotation]); err == nil && began {
			w.reached["preemption after a minimum runtime"]++
			if ran := time.Since(w.admissions[turn{types.UID(v.Uid), v.Epoch - 1}].first); ran < least-rounding {
				w.violate("%s was preempted after %s, within its minimum runtime", v.Uid, ran)
			}
		}
		w.grounds[ground{types.UID(v.Uid), state.StopPreempted}] = true
		w.reached["preemption "+v.Reason]++
		w.evictions++
	}
}

func allows(policies *kueue.ClusterQueuePreemption, sameQueue bool, preemptor, victim int32) bool {
	if policies == nil {
		return false
	}
	policy := policies.ReclaimWithinCohort
	if sameQueue {
		policy = policies.WithinClusterQueue
	}
	return policy == kueue.PreemptionPolicyAny ||
		policy == kueue.PreemptionPolicyLowerPriority && victim < preemptor ||
		policy == kueue.PreemptionPolicyLowerOrNewerEqualPriority && victim <= preemptor
}

// notePreemptionAcross counts an event if it comes while some preemptor waits for its victims.
func (w *world) notePreemptionAcross(event string) {
	for range w.log.replay.Claimants() {
		w.reached["preemption across "+event]++
		return
	}
}
