package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

const (
	maxExecTimeLabel = "kueue.x-k8s.io/max-exec-time-seconds"
	reactivate       = `{"spec": {"active": true}}`
)

func TestLifecycle(t *testing.T) {
	c := newClusterWithUsher(t, "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}")
	testAdmissionChecks(t, c)
	t.Run("the example of cohorts", func(t *testing.T) { testCohortsExample(t, c) })

	c.run(t, "a Job that runs out of time is deactivated until someone reactivates it", 1, func(m *team) {
		m.submit("slow", limitedTo("2"))
		name := m.workloadOf("slow")
		w := m.awaitDeactivated(name, "MaximumExecutionTimeExceeded")
		check(m.t, errors.Join(expect.Is(*w.Spec.MaximumExecutionTimeSeconds, 2), expect.Is(w.Status.AccumulatedPastExecutionTimeSeconds, nil)))
		m.awaitEvents(name, "MaximumExecutionTimeExceeded", "EvictedDueToDeactivatedDueToMaximumExecutionTimeExceeded")

		m.patchJob("slow", `{"metadata": {"labels": {"`+maxExecTimeLabel+`": "600"}}}`)
		m.patchWorkload(name, reactivate)
		m.awaitRunning("slow")
		m.awaitCondition(name, kueue.WorkloadRequeued, "True", "Reactivated")
		m.awaitCondition(name, kueue.WorkloadPodsReady, "True", "Started")
	})

	c.run(t, "a Job is admitted in part, and gets its size back when it stops", 3, func(m *team) {
		submitted := m.submit("elastic", inPart(5))
		job := m.awaitPods("elastic", 3)
		check(m.t, errors.Join(expect.Is(*job.Spec.Parallelism, 3), expect.Is(*job.Spec.Completions, 3)))
		w := m.awaitCondition(m.workloadOf("elastic"), kueue.WorkloadPodsReady, "True", "Started")
		check(m.t, errors.Join(expect.Is(w.Spec.PodSets[0].Count, 5), expect.Is(*w.Spec.PodSets[0].MinCount, 2), expect.Is(*w.Status.Admission.PodSetAssignments[0].Count, 3)))
		_, err := m.tryPatchJob("elastic", `{"spec": {"parallelism": 5, "completions": 5}}`)
		m.mustRefuse(err, "only while the Job is suspended")

		m.patchWorkload(w.Name, `{"spec": {"active": false}}`)
		m.awaitRestored(submitted)
		m.submit("small")
		m.awaitRunning("small")
		m.patchWorkload(w.Name, reactivate)
		m.awaitPods("elastic", 2)
	})

	c.run(t, "a lender takes its quota back once the borrower's pods have ended", 2, func(lender *team) {
		borrower := c.newTeam(lender.t, 2)
		lender.lendTo(borrower)
		submitted := borrower.submit("guest", func(job *batchv1.Job) {
			job.Spec.Parallelism, job.Spec.Template.Labels[poolOf] = new(int32(2)), lender.pool
		})
		borrower.awaitPods("guest", 2)
		guest := borrower.workloadOf("guest")
		borrower.awaitAdmitted(guest)
		borrower.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			if cq.Status.AdmittedWorkloads != 1 || cq.Status.FairSharing == nil {
				return fmt.Errorf("it is %v", cq.Status)
			}
			return errors.Join(expect.Is(cq.Status.FlavorsUsage[0].Resources[0].Borrowed.String(), "2"), expect.Is(cq.Status.FairSharing.WeightedShare, 1000))
		})
		borrower.awaitCohortShare(500)

		lender.submit("owner")
		lender.awaitRunning("owner") // the auditor counts both against the lender's quota
		w := borrower.awaitWaiting("guest", "")
		borrower.awaitCondition(guest, kueue.WorkloadRequeued, "True", "Preempted")
		check(lender.t, errors.Join(
			hasCondition(w.Status.Conditions, kueue.WorkloadEvicted, "True", "Preempted: Preempted for a workload of another namespace"),
			hasCondition(w.Status.Conditions, kueue.WorkloadPreempted, "True", "InCohortReclamation"),
		))
		borrower.awaitRestored(submitted)
		borrower.awaitEvents(guest, "Preempted", "EvictedDueToPreempted")
		lender.awaitEvents(lender.workloadOf("owner"), "PreemptedWorkload")
		borrower.awaitCohortShare(0)

		lender.deleteJob("owner", metav1.DeletePropagationBackground)
		borrower.awaitCondition(guest, kueue.WorkloadPreempted, "False", "QuotaReserved: Previously")
	})

	c.run(t, "a tree that shares by usage shows that, and no share", 1, func(m *team) {
		cohort := &kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: m.name, Annotations: map[string]string{"usher.dev/fair-sharing": "usage"}}}
		_, err := m.client.Cohorts().Create(m.t.Context(), cohort, metav1.CreateOptions{})
		check(m.t, err)
		m.patchClusterQueue(fmt.Sprintf(`{"spec": {"cohortName": %q}}`, m.name))
		m.awaitLocalQueue(func(lq *kueue.LocalQueue) error {
			if lq.Status.FairSharing == nil {
				return fmt.Errorf("it shows no usage: %+v", lq.Status)
			}
			return nil
		})
		m.submit("train")
		m.awaitRunning("train")
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			return errors.Join(expect.Is(cq.Status.AdmittedWorkloads, 1), expect.Is(cq.Status.FairSharing, nil))
		})
		// Usage is zero at the admission, and is next shown when the status changes.
		m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return expect.Is(lq.Status.AdmittedWorkloads, 1) })
		m.deleteJob("train", metav1.DeletePropagationBackground)
		m.consumed()
	})
}

