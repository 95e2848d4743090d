package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/expect"
)

const outOfRange = "does not meet its namespace's LimitRanges"

func TestWhatPodsCountAgainstQuota(t *testing.T) {
	c := newClusterWithUsher(t, `
resources:
  excludeResourcePrefixes: [memory]
  transformations: [{input: example.com/licence, strategy: Replace, outputs: {cpu: 1500m}}]
`)

	c.run(t, "a change reaches the Jobs that wait, and no other", 2, func(m *team) {
		m.submit("holder")
		holder := m.awaitRunning("holder")
		m.submit("sandboxed", func(job *batchv1.Job) {
			spec := &job.Spec.Template.Spec
			spec.RuntimeClassName, spec.Containers[0].Resources = &m.name, corev1.ResourceRequirements{}
		})
		m.awaitWaiting("sandboxed", "RuntimeClass "+m.name+", which does not exist")

		m.setLimits("{type: Pod, max: {cpu: 500m}}") // the holder's pod is over this too
		m.awaitLimits()
		class := manifestOf[nodev1.RuntimeClass](m.t, "{metadata: {name: "+m.name+"}, handler: vm, overhead: {podFixed: {cpu: 250m}}}")
		_, err := m.client.NodeV1().RuntimeClasses().Create(m.t.Context(), class, metav1.CreateOptions{})
		check(m.t, err)
		m.awaitWaiting("sandboxed", "needs a limit on cpu of at most 500m")

		m.setLimits("{type: Container, default: {cpu: 1}}")
		m.awaitWaiting("sandboxed", noRoom)
		m.setLimits("{type: Container, default: {cpu: 750m, memory: 1Mi}}")
		m.awaitRunning("sandboxed")
		check(m.t, expect.Is(m.admittedCPU(m.workloadOf("sandboxed")), 1000))
		mustBeUndisturbed(m.t, holder, m.job("holder"))
	})

	c.run(t, "a transformation replaces its input", 4, func(m *team) {
		for _, name := range []string{"first", "second"} {
			m.createWorkload(name, withPod(m.t, "containers: [{resources: {limits: {cpu: 1, example.com/licence: 1}}}]"))
		}
		check(m.t, expect.Is(m.admittedCPU("first"), 2500))
		m.awaitCondition("second", kueue.WorkloadQuotaReserved, "False", noRoom)
	})

	c.run(t, "Usher and the API server agree on every pod", 100, func(m *team) {
		m.setLimits(`{type: Container, min: {cpu: 100m}, max: {cpu: 4}, defaultRequest: {cpu: 500m}, default: {cpu: 1}, maxLimitRequestRatio: {cpu: 4}},
			{type: Pod, min: {cpu: 200m}, max: {cpu: 5}}`)
		m.awaitLimits()
		sized := func(resources string) string { return "containers: [{resources: {" + resources + "}}]" }
		for i, test := range []struct {
			pod     string
			refused bool
		}{
			{"containers: [{}, {}]", false},
			{"containers: [{}], initContainers: [{restartPolicy: Always}, {resources: {limits: {cpu: 2}}}]", false},
			{sized("limits: {cpu: 4}"), false},
			{sized("requests: {cpu: 250m}"), false},
			{"containers: [{}], resources: {limits: {cpu: 3}}", false},
			{"containers: [{}], resources: {requests: {cpu: 2}}", false},
			{"containers: [{}], resources: {requests: {cpu: 400m}}", true},
			{"containers: [{}], resources: {requests: {cpu: 600m}, limits: {cpu: 800m}}", true},
			{"containers: [{}, {resources: {limits: {cpu: 1}}}], resources: {limits: {cpu: 3}}", true},
			{"containers: [{}], initContainers: [{resources: {limits: {cpu: 50m}}}]", true},
			{"containers: [{}, {}, {}, {}, {}, {}]", true},
			{sized("limits: {cpu: 4001m}"), true},
			{sized("limits: {cpu: 150m}"), true},
			{sized("requests: {cpu: 249m}"), true},
			{sized("requests: {cpu: 2}"), true},
		} {
			name := fmt.Sprint("pod-", i)
			m.createWorkload(name, withPod(m.t, test.pod))
			pod, err := m.client.CoreV1().Pods(m.name).Create(m.t.Context(),
				&corev1.Pod{ObjectMeta: named(name), Spec: podSpec(m.t, test.pod)}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err); refused != test.refused || !refused && err != nil {
				m.t.Fatalf("%s: the API server's error is %v", test.pod, err)
			}
			if test.refused {
				m.awaitCondition(name, kueue.WorkloadQuotaReserved, "False", outOfRange)
				continue
			}
			requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
			if err := expect.Is(m.admittedCPU(name), requests.Cpu().MilliValue()); err != nil {
				m.t.Errorf("%s: %v", test.pod, err)
			}
		}
	})
}

func manifestOf[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	check(t, yaml.UnmarshalStrict([]byte(strings.Join(strings.Fields(text), " ")), object))
	return object
}

// podSpec fills in the names and images.
func podSpec(t *testing.T, fields string) corev1.PodSpec {
	t.Helper()
	spec := manifestOf[corev1.PodSpec](t, "{"+fields+"}")
	for prefix, containers := range map[string][]corev1.Container{"init-": spec.InitContainers, "main-": spec.Containers} {
		for i := range containers {
			containers[i].Name, containers[i].Image = fmt.Sprint(prefix, i), "worker"
		}
	}
	return *spec
}

func withPod(t *testing.T, fields string) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.Spec.PodSets[0].Template.Spec = podSpec(t, fields) }
}

// setLimits creates or replaces the team's one LimitRange.
func (m *team) setLimits(items string) {
	m.t.Helper()
	ranges, limits := m.client.CoreV1().LimitRanges(m.name), manifestOf[corev1.LimitRange](m.t, "{metadata: {name: main}, spec: {limits: ["+items+"]}}")
	_, err := ranges.Update(m.t.Context(), limits, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = ranges.Create(m.t.Context(), limits, metav1.CreateOptions{})
	}
	check(m.t, err)
}

// awaitLimits waits until Usher knows of a maximum, by way of a Workload that is over any quota too.
func (m *team) awaitLimits() {
	m.t.Helper()
	m.createWorkload("probe", withPod(m.t, "containers: [{resources: {limits: {cpu: 1000}}}]"))
	m.awaitCondition("probe", kueue.WorkloadQuotaReserved, "False", outOfRange)
}

func (m *team) admittedCPU(workload string) int64 {
	m.t.Helper()
	return m.awaitAdmitted(workload).Status.Admission.PodSetAssignments[0].ResourceUsage.Cpu().MilliValue()
}
