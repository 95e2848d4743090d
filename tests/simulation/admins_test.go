package simulation

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

const (
	// mostPods is the size of the largest workload. Each pod takes one CPU.
	mostPods    = 3
	flavorLabel = "example.com/flavor"
	// longestTuning is the longest minimum runtime, and the longest wait for a reserve.
	longestTuning = 5 * time.Second
)

var (
	teams           = []string{"a", "b", "c", "d"}
	queueNames      = []string{"shared", "own", "spare"}
	cohortNames     = []string{"org", "east", "west"} // a parent comes before its children
	priorityClasses = []string{"low", "middle", "high"}
	clusterQueueOf  = map[string]string{"a": "shared", "b": "shared", "c": "own", "d": "spare"}
	flavorsOf       = map[string][]string{"shared": {"fast", "slow"}, "own": {"slow"}, "spare": {"slow", "fast"}}
)

func (w *world) defineQueues() {
	for _, name := range flavorsOf["shared"] {
		w.api.storeOf(flavors).create(&kueue.ResourceFlavor{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{flavorLabel: name}},
		})
	}
	for value, name := range priorityClasses {
		w.api.storeOf(workloadPriorities).create(&kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: int32(value)})
	}
	for _, name := range cohortNames {
		if w.uses.cohorts && !w.oneIn(5) {
			w.redefineCohort(name)
		}
	}
	if w.uses.checks {
		w.defineCheck()
	}
	for _, name := range queueNames {
		cq := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{}, AdmissionChecksStrategy: w.someChecks(),
			QueueingStrategy: pick(w, []kueue.QueueingStrategy{kueue.BestEffortFIFO, kueue.BestEffortFIFO, kueue.StrictFIFO}),
		}}
		if !w.oneIn(3) {
			cq.Spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
		}
		w.drawClusterQueue(cq)
		w.api.storeOf(clusterQueues).create(cq)
	}
	for _, team := range teams {
		w.api.storeOf(namespaces).create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team}})
		w.api.storeOf(localQueues).create(&kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(clusterQueueOf[team])},
		})
	}
}

func (w *world) offerAdmins() {
	anyQueue := func() *kueue.ClusterQueue { return pick(w, all[*kueue.ClusterQueue](w, clusterQueues)) }
	w.offer(0.01*w.mood("stop policies"), func() {
		w.setStopPolicy(anyQueue(), pick(w, []kueue.StopPolicy{kueue.None, kueue.None, kueue.Hold, kueue.HoldAndDrain}))
	})
	if w.uses.redefinitions {
		w.offer(0.04*w.mood("queue edits"), func() { edit(w, clusterQueues, anyQueue(), w.drawClusterQueue) })
	}
	if w.uses.redefinitions && w.uses.cohorts {
		w.offer(0.04*w.mood("cohort edits"), func() { w.redefineCohort(pick(w, cohortNames)) })
	}
}

func (w *world) setStopPolicy(cq *kueue.ClusterQueue, policy kueue.StopPolicy) {
	w.say("ClusterQueue %s is set to %s", cq.Name, policy)
	w.drained[cq.Name] = w.drained[cq.Name] || policy == kueue.HoldAndDrain
	edit(w, clusterQueues, cq, func(cq *kueue.ClusterQueue) { cq.Spec.StopPolicy = &policy })
}

