package e2e

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

func TestQueues(t *testing.T) {
	c := newClusterWithUsher(t, fairSharing)

	c.run(t, "status shows counts, reservations and usage", 1, func(m *team) {
		m.submit("holder")
		m.submit("waiter")
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			s := cq.Status
			if err := errors.Join(expect.Is(s.PendingWorkloads, 1), expect.Is(s.ReservingWorkloads, 1), expect.Is(s.AdmittedWorkloads, 1)); err != nil {
				return err
			}
			return errors.Join(hasCondition(s.Conditions, "Active", "True", "Ready"), expect.Is(len(s.Conditions), 1),
				expect.Is(s.FlavorsReservation[0].Resources[0].Total.String(), "1"), expect.Is(s.FlavorsUsage[0].Resources[0].Total.String(), "1"))
		})
		m.awaitLocalQueue(func(lq *kueue.LocalQueue) error {
			s := lq.Status
			if err := errors.Join(expect.Is(s.PendingWorkloads, 1), expect.Is(s.AdmittedWorkloads, 1)); err != nil {
				return err
			}
			return errors.Join(hasCondition(s.Conditions, "Active", "True", "Ready"), expect.Is(s.FlavorsUsage[0].Resources[0].Total.String(), "1"))
		})
		// Nothing changes now but time, and usage rises toward the one CPU that is held.
		before := m.consumed()
		m.eventually("usage to rise", func() error { now := m.consumed(); return expect.Is(before < now && now < 1, true) })
	})

	c.run(t, "conditions say why a queue is inactive", 1, func(m *team) {
		m.patchClusterQueue(`{"spec": {"resourceGroups": [{"coveredResources": ["cpu"],
			"flavors": [{"name": "absent", "resources": [{"name": "cpu", "nominalQuota": 1}]}]}]}}`)
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			return hasCondition(cq.Status.Conditions, "Active", "False", "FlavorNotFound")
		})
		m.awaitInactive("ClusterQueueIsInactive")
		check(m.t, m.client.ClusterQueues().Delete(m.t.Context(), m.pool, metav1.DeleteOptions{}))
		m.awaitInactive("ClusterQueueDoesNotExist")
		_, err := m.client.LocalQueues(m.name).Patch(m.t.Context(), "main", types.MergePatchType, []byte(`{"spec": {"stopPolicy": "Hold"}}`), metav1.PatchOptions{})
		check(m.t, err)
		m.awaitInactive("Stopped")
	})

	c.run(t, "finalizers keep a queue and its flavor while they are in use", 2, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		check(m.t, m.client.Flavors().Delete(m.t.Context(), m.pool, metav1.DeleteOptions{}))
		check(m.t, m.client.ClusterQueues().Delete(m.t.Context(), m.pool, metav1.DeleteOptions{}))
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			return hasCondition(cq.Status.Conditions, "Active", "False", "Terminating")
		})
		m.submit("late")
		m.awaitWaiting("late", "it is being deleted")
		_, err := m.client.Flavors().Get(m.t.Context(), m.pool, metav1.GetOptions{})
		check(m.t, err)

		m.deleteJob("holder", metav1.DeletePropagationBackground)
		m.eventually("the queue to go", func() error { return isGone(m.client.ClusterQueues().Get(m.t.Context(), m.pool, metav1.GetOptions{})) })
		m.eventually("the flavor to go", func() error { return isGone(m.client.Flavors().Get(m.t.Context(), m.pool, metav1.GetOptions{})) })
		m.awaitWaiting("late", "doesn't exist")
	})

	c.run(t, "the webhook refuses a bad definition", 1, func(m *team) {
		_, err := m.client.ClusterQueues().Patch(m.t.Context(), m.pool, types.MergePatchType, []byte(`{"spec": {"resourceGroups": [
			{"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": -1}]}]}]}}`), metav1.PatchOptions{})
		m.mustRefuse(err, "nominalQuota")
	})
}

func (m *team) awaitClusterQueue(holds func(*kueue.ClusterQueue) error) {
	m.t.Helper()
	m.eventually("the status of the ClusterQueue", func() error {
		cq, err := m.client.ClusterQueues().Get(m.t.Context(), m.pool, metav1.GetOptions{})
		check(m.t, err)
		return holds(cq)
	})
}

func (m *team) awaitLocalQueue(holds func(*kueue.LocalQueue) error) {
	m.t.Helper()
	m.eventually("the status of the LocalQueue", func() error {
		lq, err := m.client.LocalQueues(m.name).Get(m.t.Context(), "main", metav1.GetOptions{})
		check(m.t, err)
		return holds(lq)
	})
}

func (m *team) awaitInactive(reason string) {
	m.t.Helper()
	m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return hasCondition(lq.Status.Conditions, "Active", "False", reason) })
}

// consumed waits for the LocalQueue's status to show some usage, and returns it in CPUs.
func (m *team) consumed() (cpus float64) {
	m.t.Helper()
	m.awaitLocalQueue(func(lq *kueue.LocalQueue) error {
		if f := lq.Status.FairSharing; f != nil {
			cpus = f.AdmissionFairSharingStatus.ConsumedResources.Cpu().AsApproximateFloat64()
		}
		return expect.Is(cpus > 0, true)
	})
	return cpus
}
