package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
)

const (
	// gangLabel tells one use of a name from the next, and slotLabel the pods of one use.
	gangLabel = "example.com/gang"
	slotLabel = "example.com/slot"
	// kubeletFinalizer stands for a pod's grace period.
	kubeletFinalizer = "example.com/kubelet"
)

// gang is a lone pod, a pod group or a StatefulSet, as its owner knows it. The owner replaces the pods
// of a group or a StatefulSet that fail or go.
type gang struct {
	id, team, name string
	size           int
	labels         map[string]string
	// A group has one shape unless it is mixed. Only such a one is sent pods that it did not declare.
	mixed, lone, isSet bool
	// disturbed says that its owner has given Usher a reason to stop it.
	disturbed bool
	// oversized says that it was sent a larger pod, which its owner would not make again.
	oversized bool
}

func (w *world) podsOf(g *gang) []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](w, gatedPods), func(pod *corev1.Pod) bool { return pod.Labels[gangLabel] != g.id })
}

func (w *world) setOf(g *gang) *appsv1.StatefulSet {
	set, _ := w.api.storeOf(statefulSets).objects[g.team+"/"+g.name].(*appsv1.StatefulSet)
	return set
}

func (w *world) liveGangs() (gangs []*gang) {
	for _, name := range slices.Sorted(maps.Keys(w.gangByName)) {
		gangs = append(gangs, w.gangByName[name])
	}
	return gangs
}

func (w *world) touchGang() {
	team, name := pick(w, teams), pick(w, []string{"group", "group", "lone", "set"})
	g := w.gangByName[team+"/"+name]
	if g == nil {
		w.found(team, name)
		return
	}
	pods := w.podsOf(g)
	var pod *corev1.Pod
	if len(pods) > 0 {
		pod = pick(w, pods)
	}
	switch luck := w.rand.IntN(24); {
	case luck == 0, w.isDone(g) && luck < 16:
		if w.disband(g); w.oneIn(2) {
			w.found(team, name)
		}
	case w.isDone(g) && !g.lone && !slices.ContainsFunc(pods, isGated):
		w.found(team, name) // beside the pods that have ended
	case luck == 1 && g.isSet:
		g.size, g.disturbed = 1+g.size%mostPods, g.disturbed || g.size < mostPods || !w.hasStarted(g)
		w.say("%s is scaled to %d", g.id, g.size)
		edit(w, statefulSets, w.setOf(g), func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(g.size)) })
	case luck < 3 && !g.isSet && !g.lone && !g.mixed && len(pods) > 0:
		w.createGangPod(g, g.size, pick(w, []int{1, 1, 2}))
	case pod == nil || hasEnded(pod):
	case luck == 3:
		w.say("pod %s is deleted", pod.UID)
		g.disturbed = g.disturbed || !w.hasStarted(g)
		w.api.storeOf(gatedPods).delete(pod)
	case luck == 4 && isGated(pod) && w.oneIn(3):
		w.say("pod %s loses its gate, as if the webhook had not been there", pod.UID)
		g.disturbed = true
		edit(w, gatedPods, pod, func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
	case pod.Spec.NodeName == "":
	case luck < 9:
		w.end(pod, corev1.PodFailed)
	case !g.isSet && frameworks.StampOf(pod).Started():
		w.end(pod, corev1.PodSucceeded)
	}
}

// hasStarted reports whether the log knows that it runs. Until then it is admitted whole or not at all.
func (w *world) hasStarted(g *gang) bool {
	return slices.ContainsFunc(w.podsOf(g), func(pod *corev1.Pod) bool {
		logged := w.log.replay.Workload(frameworks.StampOf(pod).Group)
		return logged != nil && logged.Fact.Running && logged.Reservation != nil
	})
}

func (w *world) found(team, name string) {
	g := &gang{
		id: fmt.Sprint(name, ".", len(w.gangs)), team: team, name: name, size: 1 + w.rand.IntN(mostPods),
		labels: map[string]string{frameworks.QueueLabel: "main"}, lone: name == "lone", isSet: name == "set", mixed: name == "group" && w.oneIn(2),
	}
	if !w.oneIn(4) {
		g.labels[frameworks.PriorityClassLabel] = pick(w, priorityClasses)
	}
	if w.oneIn(20) {
		g.labels[cursedLabel] = "yes"
	}
	w.gangs[g.id], w.gangByName[team+"/"+name] = g, g
	w.say("%s is founded in %s: %+v", g.id, team, *g)
	switch {
	case g.lone:
		g.size = 1
		w.createGangPod(g, 0, 1)
	case g.isSet:
		w.api.storeOf(statefulSets).create(&appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name, Labels: g.labels},
			Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(g.size)), Template: podOfOneCPU()},
		})
	}
	w.choresAt = 0
}

func (w *world) disband(g *gang) {
	w.say("%s is deleted", g.id)
	delete(w.gangByName, g.team+"/"+g.name)
	if g.disturbed = true; g.isSet {
		w.api.storeOf(statefulSets).delete(w.setOf(g))
	}
	for _, pod := range all[*corev1.Pod](w, gatedPods) {
		if other := w.gangs[pod.Labels[gangLabel]]; other.team == g.team && other.name == g.name {
			w.api.storeOf(gatedPods).delete(pod)
		}
	}
	w.choresAt = 0
}

