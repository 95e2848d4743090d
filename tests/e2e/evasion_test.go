package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
)

// Each case is a way for a tenant to try to run more than its quota. Beside what
// the cases assert, the cluster's auditor counts the pods throughout.
func (c *cluster) testEvasion(t *testing.T) {
	c.run(t, "a stamp copied to a new Job is stripped", 1, func(m *team) {
		m.submit("holder")
		holder := m.awaitRunning("holder")
		copied := m.submit("copy", func(job *batchv1.Job) {
			job.Annotations[stampAnnotation] = holder.Annotations[stampAnnotation]
			job.Spec.Template.Spec.NodeSelector = holder.Spec.Template.Spec.NodeSelector
		})
		if _, stamped := copied.Annotations[stampAnnotation]; stamped || len(copied.Spec.Template.Spec.NodeSelector) > 0 {
			m.t.Errorf("the copy kept what the start added: %v, %v", copied.Annotations, copied.Spec.Template.Spec.NodeSelector)
		}
		m.awaitWaiting("copy", noRoom)
	})

	c.run(t, "a stamp cannot be added, changed or removed", 1, func(m *team) {
		m.submit("holder")
		stamp := m.awaitRunning("holder").Annotations[stampAnnotation]
		m.submit("waiter")
		m.submit("outsider", unmanaged)
		forged := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, stampAnnotation, strings.Replace(stamp, `"epoch":1`, `"epoch":7`, 1))
		removed := fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, stampAnnotation)
		for _, through := range [][]string{nil, {"status"}} {
			for _, try := range []struct{ job, patch, want string }{
				{"waiter", forged, ""}, {"outsider", forged, ""}, {"holder", forged, stamp}, {"holder", removed, stamp},
			} {
				if got := m.patchJob(try.job, try.patch, through...).Annotations[stampAnnotation]; got != try.want {
					m.t.Errorf("after %s through %v, the stamp of %s is %q", try.patch, through, try.job, got)
				}
			}
		}
		m.awaitWaiting("waiter", noRoom)
	})

	c.run(t, "a waiting Job cannot be unsuspended", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		m.submit("waiter")
		if !*m.patchJob("waiter", `{"spec": {"suspend": false}}`).Spec.Suspend {
			m.t.Error("the webhook let it through")
		}
		_, err := m.tryPatchJob("waiter", `{"metadata": {"labels": null}, "spec": {"suspend": false}}`)
		m.mustRefuse(err, "can change only while the Job is suspended")
		m.awaitWaiting("waiter", noRoom)
	})

	c.run(t, "a Job that is unsuspended past the webhook is stopped", 1, func(m *team) {
		m.patchClusterQueue(`{"spec": {"stopPolicy": "Hold"}}`)
		m.awaitClusterQueue(func(cq *kueue.ClusterQueue) error {
			return hasCondition(cq.Status.Conditions, "Active", "False", "Stopped")
		})
		m.submit("rogue")
		// Only Usher's own account skips the webhook, so this also shows that it does.
		config := m.Config()
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:usher-system:usher-queue-sync"}
		usher, err := kube.NewClient(config)
		check(m.t, err)
		job, err := usher.BatchV1().Jobs(m.name).Patch(m.t.Context(), "rogue", types.MergePatchType, []byte(`{"spec": {"suspend": false}}`), metav1.PatchOptions{})
		check(m.t, err)
		check(m.t, expect.Is(*job.Spec.Suspend, false))
		m.awaitCondition(m.workloadOf("rogue"), kueue.WorkloadEvicted, "True", "NotAdmitted")
		m.eventually("the stop", func() error { return expect.Is(*m.job("rogue").Spec.Suspend, true) })
	})

	c.run(t, "naming an owner exempts no Job", 1, func(m *team) {
		m.submit("holder")
		holder := m.awaitRunning("holder")
		child := m.submit("child", func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(holder, batchv1.SchemeGroupVersion.WithKind("Job"))}
		})
		check(m.t, expect.Is(*child.Spec.Suspend, true))
		m.awaitWaiting("child", noRoom)
	})

	c.run(t, "the orphaned pods of a deleted Job hold its quota", 1, func(m *team) {
		m.awaitGarbageCollector()
		m.submit("holder")
		m.awaitRunning("holder")
		orphan := m.workloadOf("holder")
		m.deleteJob("holder", metav1.DeletePropagationOrphan)
		m.eventually("the Job to go", func() error {
			return isGone(m.client.BatchV1().Jobs(m.name).Get(m.t.Context(), "holder", metav1.GetOptions{}))
		})
		m.submit("holder") // the same name, and a new UID
		m.awaitWaiting("holder", noRoom)

		check(m.t, m.client.CoreV1().Pods(m.name).DeleteCollection(m.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		m.awaitRunning("holder")
		m.awaitCondition(orphan, kueue.WorkloadFinished, "True", "OwnerNotFound")
	})

	// A pod takes a second to terminate, which the auditor would see.
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		c.run(t, "the dying pods of a Job deleted in the "+string(policy)+" hold its quota", 1, func(m *team) {
			m.submit("holder")
			m.awaitRunning("holder")
			m.submit("waiter")
			m.awaitWaiting("waiter", noRoom)
			m.deleteJob("holder", policy)
			m.awaitRunning("waiter")
			m.eventually("the Job to go", func() error {
				return isGone(m.client.BatchV1().Jobs(m.name).Get(m.t.Context(), "holder", metav1.GetOptions{}))
			})
		})
	}

	c.run(t, "pods that a stopped Job's status does not count hold its quota", 1, func(m *team) {
		m.submit("holder")
		holder := m.awaitRunning("holder")
		pods, err := m.client.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{})
		check(m.t, err)
		stray := &corev1.Pod{ObjectMeta: named("stray"), Spec: pods.Items[0].Spec}
		stray.Labels = map[string]string{"kueue.x-k8s.io/podset": "main", "usher.dev/job-uid": string(holder.UID)}
		_, err = m.client.CoreV1().Pods(m.name).Create(m.t.Context(), stray, metav1.CreateOptions{})
		check(m.t, err)

		m.patchWorkload(m.workloadOf("holder"), `{"spec": {"active": false}}`)
		m.eventually("its status to show no pods", func() error { return expect.Is(frameworks.HasPods(m.job("holder")), false) })
		m.submit("waiter")
		m.awaitWaiting("waiter", noRoom)
		check(m.t, m.client.CoreV1().Pods(m.name).Delete(m.t.Context(), "stray", metav1.DeleteOptions{}))
		m.awaitRunning("waiter")
	})

	c.run(t, "a running Job cannot grow", 2, func(m *team) {
		m.submit("grower", func(job *batchv1.Job) { job.Spec.Completions = new(int32(9)) })
		m.awaitRunning("grower")
		if !*m.patchJob("grower", `{"spec": {"parallelism": 3}}`).Spec.Suspend {
			m.t.Error("it was left running at its new size")
		}
		m.awaitWaiting("grower", "exceeds the whole quota")
		m.patchJob("grower", `{"spec": {"parallelism": 2}}`)
		m.awaitPods("grower", 2)
	})

	c.run(t, "a running Job cannot leave its queue", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		_, err := m.tryPatchJob("holder", `{"metadata": {"labels": {"`+queueLabel+`": "other"}}}`)
		m.mustRefuse(err, "can change only while the Job is suspended")
		_, err = m.tryPatchJob("holder", `{"metadata": {"labels": null}, "spec": {"suspend": true}}`)
		m.mustRefuse(err, "until the Job has stopped and given back its quota")
	})

	c.run(t, "a Job that its owner suspends is admitted afresh", 1, func(m *team) {
		m.submit("pauser")
		m.awaitRunning("pauser")
		m.patchJob("pauser", `{"spec": {"suspend": true}}`)
		m.eventually("a new start", func() error {
			return expect.Is(strings.Contains(m.job("pauser").Annotations[stampAnnotation], `"epoch":3`), true)
		})
		m.awaitRunning("pauser")
	})

	c.run(t, "the default LocalQueue cannot be dodged", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		m.addQueue("default")
		m.eventually("the webhook to know the queue", func() error {
			job, err := m.client.BatchV1().Jobs(m.name).Create(m.t.Context(), m.manifest("probe", unmanaged), metav1.CreateOptions{DryRun: []string{"All"}})
			check(m.t, err)
			return expect.Is(job.Labels[queueLabel], "default")
		})
		m.submit("waiter", func(job *batchv1.Job) { job.Labels[queueLabel] = "" })
		m.awaitWaiting("waiter", noRoom)
		_, err := m.tryPatchJob("waiter", `{"metadata": {"labels": null}}`)
		m.mustRefuse(err, "a LocalQueue named default")
	})

	c.run(t, "an admission written into a Job's Workload starts nothing", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		m.submit("waiter")
		workload := m.awaitWaiting("waiter", noRoom).Name
		m.patchWorkload(workload, m.forgedAdmission(), "status")
		m.eventually("the status to be put right", func() error { return expect.Is(m.awaitWaiting("waiter", noRoom).Status.Admission, nil) })
	})

	t.Run("the webhook sees neither kube-system nor Usher's namespace", func(t *testing.T) {
		for _, namespace := range []string{metav1.NamespaceSystem, "usher-system"} {
			m := &team{cluster: c, t: t, name: namespace}
			job := m.submit("system", func(job *batchv1.Job) {
				job.Annotations[stampAnnotation], job.Spec.Template.Labels = "kept", nil
				job.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
				job.Spec.Template.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{ // Usher's namespace is restricted
					RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				}
			}, runFor("100ms"))
			check(t, expect.Is(job.Annotations[stampAnnotation], "kept"))
			m.awaitComplete("system")
		}
	})
}

// awaitGarbageCollector waits until that knows of Workloads. It looks for new kinds twice
// a minute, and later deletes a Workload that it would have orphaned.
func (m *team) awaitGarbageCollector() {
	m.t.Helper()
	m.createWorkload("garbage", func(w *kueue.Workload) {
		w.Spec.QueueName = "none"
		w.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: "none"}}
	})
	m.eventually("the garbage collector", func() error {
		return isGone(m.client.Workloads(m.name).Get(m.t.Context(), "garbage", metav1.GetOptions{}))
	})
}

func (m *team) forgedAdmission() string {
	return fmt.Sprintf(`{"status": {"admission": {"clusterQueue": %[1]q, "podSetAssignments": [
		{"name": "main", "count": 1, "flavors": {"cpu": %[1]q}, "resourceUsage": {"cpu": "1"}}]}}}`, m.pool)
}
