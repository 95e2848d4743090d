package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
)

// flavorOfPod is empty unless the pod runs on quota. One that lost its gate by hand selects no flavor, and may be adopted.
func flavorOfPod(pod *corev1.Pod) string {
	if isGated(pod) || hasEnded(pod) {
		return ""
	}
	for _, podSet := range frameworks.StampOf(pod).PodSets {
		if flavor := podSet.Grants["cpu"].Flavor; podSet.Name == pod.Labels[frameworks.PodSetLabel] {
			return flavor
		}
	}
	return ""
}

// checkPodWrite sees each of Usher's patches to a pod.
func (w *world) checkPodWrite(old, pod *corev1.Pod) {
	if !isGated(old) || isGated(pod) {
		return
	}
	g, stamp := w.gangs[pod.Labels[gangLabel]], frameworks.StampOf(pod)
	if flavor := flavorOfPod(pod); flavor == "" || pod.Spec.NodeSelector[flavorLabel] != flavor {
		w.violate("pod %s starts on %q with the selector %v", pod.UID, flavor, pod.Spec.NodeSelector)
	}
	var used, failed, declared int
	for _, podSet := range stamp.PodSets {
		declared += int(podSet.Count)
	}
	for _, other := range all[*corev1.Pod](w, gatedPods) {
		switch theirs := frameworks.StampOf(other); {
		case theirs.Group != stamp.Group || theirs.Epoch != stamp.Epoch:
		case flavorOfPod(other) != "" || !g.isSet && other.Status.Phase == corev1.PodSucceeded && counts(other):
			used++
		case other.Status.Phase == corev1.PodFailed:
			failed++
		}
	}
	if used >= declared || declared > g.size && !g.isSet {
		w.violate("pod %s starts beside %d others, on an admission for %d of %d", pod.UID, used, declared, g.size)
	}
	if rules := w.queueOf(pod).Spec.AdmissionChecksStrategy; rules != nil && len(rules.AdmissionChecks[0].OnFlavors) == 0 {
		w.checkAnswered(types.UID(stamp.Group), stamp.Epoch)
	}
	w.reached["pod start"]++
	w.reached["replacement pod"] += min(1, failed)
	w.reached["group of two shapes"] += len(stamp.PodSets) - 1
}

func (w *world) checkAnswered(uid types.UID, epoch uint64) {
	for _, t := range w.tickets {
		if t.uid == uid && t.version >= w.admissions[turn{uid, epoch}].version {
			return
		}
	}
	w.violate("%s starts on a reservation to which the gate has not said Ready", uid)
}

// checkPodDeletion demands a reason for each pod that Usher deletes.
func (w *world) checkPodDeletion(pod *corev1.Pod) {
	g, stamp := w.gangs[pod.Labels[gangLabel]], frameworks.StampOf(pod)
	uid := types.UID(stamp.Group)
	switch {
	case pod.DeletionTimestamp != nil || hasEnded(pod):
	case isGated(pod):
		if w.reached["excess pod"]++; !g.disturbed && (g.lone || g.mixed || g.isSet) {
			w.violate("pod %s was deleted, and its owner made none too many", pod.UID)
		}
	case !stamp.HasAdmission():
		w.reached["pod that lost its gate"]++
	case stamp.Stopped == "":
		w.violate("pod %s was deleted while its start stood", pod.UID)
	case g.disturbed || w.stoppable[uid] || w.drained[clusterQueueOf[pod.Namespace]] || w.grounds[ground{uid, stamp.Stopped}]:
		w.reached["pod stopped: "+stamp.Stopped]++
	default:
		w.violate("pod %s was stopped for no reason: %s", pod.UID, stamp.Stopped)
	}
}

func (w *world) loggedGang(pod *corev1.Pod) *state.Workload {
	namespace, group, lone := podgroup.KeyOf(pod).Split()
	if lone != "" {
		return w.log.replay.Workload(lone)
	}
	return w.log.replay.PodGroup(namespace, group)
}

// checkGangsAtRest demands that each runs whole or not at all, as the log and its Workload say. It notes their UIDs in live.
func (w *world) checkGangsAtRest(live map[string]bool) {
	for _, pod := range all[*corev1.Pod](w, gatedPods) {
		logged, stamp := w.loggedGang(pod), frameworks.StampOf(pod)
		if logged != nil {
			live[logged.Object.Uid] = true
		}
		switch {
		case hasEnded(pod):
		case logged == nil || logged.Fact.Finished != nil:
			w.violate("pod %s is lost: the log lacks it", pod.UID)
		case !isGated(pod) && (logged.Reservation == nil || logged.Stop != nil || stamp.Epoch != logged.Epoch || stamp.Group != logged.Object.Uid):
			w.violate("pod %s runs without an admission", pod.UID)
		case isGated(pod) && logged.Reservation != nil && !w.gangs[pod.Labels[gangLabel]].disturbed:
			w.violate("pod %s is gated, and its group holds quota", pod.UID)
		default:
			if mirror := w.mirrorOfGang(logged); mirror == nil || (mirror.Status.Admission != nil) != (logged.Reservation != nil) {
				w.violate("the Workload of %s does not show how it stands", pod.UID)
			}
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if workload.Annotations[frameworks.GroupWorkloadAnnotation] != "" && !live[string(subjectOf(workload))] {
			w.violate("Workload %s has outlived its pods", workload.UID)
		}
	}
}

func (w *world) mirrorOfGang(logged *state.Workload) *kueue.Workload {
	mirror, _ := w.api.storeOf(workloads).objects[logged.Object.Namespace+"/"+logged.Fact.WorkloadName].(*kueue.Workload)
	if mirror == nil || string(subjectOf(mirror)) != logged.Object.Uid {
		return nil
	}
	return mirror
}

// gangWaiters calls add for each that has all its pods, and only such as it declared, and no quota.
func (w *world) gangWaiters(add func(o object, workload *kueue.Workload, pods int32)) {
	for _, g := range w.liveGangs() {
		pods := slices.DeleteFunc(w.podsOf(g), hasEnded)
		if len(pods) == 0 || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isGated(pod) }) {
			continue
		}
		logged := w.loggedGang(pods[0])
		if logged == nil || logged.Reservation != nil || w.mirrorOfGang(logged) == nil {
			continue
		}
		var need int32
		for _, pod := range pods {
			need += cpusOf(pod)
		}
		if g.isSet {
			need = int32(g.size)
		}
		subject := pods[0].DeepCopy()
		subject.UID = types.UID(logged.Object.Uid)
		add(subject, w.mirrorOfGang(logged), need)
	}
}

// reserved is what runs, and the seats that groups keep for pods which they lack.
func (w *world) reserved() usage {
	used := w.running()
	for _, pod := range all[*corev1.Pod](w, gatedPods) {
		if flavor := flavorOfPod(pod); flavor != "" {
			used[pool{clusterQueueOf[pod.Namespace], flavor}] -= int(cpusOf(pod))
		}
	}
	for cq := range w.log.replay.ClusterQueues() {
		for holder := range cq.Holders() {
			for key, amount := range holder.Reservation.Amounts() {
				if holder.Fact.PodGroup != nil {
					used[pool{cq.Name, key.Flavor}] += int(amount / 1000)
				}
			}
		}
	}
	return used
}
