package e2e

import (
	"errors"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/tests/rig"
)

// One cluster lives under three configurations, the last of them with a new log.
func TestTimeoutsAndRetentionOutlastRestarts(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	dev := rig.StartDev(t, c.Kubeconfig, dir, "--config", configFile(t,
		"waitForPodsReady: {timeout: 2s, requeuingStrategy: {backoffLimitCount: 1, backoffBaseSeconds: 3}}"))
	m := c.newTeam(t, 4)
	for _, name := range []string{"stuck", "revived"} {
		m.submit(name, func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{"zone": "nowhere"} })
	}
	m.createWorkload("alone")
	stuck, revived := m.workloadOf("stuck"), m.workloadOf("revived")
	w := m.awaitCondition(stuck, kueue.WorkloadRequeued, "False", "PodsReadyTimeout")
	check(t, errors.Join(expect.Is(*w.Status.RequeueState.Count, 1), expect.Is(w.Status.RequeueState.RequeueAt != nil, true),
		expect.Is(ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0) >= 2, true), hasCondition(w.Status.Conditions, kueue.WorkloadPodsReady, "False", "WaitForStart")))
	m.awaitCondition(stuck, kueue.WorkloadRequeued, "True", "BackoffFinished")
	for _, name := range []string{stuck, revived, "alone"} {
		check(t, expect.Is(m.awaitDeactivated(name, "RequeuingLimitExceeded").Status.RequeueState, nil))
	}

	check(t, dev.Stop())
	retaining := configFile(t, "objectRetentionPolicies: {workloads: {afterFinished: 1s, afterDeactivatedByKueue: 1s}}")
	dev = rig.StartDev(t, c.Kubeconfig, dir, "--config", retaining, "--without", "queue-sync")
	m.patchWorkload(revived, reactivate)
	m.patchWorkload(revived, `{"spec": {"active": false}}`)
	sync, _ := dev.Serve("queue-sync")
	jobs, workloads := c.client.BatchV1().Jobs(m.name), c.client.Workloads(m.name)
	done := m.submit("done", runFor("1s"))
	m.awaitEvents(frameworks.WorkloadName(frameworks.Batch{Job: done}), "Deleted")
	m.eventually("all that has expired to go", func() error {
		return errors.Join(isGone(jobs.Get(t.Context(), "stuck", metav1.GetOptions{})), isGone(workloads.Get(t.Context(), "alone", metav1.GetOptions{})))
	})

	checked, partial := c.newTeam(t, 1), c.newTeam(t, 3)
	checked.requireCheck()
	checked.submit("awaiting")
	awaiting := checked.workloadOf("awaiting")
	checked.awaitPendingCheck(awaiting, 0)
	checked.answer(awaiting, `"state": "Retry"`)
	checked.awaitPendingCheck(awaiting, 1)
	submitted := partial.submit("shrunk", inPart(5))
	shrunk := partial.awaitPods("shrunk", 3)

	check(t, errors.Join(sync.Stop(), dev.Stop()))
	reserved := checked.awaitPendingCheck(awaiting, 1) // as the last Usher left it
	rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--config", retaining)
	checked.submit("behind")
	checked.awaitWaiting("behind", noRoom)
	check(t, errors.Join(expect.Is(checked.awaitPendingCheck(awaiting, 1).ResourceVersion, reserved.ResourceVersion), expect.Is(*checked.job("awaiting").Spec.Suspend, true)))
	checked.answer(awaiting, readyWithUpdates)
	template := checked.awaitRunning("awaiting").Spec.Template
	check(t, errors.Join(expect.Is(template.Labels["budget"], "granted"), expect.Is(template.Spec.NodeSelector[poolLabel], "spot")))

	mustBeUndisturbed(t, shrunk, partial.job("shrunk"))
	partial.patchWorkload(partial.workloadOf("shrunk"), `{"spec": {"active": false}}`)
	partial.awaitRestored(submitted)

	m.job("revived")
	m.job("done")
	check(t, isGone(workloads.Get(t.Context(), frameworks.WorkloadName(frameworks.Batch{Job: done}), metav1.GetOptions{})))
}
