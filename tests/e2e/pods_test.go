package e2e

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/kube"
)

func (c *cluster) testPods(t *testing.T) {
	c.run(t, "a Pod waits, runs on its flavor and finishes", 1, func(m *team) {
		release := m.hold(1)
		pod := m.createPod("step")
		check(m.t, errors.Join(expect.Is(isGated(pod), true), expect.Is(len(pod.Finalizers), 0)))
		w := m.awaitReason(m.awaitWorkloads("pod-step-", 1)[0], noRoom)
		check(m.t, errors.Join(expect.Is(metav1.IsControlledBy(w, pod), true), expect.Is(w.Spec.PodSets[0].Template.Spec.Containers[0].Image, "worker")))

		release()
		pod = m.awaitPod("step")
		check(m.t, errors.Join(expect.Is(pod.Spec.NodeSelector[poolLabel], "spot"), expect.Is(pod.Labels["kueue.x-k8s.io/local-queue-name"], "main")))
		m.createPod("next")
		m.createPod("last")
		m.endPod("step", corev1.PodSucceeded)
		m.awaitCondition(w.Name, kueue.WorkloadFinished, "True", "Succeeded")
		m.awaitEvents("step", "Started", "CreatedWorkload")

		m.awaitPod("next")
		m.deletePod("next")
		m.awaitPod("last")
		m.awaitWorkloads("pod-next-", 0)
		m.endPod("last", corev1.PodFailed)
		m.awaitCondition(m.awaitWorkloads("pod-last-", 1)[0], kueue.WorkloadFinished, "True", "Failed")
		m.awaitUsage("0")
	})

	c.run(t, "a preempted Pod is told why, and deleted", 1, func(m *team) {
		var told atomic.Bool
		watch(m.t, kube.NewCache(m.client.CoreV1().Pods(m.name), kube.CacheOptions[*corev1.Pod]{}), func(pod *corev1.Pod, _ bool) {
			if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == "TerminationTarget" && c.Reason == "WorkloadEvictedDueToPreempted"
			}) {
				told.Store(true)
			}
		})
		m.createPod("victim")
		m.awaitPod("victim")
		m.preempt()
		m.awaitNoPod("victim")
		m.awaitWorkloads("pod-victim-", 0)
		check(m.t, expect.Is(told.Load(), true))
	})

	c.run(t, "a group is admitted whole, mended and finished", 4, func(m *team) {
		worker := inGroup("train", 3)
		release := m.hold(1)
		m.createPod("driver", worker, withCPUs("2"))
		m.createPod("worker-1", worker)
		m.awaitReason("train", "has 2 of its 3 pods, and waits for 1 more")
		m.createPod("worker-2", worker)
		w := m.awaitReason("train", noRoom)
		counts := []int32{w.Spec.PodSets[0].Count, w.Spec.PodSets[1].Count}
		slices.Sort(counts)
		check(m.t, errors.Join(expect.Is(len(w.Spec.PodSets), 2), expect.Is([2]int32(counts), [2]int32{1, 2})))
		m.mustBeGated("driver", "worker-1", "worker-2")

		release()
		m.awaitCensus(3, 0)
		m.createPod("worker-3", worker)
		m.awaitNoPod("worker-3")
		m.awaitEvents("worker-3", "ExcessPodDeleted")

		m.submit("waiter")
		m.endPod("worker-1", corev1.PodFailed)
		m.awaitCondition("train", kueue.WorkloadWaitingForReplacementPods, "True", "1 of its 3 pods failed")
		m.createPod("worker-4", worker, withCPUs("1500m"))
		m.awaitCondition("train", kueue.WorkloadWaitingForReplacementPods, "True", "Pod worker-4 stays gated")
		m.awaitWaiting("waiter", noRoom)
		m.createPod("worker-5", worker)
		m.awaitPod("worker-5")
		m.awaitNoPod("worker-4")
		m.awaitCondition("train", kueue.WorkloadWaitingForReplacementPods, "False", "")

		m.endPod("worker-2", corev1.PodSucceeded)
		m.awaitRunning("waiter")
		m.deletePod("worker-2")
		m.endPod("worker-5", corev1.PodSucceeded)
		m.endPod("driver", corev1.PodSucceeded)
		m.awaitCondition("train", kueue.WorkloadFinished, "True", "Pods succeeded: 3/3")
		m.awaitUsage("1")

		m.createPod("again", inGroup("train", 1))
		m.awaitPod("again")
		m.awaitWorkload("train", func(again *kueue.Workload) error {
			return expect.Is(again.UID != w.UID && again.Status.Admission != nil, true)
		})
		check(m.t, m.client.CoreV1().Pods(m.name).DeleteCollection(m.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: groupLabel}))
		m.awaitWorkloads("train", 0)
	})

	c.run(t, "preemption removes the whole group", 3, func(m *team) {
		for _, name := range []string{"a", "b", "c"} {
			m.createPod(name, inGroup("gang", 3))
		}
		m.awaitCensus(3, 0)
		m.preempt()
		m.awaitCensus(0, 0)
		m.awaitWorkloads("gang", 0)
		m.awaitUsage("1")
	})

	c.run(t, "a pod cannot be edited past its quota", 1, func(m *team) {
		m.createPod("first", func(pod *corev1.Pod) { pod.Annotations[stampAnnotation] = `{"epoch": 9}` })
		stamp := m.awaitPod("first").Annotations[stampAnnotation]
		m.createPod("second")
		const strip = `"metadata": {"labels": {"kueue.x-k8s.io/managed": null}, "annotations": {"usher.dev/stamp": "{}"}}`
		pod, err := m.tryPatchPod("second", `{"spec": {"schedulingGates": null}, `+strip+`}`)
		check(m.t, errors.Join(err, expect.Is(isGated(pod), true), expect.Is(pod.Labels[managedLabel], "true"), expect.Is(pod.Annotations[stampAnnotation], "")))
		pod, err = m.tryPatchPod("first", "{"+strip+"}", "status")
		check(m.t, errors.Join(err, expect.Is(pod.Labels[managedLabel], "true"), expect.Is(pod.Annotations[stampAnnotation], stamp)))

		_, err = m.tryPatchPod("first", `{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}]}}`, "resize")
		m.mustRefuse(err, "cannot be given more resources")
		_, err = m.tryPatchPod("first", `{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "other"}}}`)
		m.mustRefuse(err, "only while the pod is gated")
		_, err = m.tryPod("bound", func(pod *corev1.Pod) { pod.Spec.NodeName = "spot" })
		m.mustRefuse(err, "a pod that names its node cannot wait in a queue")
		_, err = m.tryPod("uncounted", func(pod *corev1.Pod) { pod.Labels[groupLabel] = "g" })
		m.mustRefuse(err, "must say how many pods")
		m.awaitReason(m.awaitWorkloads("pod-second-", 1)[0], noRoom)
	})

	c.run(t, "a label that a later webhook adds gates the pod", 1, func(m *team) {
		m.labelPodsLater()
		m.eventually("the other webhook", func() error {
			pod, err := m.client.CoreV1().Pods(m.name).Create(m.t.Context(), m.podManifest("late", unlabelled), metav1.CreateOptions{DryRun: []string{"All"}})
			return errors.Join(err, expect.Is(pod.Labels[queueLabel], "main"), expect.Is(isGated(pod), true))
		})
	})

	c.run(t, "the pods of a managed Job are not counted again", 2, func(m *team) {
		m.addQueue("default")
		m.eventually("the default queue to take a pod", func() error {
			pod, err := m.client.CoreV1().Pods(m.name).Create(m.t.Context(), m.podManifest("probe", unlabelled), metav1.CreateOptions{DryRun: []string{"All"}})
			return errors.Join(err, expect.Is(pod.Labels[queueLabel], "default"), expect.Is(isGated(pod), true))
		})
		m.submit("plain")
		job := m.submit("labelled", func(job *batchv1.Job) { job.Spec.Template.Labels[queueLabel] = "main" })
		m.awaitRunning("plain")
		m.awaitRunning("labelled")
		m.awaitCensus(0, 0)

		forged := m.createPod("forged", func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		})
		check(m.t, expect.Is(isGated(forged), true))
	})
}
