package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/tests/rig"
)

// testCohortsExample holds examples/cohorts.yaml to what its comment says. No node has
// GPUs, so a Job that starts keeps its pod pending.
func testCohortsExample(t *testing.T, c *cluster) {
	t.Parallel()
	apply := exec.CommandContext(t.Context(), "kubectl", "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir(),
		"apply", "--warnings-as-errors", "--filename", filepath.Join(rig.Root(t), "examples", "cohorts.yaml"))
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	m := &team{cluster: c, t: t, name: "lab"}
	submit := func(name, queue string) string {
		m.submit(name, func(job *batchv1.Job) {
			job.Labels[queueLabel], job.Spec.Template.Labels = queue, nil
			job.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}
		})
		return m.workloadOf(name)
	}
	const full = "insufficient unused quota for nvidia.com/gpu"

	first, second := submit("first", "speech"), submit("second", "speech")
	m.awaitAdmitted(first)
	m.awaitAdmitted(second)
	newer := submit("newer", "vision")
	m.awaitWaiting("newer", full)

	m.awaitAdmitted(submit("serve", "production"))
	m.awaitCondition(second, kueue.WorkloadPreempted, "True", "InCohortReclamation")
	// Both groups then borrow nothing, so only past usage puts the newer Job first.
	m.patchWorkload(first, `{"spec": {"active": false}}`)
	m.awaitAdmitted(newer)
	m.awaitWaiting("second", full)

	urgent := submit("urgent", "production")
	m.patchWorkload(urgent, `{"spec": {"priority": 100}}`)
	m.awaitWaiting("urgent", "minimum runtime")
}