// createGangPod does what the webhook would.
func (w *world) createGangPod(g *gang, slot, cpu int) {
	pod := &corev1.Pod{Spec: podOfOneCPU().Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: g.team, Name: fmt.Sprint(g.name, "-", w.api.version),
		Labels: labels.Merge(g.labels, labels.Set{gangLabel: g.id, slotLabel: strconv.Itoa(slot)}), Annotations: map[string]string{},
	}}
	pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = cpus(cpu)
	if g.mixed && slot == 0 {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "driver", Operator: corev1.TolerationOpExists}}
	}
	switch {
	case g.isSet:
		pod.Name, pod.Annotations[podgroup.ParentAnnotation] = fmt.Sprint(g.name, "-", slot), config.StatefulSets
		podgroup.Enrol(pod, podgroup.StatefulSet(w.setOf(g)))
	case !g.lone:
		pod.Labels[podgroup.GroupLabel], pod.Annotations[podgroup.TotalAnnotation] = g.name, strconv.Itoa(g.size)
	}
	_, faults := podgroup.Hold(pod)
	w.must(faults.ToAggregate())
	if cpu > 1 {
		g.disturbed, g.oversized = true, true
	}
	w.api.storeOf(gatedPods).create(pod)
}

func (w *world) end(pod *corev1.Pod, phase corev1.PodPhase) {
	edit(w, gatedPods, pod, func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: phase} })
}

// counts reports whether a pod is one that its owner need not replace.
func counts(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed
}

func (w *world) isDone(g *gang) bool {
	pods := w.podsOf(g)
	if g.lone {
		return len(pods) == 0 || hasEnded(pods[0])
	}
	return len(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !counts(pod) || !hasEnded(pod) })) >= g.size
}

// findPodChores plays the owners, the scheduler and the kubelets.
func (w *world) findPodChores() {
	for _, pod := range all[*corev1.Pod](w, gatedPods) {
		switch {
		case pod.DeletionTimestamp != nil && hasEnded(pod):
			w.addChore(2, "ending pods", func() { edit(w, gatedPods, pod, func(pod *corev1.Pod) { pod.Finalizers = nil }) })
		case pod.DeletionTimestamp != nil:
			w.addChore(1, "ending pods", func() { w.end(pod, pick(w, []corev1.PodPhase{corev1.PodFailed, corev1.PodSucceeded})) })
		case !isGated(pod) && pod.Spec.NodeName == "":
			w.addChore(2, "creating pods", func() {
				edit(w, gatedPods, pod, func(pod *corev1.Pod) {
					pod.Spec.NodeName, pod.Finalizers, pod.Status.Phase = "node", []string{kubeletFinalizer}, corev1.PodRunning
					pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
				})
			})
		}
	}
	for _, g := range w.liveGangs() {
		if g.isSet {
			w.findSetChores(g)
		} else if kept := slices.DeleteFunc(w.podsOf(g), func(pod *corev1.Pod) bool { return !counts(pod) }); len(kept) < g.size && !g.lone {
			slot := 0
			for slices.ContainsFunc(kept, func(pod *corev1.Pod) bool { return pod.Labels[slotLabel] == strconv.Itoa(slot) }) {
				slot++
			}
			w.addChore(1, "replacing pods", func() { w.createGangPod(g, slot, 1) })
		}
	}
}

// findSetChores makes or removes each pod only once those before it run.
func (w *world) findSetChores(g *gang) {
	inOrder := true
	for slot := range mostPods {
		switch pod, _ := w.api.storeOf(gatedPods).objects[fmt.Sprint(g.team, "/", g.name, "-", slot)].(*corev1.Pod); {
		case pod == nil && slot < g.size && inOrder:
			w.addChore(1, "replacing pods", func() { w.createGangPod(g, slot, 1) })
			fallthrough
		case pod == nil, pod.DeletionTimestamp != nil:
			inOrder = inOrder && slot >= g.size
		case slot >= g.size && inOrder || hasEnded(pod):
			w.addChore(1, "ending pods", func() { w.api.storeOf(gatedPods).delete(pod) })
		default:
			inOrder = inOrder && (pod.Spec.NodeName != "" || slot >= g.size)
		}
	}
}

// finishGangs ends whatever runs, and reports whether anything did.
func (w *world) finishGangs() (some bool) {
	for _, g := range w.liveGangs() {
		for _, pod := range w.podsOf(g) {
			if !isGated(pod) && !hasEnded(pod) {
				if some = true; g.isSet {
					w.disband(g)
					break
				}
				w.end(pod, corev1.PodSucceeded)
			}
		}
	}
	return some
}

// mendGangs deletes what might never finish.
func (w *world) mendGangs() {
	for _, g := range w.liveGangs() {
		if g.labels[cursedLabel] != "" || g.oversized {
			w.disband(g)
		}
	}
}

func isGated(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 }

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func cpusOf(pod *corev1.Pod) int32 {
	return int32(pod.Spec.Containers[0].Resources.Requests.Cpu().Value())
}
