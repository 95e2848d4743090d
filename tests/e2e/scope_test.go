package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/tests/rig"
)

func TestManagedNamespaces(t *testing.T) {
	c := newClusterWithUsher(t, `
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector: {matchLabels: {managed: "yes"}}
`)

	c.run(t, "a label brings a namespace's Jobs in", 1, func(m *team) {
		if job := m.submit("early", unmanaged); *job.Spec.Suspend {
			m.t.Fatal("a Job outside the selected namespaces was suspended")
		}
		m.setManaged("yes")
		m.awaitWaiting("early", "names no LocalQueue")
		if job := m.submit("late", unmanaged); !*job.Spec.Suspend {
			m.t.Fatal("a Job with no queue was let through")
		}
		m.patchJob("late", `{"metadata": {"labels": {"`+queueLabel+`": "main"}}}`)
		m.awaitRunning("late")
	})

	c.run(t, "a waiting Job leaves and returns without being written to", 1, func(m *team) {
		m.submit("probe", unmanaged)
		m.setManaged("yes")
		m.awaitWaiting("probe", "names no LocalQueue")
		m.submit("holder")
		holder := m.awaitRunning("holder")
		m.submit("next")
		for range 2 { // the second time, the log has the Job's latest version
			workload := m.awaitWaiting("next", noRoom).Name
			m.setManaged("no")
			m.awaitWorkloadGone(workload)
			m.setManaged("yes")
		}
		m.awaitWaiting("next", noRoom)
		mustBeUndisturbed(m.t, holder, m.job("holder"))
		m.deleteJob("holder", metav1.DeletePropagationBackground)
		m.awaitRunning("next")
	})
}

func TestJobsReturnWithTheirFramework(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t), t.TempDir()
	dev := rig.StartDev(t, c.Kubeconfig, dir)
	m := c.newTeam(t, 0)
	m.submit("train")
	workload := m.awaitWaiting("train", "cpu").Name

	check(t, dev.Stop())
	dev = rig.StartDev(t, c.Kubeconfig, dir, "--config", configFile(t, "integrations: {frameworks: [pod]}"))
	m.awaitWorkloadGone(workload)

	check(t, dev.Stop())
	rig.StartDev(t, c.Kubeconfig, dir)
	m.awaitWaiting("train", "cpu")
}

func (m *team) setManaged(value string) {
	m.t.Helper()
	patch := `{"metadata": {"labels": {"managed": "` + value + `"}}}`
	_, err := m.client.CoreV1().Namespaces().Patch(m.t.Context(), m.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	check(m.t, err)
}

func (m *team) awaitWorkloadGone(name string) {
	m.t.Helper()
	m.eventually(name+" to be deleted", func() error {
		return isGone(m.client.Workloads(m.name).Get(m.t.Context(), name, metav1.GetOptions{}))
	})
}