func limitedTo(seconds string) func(*batchv1.Job) {
	return func(job *batchv1.Job) { job.Labels[maxExecTimeLabel] = seconds }
}

// inPart makes an Indexed Job that will run with as few as two of its pods.
func inPart(pods int32) func(*batchv1.Job) {
	return func(job *batchv1.Job) {
		job.Annotations["kueue.x-k8s.io/job-min-parallelism"] = "2"
		job.Annotations["kueue.x-k8s.io/job-completions-equal-parallelism"] = "true"
		job.Spec.Parallelism, job.Spec.Completions, job.Spec.CompletionMode = &pods, &pods, new(batchv1.IndexedCompletion)
	}
}

// lendTo takes the borrower's quota away, and puts it in a cohort of weight 2 under the lender's.
func (m *team) lendTo(borrower *team) {
	m.t.Helper()
	_, err := m.client.Cohorts().Create(m.t.Context(), &kueue.Cohort{ObjectMeta: named(borrower.name), Spec: kueue.CohortSpec{
		ParentName: kueue.CohortReference(m.name), FairSharing: &kueue.FairSharing{Weight: new(resource.MustParse("2"))},
	}}, metav1.CreateOptions{})
	check(m.t, err)
	m.patchClusterQueue(fmt.Sprintf(`{"spec": {"cohortName": %q, "preemption": {"reclaimWithinCohort": "Any"}}}`, m.name))
	borrower.patchClusterQueue(fmt.Sprintf(`{"spec": {"cohortName": %q, "resourceGroups": [{"coveredResources": ["cpu"],
		"flavors": [{"name": %q, "resources": [{"name": "cpu", "nominalQuota": 0}]}]}]}}`, borrower.name, m.name))
	borrower.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
		return expect.Is(len(cq.Status.FlavorsUsage) == 1 && string(cq.Status.FlavorsUsage[0].Name) == m.name, true)
	})
}

func (m *team) awaitCohortShare(share int64) {
	m.t.Helper()
	m.eventually("the cohort's share", func() error {
		cohort, err := m.client.Cohorts().Get(m.t.Context(), m.name, metav1.GetOptions{})
		if err != nil || cohort.Status.FairSharing == nil {
			return errors.Join(errors.New("it has none"), err)
		}
		return expect.Is(cohort.Status.FairSharing.WeightedShare, share)
	})
}

// awaitRestored waits until the Job's spec is as it was submitted.
func (m *team) awaitRestored(submitted *batchv1.Job) {
	m.t.Helper()
	m.eventually(submitted.Name+" to be restored", func() error { return expect.Is(cmp.Diff(submitted.Spec, m.job(submitted.Name).Spec), "") })
}

func (m *team) awaitWorkload(name string, holds func(*kueue.Workload) error) (w *kueue.Workload) {
	m.t.Helper()
	m.eventually("Workload "+name, func() (err error) {
		if w, err = m.client.Workloads(m.name).Get(m.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		return holds(w)
	})
	return w
}

// awaitDeactivated waits until Usher has deactivated a Workload for that cause, and taken its quota.
func (m *team) awaitDeactivated(name string, cause kueue.EvictionUnderlyingCause) *kueue.Workload {
	m.t.Helper()
	return m.awaitWorkload(name, func(w *kueue.Workload) error {
		counted := kueue.WorkloadSchedulingStatsEviction{Reason: "Deactivated", UnderlyingCause: cause, Count: 1}
		return errors.Join(
			hasCondition(w.Status.Conditions, kueue.WorkloadEvicted, "True", "DeactivatedDueTo"+string(cause)),
			hasCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved, "False", "deactivated"),
			expect.Is(w.Spec.Active != nil && !*w.Spec.Active, true),
			expect.Is(w.Status.SchedulingStats != nil && slices.Contains(w.Status.SchedulingStats.Evictions, counted), true),
		)
	})
}
