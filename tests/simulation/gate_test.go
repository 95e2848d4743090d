package simulation

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// The gate is an admission check with a controller outside Usher. With each Ready it hands
// out a numbered ticket as a podSetUpdate, so a start shows which answer it relied on.
const (
	gate             = "gate"
	ticketAnnotation = "example.com/ticket"
)

type ticket struct {
	uid     types.UID
	flavor  string
	version int // of the cluster, when it was issued
	used    bool
}

func (w *world) defineCheck() {
	w.api.storeOf(admissionChecks).create(&kueue.AdmissionCheck{
		ObjectMeta: metav1.ObjectMeta{Name: gate}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/gate"},
		Status: kueue.AdmissionCheckStatus{Conditions: []metav1.Condition{{Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue}}},
	})
}

func (w *world) someChecks() *kueue.AdmissionChecksStrategy {
	if !w.uses.checks || w.oneIn(4) {
		return nil
	}
	return &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{
		{Name: gate, OnFlavors: pick(w, [][]kueue.ResourceFlavorReference{nil, {"slow"}})},
	}}
}

// findAnswer answers what is pending, and now and then takes a Ready back.
func (w *world) findAnswer(workload *kueue.Workload) {
	if workload.Status.Admission == nil || len(workload.Status.AdmissionChecks) == 0 || hasFinished(workload) {
		return
	}
	refusals := []kueue.CheckState{kueue.CheckStateRetry, kueue.CheckStateRetry, kueue.CheckStateRejected}
	switch said := workload.Status.AdmissionChecks[0].State; {
	case said == kueue.CheckStatePending:
		w.addChore(2, "the gate", func() {
			if w.mishap("refusals", 0.2) {
				w.answer(workload, pick(w, refusals))
			} else {
				w.answer(workload, kueue.CheckStateReady)
			}
		})
	case said == kueue.CheckStateReady && !w.healing:
		w.addChore(0.02, "refusals", func() { w.answer(workload, pick(w, refusals)) })
	}
}

func (w *world) answer(workload *kueue.Workload, answer kueue.CheckState) {
	uid := subjectOf(workload)
	w.say("the gate says %s to %s", answer, uid)
	edit(w, workloads, workload, func(o *kueue.Workload) {
		entry := &o.Status.AdmissionChecks[0]
		switch entry.State = answer; answer {
		case kueue.CheckStateReady:
			number := strconv.Itoa(w.api.version)
			w.tickets[number] = &ticket{uid: uid, flavor: flavorIn(o), version: w.api.version}
			entry.PodSetUpdates = []kueue.PodSetUpdate{{Name: o.Spec.PodSets[0].Name, Annotations: map[string]string{ticketAnnotation: number}}}
		case kueue.CheckStateRetry:
			w.grounds[ground{uid, state.StopCheckRetry}] = true
			entry.RequeueAfterSeconds = new(w.rand.Int32N(2))
		default:
			w.grounds[ground{uid, state.StopRejected}] = true
		}
	})
}

// checkTicket demands of a start that the gate said Ready to this very reservation.
func (w *world) checkTicket(o object) {
	var flavor string
	var t *ticket
	switch o := o.(type) {
	case *batchv1.Job:
		flavor, t = o.Spec.Template.Spec.NodeSelector[flavorLabel], w.tickets[o.Spec.Template.Annotations[ticketAnnotation]]
	case *kueue.Workload:
		flavor = flavorIn(o)
		for _, issued := range w.tickets { // it has no template to carry one, so the latest counts
			if issued.uid == o.UID && (t == nil || issued.version > t.version) {
				t = issued
			}
		}
	}
	rules := w.queueOf(o).Spec.AdmissionChecksStrategy
	if rules == nil {
		return
	}
	if only := rules.AdmissionChecks[0].OnFlavors; len(only) > 0 && !slices.Contains(only, kueue.ResourceFlavorReference(flavor)) {
		return
	}
	reserved := w.admissions[turn{o.GetUID(), frameworks.StampOf(o).Epoch}]
	if t == nil || t.used || t.uid != o.GetUID() || t.flavor != flavor || t.version < reserved.version {
		w.violate("%s starts on a reservation to which the gate has not said Ready: its ticket is %+v", o.GetUID(), t)
		return
	}
	t.used = true
	w.reached["start after a check"]++
}

func isAdmitted(workload *kueue.Workload) bool {
	return runsAlone(workload) && meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadAdmitted)
}
