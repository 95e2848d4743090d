package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
)

const finished = `{"status": {"conditions": [
	{"type": "Finished", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`

func (c *cluster) testStandaloneWorkloads(t *testing.T) {
	c.run(t, "they share quota with Jobs, and give it back", 3, func(m *team) {
		m.createWorkload("gang", func(w *kueue.Workload) {
			w.Spec.PodSets = []kueue.PodSet{{Name: "driver", Count: 1, Template: m.pod()}, {Name: "workers", Count: 2, Template: m.pod()}}
		})
		workers := m.awaitAdmitted("gang").Status.Admission.PodSetAssignments[1]
		check(m.t, errors.Join(expect.Is(workers.Name, "workers"), expect.Is(*workers.Count, 2), expect.Is(workers.ResourceUsage.Cpu().String(), "2")))
		m.awaitEvents("gang", "QuotaReserved", "Admitted")

		m.submit("job")
		m.awaitWaiting("job", noRoom)
		m.patchWorkload("gang", `{"status": {"reclaimablePods": [{"name": "workers", "count": 1}]}}`, "status")
		m.awaitRunning("job")

		m.createWorkload("pair", func(w *kueue.Workload) { w.Spec.PodSets[0].Count = 2 })
		m.awaitCondition("pair", kueue.WorkloadQuotaReserved, "False", noRoom)
		m.patchWorkload("gang", finished, "status")
		m.awaitAdmitted("pair")

		m.createWorkload("last")
		m.awaitCondition("last", kueue.WorkloadQuotaReserved, "False", noRoom)
		check(m.t, m.client.Workloads(m.name).Delete(m.t.Context(), "pair", metav1.DeleteOptions{}))
		m.awaitAdmitted("last")
	})

	c.run(t, "a condition names what has no effect", 1, func(m *team) {
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			return hasCondition(cq.Status.Conditions, "usher.dev/SpecHonoured", "False", "no admissionFairSharing block")
		})
	})

	c.run(t, "one with no owner is evicted at once", 1, func(m *team) {
		m.createWorkload("first")
		m.awaitAdmitted("first")
		m.createWorkload("second")
		m.patchWorkload("first", `{"spec": {"active": false}}`)
		m.awaitAdmitted("second")
		check(m.t, expect.Is(m.awaitCondition("first", kueue.WorkloadEvicted, "True", "Deactivated").Status.Admission, nil))

		m.patchWorkload("first", `{"spec": {"active": true}}`)
		m.awaitCondition("first", kueue.WorkloadQuotaReserved, "False", noRoom)
		m.patchWorkload("second", finished, "status")
		m.awaitAdmitted("first")
	})

	c.run(t, "one with an owner keeps its quota until the owner lets go", 1, func(m *team) {
		m.createWorkload("owned", m.withOwner)
		m.awaitAdmitted("owned")
		m.patchWorkload("owned", `{"spec": {"active": false}}`)
		m.awaitCondition("owned", kueue.WorkloadEvicted, "True", "Deactivated")
		m.createWorkload("next")
		m.awaitCondition("next", kueue.WorkloadQuotaReserved, "False", noRoom)

		m.patchWorkload("owned", `{"status": {"admission": null, "conditions": []}}`, "status")
		m.awaitAdmitted("next")
	})

	c.run(t, "an admission that Usher did not make is taken away", 1, func(m *team) {
		m.createWorkload("holder")
		m.awaitAdmitted("holder")
		m.createWorkload("forger")
		m.awaitCondition("forger", kueue.WorkloadQuotaReserved, "False", noRoom)
		m.patchWorkload("forger", m.forgedAdmission(), "status")
		// It shows an eviction only if the log hears of the admission before queue-sync has taken it out.
		m.eventually("the admission to be taken out", func() error {
			w, err := m.client.Workloads(m.name).Get(m.t.Context(), "forger", metav1.GetOptions{})
			if err != nil {
				return err
			}
			return expect.Is(w.Status.Admission, nil)
		})
	})

	c.run(t, "the stamp in its status cannot be forged, and comes back", 1, func(m *team) {
		m.createWorkload("holder")
		stamp := frameworks.StampInStatus(m.awaitAdmitted("holder"))
		m.createWorkload("forger", func(w *kueue.Workload) { w.Annotations = map[string]string{stampAnnotation: stamp} })
		check(m.t, expect.Is(m.awaitCondition("forger", kueue.WorkloadQuotaReserved, "False", noRoom).Annotations[stampAnnotation], ""))
		forged := fmt.Sprintf(`{"status": {"conditions": [
			{"type": %q, "status": "True", "reason": "QuotaReserved", "message": %q, "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`, frameworks.StampCondition, stamp)
		_, err := m.client.Workloads(m.name).Patch(m.t.Context(), "forger", types.MergePatchType, []byte(forged), metav1.PatchOptions{}, "status")
		if err == nil || !strings.Contains(err.Error(), "only Usher may write it") {
			m.t.Errorf("a forged stamp gave %v", err)
		}

		m.patchWorkload("holder", `{"status": {"conditions": []}}`, "status")
		m.awaitCondition("holder", frameworks.StampCondition, "True", stamp)
	})
}

func (m *team) createWorkload(name string, edits ...func(*kueue.Workload)) {
	m.t.Helper()
	w := &kueue.Workload{ObjectMeta: named(name), Spec: kueue.WorkloadSpec{
		QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: m.pod()}},
	}}
	for _, edit := range edits {
		edit(w)
	}
	_, err := m.client.Workloads(m.name).Create(m.t.Context(), w, metav1.CreateOptions{})
	check(m.t, err)
}

// withOwner gives a Workload a controller, which the test then plays.
func (m *team) withOwner(w *kueue.Workload) {
	m.t.Helper()
	owner, err := m.client.CoreV1().ConfigMaps(m.name).Create(m.t.Context(), &corev1.ConfigMap{ObjectMeta: named(w.Name)}, metav1.CreateOptions{})
	check(m.t, err)
	w.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
}

func (m *team) awaitAdmitted(workload string) *kueue.Workload {
	m.t.Helper()
	return m.awaitCondition(workload, kueue.WorkloadAdmitted, "True", "Admitted")
}