// drawClusterQueue gives it a place, quota and policies at random.
func (w *world) drawClusterQueue(cq *kueue.ClusterQueue) {
	spec := &cq.Spec
	if spec.CohortName = ""; w.uses.cohorts && !w.oneIn(10) {
		spec.CohortName = kueue.CohortReference(pick(w, cohortNames))
	}
	nominal := []int{2, 3, 3}
	if spec.CohortName != "" {
		nominal = []int{0, 1, 1, 2, 3}
	}
	spec.ResourceGroups = w.drawQuota(flavorsOf[cq.Name], nominal, spec.CohortName != "")
	spec.FairSharing = &kueue.FairSharing{Weight: new(cpus(pick(w, []int{0, 1, 1, 1, 2})))}
	spec.FlavorFungibility = pick(w, []*kueue.FlavorFungibility{nil, nil, {WhenCanBorrow: kueue.TryNextFlavor}, {WhenCanPreempt: kueue.MayStopSearch}})
	if w.uses.preemption {
		const never, lower = kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority
		spec.Preemption = &kueue.ClusterQueuePreemption{
			WithinClusterQueue:  pick(w, []kueue.PreemptionPolicy{never, lower, lower, kueue.PreemptionPolicyLowerOrNewerEqualPriority}),
			ReclaimWithinCohort: pick(w, []kueue.PreemptionPolicy{never, lower, kueue.PreemptionPolicyAny, kueue.PreemptionPolicyAny}),
		}
		if spec.Preemption.ReclaimWithinCohort != never && w.oneIn(2) {
			spec.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{
				Policy: kueue.BorrowWithinCohortPolicyLowerPriority, MaxPriorityThreshold: pick(w, []*int32{nil, new(int32(0))}),
			}
		}
	}
	cq.Annotations = nil
	for _, key := range []string{frameworks.MinRuntimeAnnotation, frameworks.ReserveAfterAnnotation} {
		if w.uses.tuning && w.oneIn(2) {
			metav1.SetMetaDataAnnotation(&cq.ObjectMeta, key, pick(w, []time.Duration{2 * time.Second, longestTuning}).String())
		}
	}
	w.sayDefinition(cq, spec)
}

// redefineCohort creates, edits or deletes it. One that is only named still joins its members.
func (w *world) redefineCohort(name string) {
	draw := func(cohort *kueue.Cohort) {
		spec := &cohort.Spec
		*spec, cohort.Annotations = kueue.CohortSpec{}, nil
		if place := slices.Index(cohortNames, name); place > 0 && !w.oneIn(8) {
			spec.ParentName = kueue.CohortReference(pick(w, cohortNames[:place]))
		} else if w.oneIn(5) {
			cohort.Annotations = map[string]string{frameworks.FairSharingAnnotation: "usage"}
		}
		if !w.oneIn(3) {
			spec.ResourceGroups = w.drawQuota(flavorsOf["shared"], []int{0, 0, 1, 2}, spec.ParentName != "")
		}
		w.sayDefinition(cohort, spec)
	}
	switch cohort, found := w.api.storeOf(cohorts).objects["/"+name].(*kueue.Cohort); {
	case !found:
		cohort = &kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: name}}
		draw(cohort)
		w.api.storeOf(cohorts).create(cohort)
	case w.oneIn(3):
		w.say("cohort %s is deleted", name)
		w.api.storeOf(cohorts).delete(cohort)
	default:
		edit(w, cohorts, cohort, draw)
	}
}

func (w *world) drawQuota(flavors []string, nominals []int, hasParent bool) []kueue.ResourceGroup {
	group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU}}
	for _, flavor := range flavors {
		nominal := pick(w, nominals)
		quota := kueue.ResourceQuota{Name: corev1.ResourceCPU, NominalQuota: cpus(nominal)}
		if hasParent && w.oneIn(4) {
			quota.BorrowingLimit = new(cpus(w.rand.IntN(3)))
		}
		if hasParent && w.oneIn(4) {
			quota.LendingLimit = new(cpus(w.rand.IntN(nominal + 1)))
		}
		group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor), Resources: []kueue.ResourceQuota{quota}})
	}
	return []kueue.ResourceGroup{group}
}

// makeRoom lets every workload run in the end. In most runs they all can at once, since
// taking turns is the dearest part of a run.
func (w *world) makeRoom() {
	room := mostPods
	if !w.oneIn(4) {
		room *= max(1, w.unfinished())
	}
	for _, cq := range all[*kueue.ClusterQueue](w, clusterQueues) {
		edit(w, clusterQueues, cq, func(cq *kueue.ClusterQueue) {
			cq.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = cpus(room)
		})
	}
}

func (w *world) sayDefinition(o object, spec any) {
	if *story {
		text, err := json.Marshal(spec)
		w.must(err)
		w.say("%s is defined as %s %v", o.GetName(), text, o.GetAnnotations())
	}
}

func cpus(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
