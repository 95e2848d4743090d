package simulation

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// audit is what the checks of quota remember.
//
// Usher hears of an edit late, and lowering quota evicts nobody, so usage is judged as it
// rises, by the definitions that had reached the log. The log says only which versions
// those were: what they grant, and what runs, is read from the cluster.
type audit struct {
	definitions map[string]object // by resourceVersion
	used        usage
	// charter is the one under which the latest admission was decided.
	charter charter
	// outdated is the workloads last admitted under another. Each was judged at its decision.
	outdated map[types.UID]bool
}

// running goes by the cluster alone, and counts pods that are still ending. A Job that
// was never started has no flavor, and is left to checkRest.
func (w *world) running() usage {
	used, unborn := usage{}, map[types.UID]int32{}
	use := func(o object, flavor string, cpus int32) {
		if flavor != "" {
			used[pool{clusterQueueOf[o.GetNamespace()], flavor}] += int(cpus)
		}
	}
	for _, pod := range all[*corev1.Pod](w, pods) {
		unborn[pod.OwnerReferences[0].UID]--
		use(pod, pod.Spec.NodeSelector[flavorLabel], 1)
	}
	for _, pod := range all[*corev1.Pod](w, gatedPods) {
		use(pod, flavorOfPod(pod), cpusOf(pod))
	}
	for _, job := range all[*batchv1.Job](w, jobs) {
		if isRunning(job) {
			use(job, job.Spec.Template.Spec.NodeSelector[flavorLabel], max(0, *job.Spec.Parallelism+unborn[job.UID]))
		}
	}
	for _, workload := range all[*kueue.Workload](w, workloads) {
		if runsAlone(workload) {
			use(workload, flavorIn(workload), workload.Spec.PodSets[0].Count)
		}
	}
	return used
}

func flavorIn(workload *kueue.Workload) string {
	return string(workload.Status.Admission.PodSetAssignments[0].Flavors[corev1.ResourceCPU])
}

// checkQuota follows a change to one workload or to its pods.
func (w *world) checkQuota(uid types.UID) {
	before := w.used
	w.used = w.running()
	for p, cpus := range w.used {
		switch more := cpus - before[p]; {
		case more <= 0:
		case w.outdated[uid]:
			w.reached["start across an edit of quota"]++
		default:
			if name := w.charter.overdrawn(maps.Clone(before), p, more); name != "" {
				w.violate("quota is exceeded: with %s, %s runs %d CPUs of %s, which overdraws %s", uid, p.name, cpus, p.flavor, name)
			}
			if w.reached["start"]++; cpus > w.charter.grant(p).nominal {
				w.reached["borrowing"]++
			}
			if parent := w.charter.parents[p.name]; parent != "" && w.charter.balance(pool{parent, p.flavor}, w.used) < 0 {
				w.reached["borrowing between cohorts"]++
			}
		}
	}
}

// checkAdmission adds an admission to used, which is what runs and what its record admitted earlier.
func (w *world) checkAdmission(d *logv1.Admitted, used usage) {
	if c := newCharter(w.loggedDefinitions()); !c.equal(w.charter) {
		w.charter = c
		for uid := range w.outdated {
			w.outdated[uid] = true
		}
	}
	w.outdated[types.UID(d.Uid)] = false
	for _, podSet := range d.Admission.PodSets {
		p, more := pool{d.Admission.ClusterQueue, podSet.Grants[0].Flavor}, int(podSet.Count)*int(podSet.Grants[0].PerPod/1000)
		if name := w.charter.overdrawn(used, p, more); name != "" {
			w.violate("quota is exceeded: %s is admitted to %d CPUs of %s in %s, which overdraws %s", d.Uid, more, p.flavor, p.name, name)
		}
		used[p] += more
	}
}

func (w *world) loggedDefinitions() (definitions []object) {
	for o := range w.log.replay.Objects() {
		if o.GetClusterQueue() != nil || o.GetCohort() != nil {
			definitions = append(definitions, w.definitions[o.Version])
		}
	}
	return definitions
}

func (w *world) presentCharter() charter {
	return newCharter(slices.Concat(w.api.storeOf(clusterQueues).list(), w.api.storeOf(cohorts).list()))
}
