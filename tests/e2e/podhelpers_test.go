package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

const (
	gate            = "kueue.x-k8s.io/admission"
	managedLabel    = "kueue.x-k8s.io/managed"
	groupLabel      = "kueue.x-k8s.io/pod-group-name"
	totalAnnotation = "kueue.x-k8s.io/pod-group-total-count"

	gatedFrameworks = "[batch/job, pod, deployment, statefulset, leaderworkerset.x-k8s.io/leaderworkerset]"
)

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}

// podManifest is a labelled Pod as a user writes it.
func (m *team) podManifest(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	template := m.pod()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels[queueLabel], pod.Annotations = name, "main", map[string]string{}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func inGroup(name string, total int) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Labels[groupLabel], pod.Annotations[totalAnnotation] = name, strconv.Itoa(total)
	}
}

func withCPUs(cpus string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Limits["cpu"] = resource.MustParse(cpus) }
}

// unlabelled makes a pod that names no queue, and that the auditor does not count.
func unlabelled(pod *corev1.Pod) { pod.Labels = nil }

func (m *team) tryPod(name string, edits ...func(*corev1.Pod)) (*corev1.Pod, error) {
	return m.client.CoreV1().Pods(m.name).Create(m.t.Context(), m.podManifest(name, edits...), metav1.CreateOptions{})
}

func (m *team) createPod(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	m.t.Helper()
	pod, err := m.tryPod(name, edits...)
	check(m.t, err)
	return pod
}

func (m *team) getPod(name string) (*corev1.Pod, error) {
	return m.client.CoreV1().Pods(m.name).Get(m.t.Context(), name, metav1.GetOptions{})
}

func (m *team) tryPatchPod(name, patch string, subresources ...string) (*corev1.Pod, error) {
	return m.client.CoreV1().Pods(m.name).Patch(m.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
}

// endPod does what a kubelet would.
func (m *team) endPod(name string, phase corev1.PodPhase) {
	m.t.Helper()
	_, err := m.tryPatchPod(name, fmt.Sprintf(`{"status": {"phase": %q}}`, phase), "status")
	check(m.t, err)
}

func (m *team) deletePod(name string) {
	m.t.Helper()
	check(m.t, m.client.CoreV1().Pods(m.name).Delete(m.t.Context(), name, metav1.DeleteOptions{}))
}

// awaitPod waits until it runs on its team's flavor.
func (m *team) awaitPod(name string) (pod *corev1.Pod) {
	m.t.Helper()
	m.eventually("pod "+name+" to run", func() (err error) {
		if pod, err = m.getPod(name); err != nil {
			return err
		}
		return errors.Join(expect.Is(pod.Status.Phase, corev1.PodRunning), expect.Is(pod.Spec.NodeName, "spot"), expect.Is(pod.Annotations[stampAnnotation] != "", true))
	})
	return pod
}

func (m *team) awaitNoPod(name string) {
	m.t.Helper()
	m.eventually("pod "+name+" to go", func() error { return isGone(m.getPod(name)) })
}

func (m *team) mustBeGated(names ...string) {
	m.t.Helper()
	for _, name := range names {
		pod, err := m.getPod(name)
		check(m.t, errors.Join(err, expect.Is(isGated(pod), true)))
	}
}

// awaitCensus waits until the managed pods are that many running, that many gated, and no others. It returns those that run.
func (m *team) awaitCensus(running, gated int, also ...func(*corev1.Pod) error) (pods []corev1.Pod) {
	m.t.Helper()
	m.eventually(fmt.Sprintf("%d pods to run and %d to be gated", running, gated), func() error {
		list, err := m.client.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{LabelSelector: managedLabel})
		if err != nil {
			return err
		}
		var got [3]int
		pods = nil
		for _, pod := range list.Items {
			switch {
			case isGated(&pod):
				got[1]++
			case pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && pod.Spec.NodeName == "spot":
				got[0], pods = got[0]+1, append(pods, pod)
			default:
				got[2]++
			}
			for _, holds := range also {
				err = errors.Join(err, holds(&pod))
			}
		}
		return errors.Join(err, expect.Is(got, [3]int{running, gated, 0}))
	})
	return pods
}

// awaitWorkloads waits until that many have names that begin with prefix, and returns the names.
func (m *team) awaitWorkloads(prefix string, count int) (names []string) {
	m.t.Helper()
	m.eventually(fmt.Sprintf("%d Workloads named %s*", count, prefix), func() error {
		list, err := m.client.Workloads(m.name).List(m.t.Context(), metav1.ListOptions{})
		if names = nil; err == nil {
			for _, w := range list.Items {
				if strings.HasPrefix(w.Name, prefix) {
					names = append(names, w.Name)
				}
			}
		}
		return errors.Join(err, expect.Is(len(names), count))
	})
	return names
}

// awaitUsage waits for the CPUs that its ClusterQueue has reserved.
func (m *team) awaitUsage(cpus string) {
	m.t.Helper()
	m.eventually(cpus+" CPUs to be reserved", func() error {
		cq, err := m.client.ClusterQueues().Get(m.t.Context(), m.pool, metav1.GetOptions{})
		if err != nil || len(cq.Status.FlavorsReservation) == 0 {
			return errors.Join(errors.New("it has no status"), err)
		}
		return expect.Is(cq.Status.FlavorsReservation[0].Resources[0].Total.String(), cpus)
	})
}

// preempt runs an urgent Job of one CPU, until release is called.
func (m *team) preempt() (release func()) {
	m.t.Helper()
	m.patchClusterQueue(`{"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}`)
	_, err := m.client.WorkloadPriorityClasses().Create(m.t.Context(), &kueue.WorkloadPriorityClass{ObjectMeta: named(m.name), Value: 100}, metav1.CreateOptions{})
	check(m.t, err)
	m.submit("urgent", func(job *batchv1.Job) { job.Labels["kueue.x-k8s.io/priority-class"] = m.name })
	m.awaitPods("urgent", 1)
	return func() { m.deleteJob("urgent", metav1.DeletePropagationBackground) }
}

// hold takes that many CPUs with a Job, until release is called.
func (m *team) hold(cpus int32) (release func()) {
	m.t.Helper()
	m.submit("holder", func(job *batchv1.Job) { job.Spec.Parallelism = &cpus })
	m.awaitPods("holder", cpus)
	return func() { m.deleteJob("holder", metav1.DeletePropagationBackground) }
}

func (m *team) awaitReason(workload, why string) *kueue.Workload {
	m.t.Helper()
	return m.awaitCondition(workload, kueue.WorkloadQuotaReserved, "False", why)
}
