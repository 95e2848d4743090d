package simulation

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

const (
	// quota is the CPUs that each ClusterQueue has of each flavor. It never changes.
	quota       = 3
	flavorLabel = "example.com/flavor"
	// cursedLabel marks a Job whose start someone else's webhook refuses.
	cursedLabel = "example.com/cursed"
)

var (
	teams          = []string{"a", "b", "c"}
	clusterQueueOf = map[string]string{"a": "shared", "b": "shared", "c": "own"}
	flavorsOf      = map[string][]string{"shared": {"fast", "slow"}, "own": {"slow"}}
)

// users is what the checks need to know of what users did.
type users struct {
	// stoppable is the jobs, and the ClusterQueues, that someone gave Usher a reason to stop.
	stoppable map[types.UID]bool
	drained   map[string]bool
}

func (w *world) defineQueues() {
	w.users = users{stoppable: map[types.UID]bool{}, drained: map[string]bool{}}
	for _, name := range flavorsOf["shared"] {
		w.api.storeOf(flavors).create(&kueue.ResourceFlavor{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{flavorLabel: name}},
		})
	}
	for _, name := range []string{"shared", "own"} {
		group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU}}
		for _, flavor := range flavorsOf[name] {
			group.Flavors = append(group.Flavors, kueue.FlavorQuotas{
				Name: kueue.ResourceFlavorReference(flavor), Resources: []kueue.ResourceQuota{{Name: corev1.ResourceCPU, NominalQuota: cpus(quota)}},
			})
		}
		w.api.storeOf(clusterQueues).create(&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{}, ResourceGroups: []kueue.ResourceGroup{group},
			QueueingStrategy: pick(w, []kueue.QueueingStrategy{kueue.BestEffortFIFO, kueue.StrictFIFO}),
			AdmissionScope:   &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing},
		}})
	}
	for _, team := range teams {
		w.api.storeOf(namespaces).create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team}})
		w.api.storeOf(localQueues).create(&kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(clusterQueueOf[team])},
		})
	}
}

func cpus(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func (w *world) offerUsers() {
	w.offer(1.5, w.touchJob)
	w.offer(0.2*w.mood("workload edits"), w.touchWorkload)
	w.offer(0.02*w.mood("standalone workloads"), w.createWorkload)
	w.offer(0.01*w.mood("stop policies"), func() {
		w.setStopPolicy(pick(w, all[*kueue.ClusterQueue](w, clusterQueues)), pick(w, []kueue.StopPolicy{kueue.None, kueue.None, kueue.Hold, kueue.HoldAndDrain}))
	})
}

// touchJob has few names to choose from, so that Jobs are often re-created under one.
func (w *world) touchJob() {
	team, name := pick(w, teams), fmt.Sprint("job", w.rand.IntN(3))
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
		w.say("%s is resized", job.UID)
		w.stoppable[job.UID] = true
		edit(w, jobs, job, func(job *batchv1.Job) { job.Spec.Parallelism = new(1 + *job.Spec.Parallelism%quota) })
	}
}

func (w *world) submit(team, name string) {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name, Labels: map[string]string{frameworks.QueueLabel: "main"}},
		Spec:       batchv1.JobSpec{Suspend: new(true), Parallelism: new(1 + w.rand.Int32N(quota)), Template: podOfOneCPU()},
	}
	switch w.rand.IntN(20) {
	case 0:
		job.Labels[cursedLabel] = "yes"
	case 1:
		job.Spec.Suspend = new(false) // as if the webhook had not been there
	}
	w.api.storeOf(jobs).create(job)
	w.stoppable[job.UID] = isRunning(job)
	w.say("%s is submitted to %s with %d pods, running=%v, labels %v", job.UID, team, *job.Spec.Parallelism, isRunning(job), job.Labels)
}

func podOfOneCPU() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpus(1)}},
	}}}}
}

func (w *world) createWorkload() {
	w.api.storeOf(workloads).create(&kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(w, teams), Name: fmt.Sprint("alone", w.api.version)},
		Spec:       kueue.WorkloadSpec{QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1 + w.rand.Int32N(quota), Template: podOfOneCPU()}}},
	})
}

func (w *world) touchWorkload() {
	existing := all[*kueue.Workload](w, workloads)
	if len(existing) == 0 {
		return
	}
	workload := pick(w, existing)
	uid := workload.UID
	if !standsAlone(workload) {
		uid = workload.OwnerReferences[0].UID
	}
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

func standsAlone(workload *kueue.Workload) bool { return len(workload.OwnerReferences) == 0 }

func hasFinished(workload *kueue.Workload) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished)
}

func runsAlone(workload *kueue.Workload) bool {
	return standsAlone(workload) && workload.Status.Admission != nil && !hasFinished(workload)
}

func (w *world) finishWorkload(workload *kueue.Workload) {
	w.say("%s finishes", workload.UID)
	edit(w, workloads, workload, func(o *kueue.Workload) {
		meta.SetStatusCondition(&o.Status.Conditions, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue})
	})
}

func (w *world) setStopPolicy(cq *kueue.ClusterQueue, policy kueue.StopPolicy) {
	w.say("ClusterQueue %s is set to %s", cq.Name, policy)
	w.drained[cq.Name] = w.drained[cq.Name] || policy == kueue.HoldAndDrain
	edit(w, clusterQueues, cq, func(cq *kueue.ClusterQueue) { cq.Spec.StopPolicy = &policy })
}
