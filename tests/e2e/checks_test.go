package e2e

import (
	"errors"
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

const readyWithUpdates = `"state": "Ready", "podSetUpdates": [{"name": "main", "labels": {"budget": "granted"}, "annotations": {"ticket": "42"}}]`

func testAdmissionChecks(t *testing.T, c *cluster) {
	c.run(t, "a check starts a Job, sends it back and rejects it", 1, func(m *team) {
		m.requireCheck()
		submitted := m.submit("train")
		name := m.workloadOf("train")
		m.awaitPendingCheck(name, 0)
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			s := cq.Status
			if err := errors.Join(expect.Is(s.ReservingWorkloads, 1), expect.Is(s.AdmittedWorkloads, 0)); err != nil {
				return err
			}
			return errors.Join(expect.Is(s.FlavorsReservation[0].Resources[0].Total.String(), "1"), expect.Is(s.FlavorsUsage[0].Resources[0].Total.String(), "0"))
		})
		check(m.t, expect.Is(m.job("train").Generation, submitted.Generation))

		m.answer(name, readyWithUpdates)
		template := m.awaitRunning("train").Spec.Template
		check(m.t, errors.Join(expect.Is(template.Labels["budget"], "granted"), expect.Is(template.Annotations["ticket"], "42")))
		m.awaitAdmitted(name)

		m.answer(name, `"state": "Retry", "requeueAfterSeconds": 2`)
		m.awaitCondition(name, kueue.WorkloadEvicted, "True", "AdmissionCheck: ")
		w := m.awaitPendingCheck(name, 1)
		check(m.t, hasCondition(w.Status.Conditions, kueue.WorkloadRequeued, "True", "BackoffFinished"))
		m.awaitRestored(submitted)

		m.answer(name, `"state": "Rejected"`)
		m.awaitDeactivated(name, "AdmissionCheck")
		m.awaitEvents(name, "AdmissionCheckRejected", "EvictedDueToAdmissionCheck")

		// An answer that comes late is for no reservation, and least of all the next.
		m.answer(name, readyWithUpdates)
		m.patchWorkload(name, reactivate)
		m.awaitPendingCheck(name, 0)
		m.awaitRestored(submitted)
	})

	c.run(t, "updates that contradict the Job refuse its start", 1, func(m *team) {
		m.requireCheck()
		m.submit("train", func(job *batchv1.Job) { job.Spec.Template.Labels["budget"] = "mine" })
		name := m.workloadOf("train")
		m.awaitPendingCheck(name, 0)
		m.answer(name, readyWithUpdates)
		m.awaitWaiting("train", `label budget to "granted", and it is already "mine"`)
	})

	c.run(t, "a check that is added later can stop a Job, and stays while it is needed", 1, func(m *team) {
		m.submit("train")
		name := m.workloadOf("train")
		m.awaitAdmitted(name)
		m.requireCheck()
		m.awaitWorkload(name, func(w *kueue.Workload) error { return expect.Is(len(w.Status.AdmissionChecks), 1) })
		m.awaitRunning("train")

		checks := m.client.AdmissionChecks()
		check(m.t, checks.Delete(m.t.Context(), m.name, metav1.DeleteOptions{}))
		m.answer(name, `"state": "Retry"`)
		m.awaitPendingCheck(name, 1)
		_, err := checks.Get(m.t.Context(), m.name, metav1.GetOptions{})
		check(m.t, err)

		m.patchClusterQueue(`{"spec": {"admissionChecksStrategy": null}}`)
		check(m.t, expect.Is(len(m.awaitAdmitted(name).Status.AdmissionChecks), 0))
		m.awaitRunning("train")
		m.eventually("the check to go", func() error { return isGone(checks.Get(m.t.Context(), m.name, metav1.GetOptions{})) })
	})

	c.run(t, "a Workload that stands alone cannot bring its own verdict", 1, func(m *team) {
		m.requireCheck()
		m.createWorkload("alone", m.withOwner, func(w *kueue.Workload) {
			w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: kueue.AdmissionCheckReference(m.name), State: kueue.CheckStateReady}}
		})
		m.awaitPendingCheck("alone", 0)
		m.answer("alone", `"state": "Rejected"`)
		m.awaitDeactivated("alone", "AdmissionCheck")

		m.answer("alone", `"state": "Ready"`)
		m.patchWorkload("alone", reactivate)
		m.awaitPendingCheck("alone", 0)
		m.answer("alone", `"state": "Ready"`)
		m.awaitAdmitted("alone")
	})
}

// requireCheck gives the team's ClusterQueue an admission check, whose controller the test plays.
func (m *team) requireCheck() {
	m.t.Helper()
	checks := m.client.AdmissionChecks()
	_, err := checks.Create(m.t.Context(), &kueue.AdmissionCheck{ObjectMeta: named(m.name), Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/budget"}}, metav1.CreateOptions{})
	check(m.t, err)
	_, err = checks.Patch(m.t.Context(), m.name, types.MergePatchType, []byte(`{"status": {"conditions": [
		{"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`), metav1.PatchOptions{}, "status")
	check(m.t, err)
	m.patchClusterQueue(fmt.Sprintf(`{"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": %q}]}}}`, m.name))

	// No status tells when the log has the rule, but a workload's does.
	probe := m.neighbour()
	probe.createWorkload("probe", func(w *kueue.Workload) { w.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Limits = nil })
	probe.awaitWorkload("probe", func(w *kueue.Workload) error { return expect.Is(len(w.Status.AdmissionChecks), 1) })
	check(m.t, m.client.Workloads(probe.name).Delete(m.t.Context(), "probe", metav1.DeleteOptions{}))
	m.eventually("the check's finalizer", func() error {
		ac, err := checks.Get(m.t.Context(), m.name, metav1.GetOptions{})
		return errors.Join(err, expect.Is(len(ac.Finalizers), 1))
	})
}

// answer sets fields of the check's state by server-side apply, as Kueue's own controllers do.
func (m *team) answer(workload, fields string) {
	m.t.Helper()
	_, err := m.client.Workloads(m.name).Patch(m.t.Context(), workload, types.ApplyPatchType, fmt.Appendf(nil,
		`{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "status": {"admissionChecks": [
		{"name": %q, "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z", %s}]}}`, m.name, fields),
		metav1.PatchOptions{FieldManager: "budget", Force: new(true)}, "status")
	check(m.t, err)
}

// awaitPendingCheck waits for a reservation that nothing has been said of, after that many retries.
func (m *team) awaitPendingCheck(workload string, retries int32) *kueue.Workload {
	m.t.Helper()
	return m.awaitWorkload(workload, func(w *kueue.Workload) error {
		if len(w.Status.AdmissionChecks) != 1 {
			return fmt.Errorf("its status is %v", w.Status)
		}
		entry := w.Status.AdmissionChecks[0]
		return errors.Join(
			hasCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved, "True", ""),
			hasCondition(w.Status.Conditions, kueue.WorkloadAdmitted, "False", "UnsatisfiedChecks"),
			expect.Is(entry.State, kueue.CheckStatePending), expect.Is(ptr.Deref(entry.RetryCount, 0), retries),
			expect.Is(len(entry.PodSetUpdates), 0), expect.Is(entry.RequeueAfterSeconds, nil),
		)
	})
}
