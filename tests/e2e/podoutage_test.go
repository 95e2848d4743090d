package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/kubelet"
	"usher.dev/usher/tests/rig"
)

// Usher is killed, and comes back with an empty log to a cluster where much has happened without it.
func TestPodsOutlastACrashAndALostLog(t *testing.T) {
	t.Parallel()
	c, config := newCluster(t, kubelet.Controllers...), configFile(t, "integrations: {frameworks: "+gatedFrameworks+"}")
	dev := rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--config", config)
	group, sets, deleted, kueues := c.newTeam(t, 3), c.newTeam(t, 2), c.newTeam(t, 1), c.newTeam(t, 2)
	group.createPod("driver", inGroup("train", 2), withCPUs("2"))
	group.createPod("worker", inGroup("train", 2))
	sets.createStatefulSet("db", 2)
	deleted.createPod("only", inGroup("short", 1))
	driver, stateful := group.awaitCensus(2, 0)[0], sets.awaitCensus(2, 0)[0]
	deleted.awaitAdmitted("short")
	group.createPod("waiter")
	uncounted := func(pod *corev1.Pod) { delete(pod.Labels, poolOf) }
	group.createPod("trespasser", uncounted)

	dev.Kill()
	for _, namespace := range []string{"kube-system", "usher-system"} {
		check(t, expect.Is(isGated((&team{cluster: c, t: t, name: namespace}).createPod("repair", uncounted)), false))
	}
	check(t, expect.Is(isGated(group.createPod("agent", unlabelled)), false))
	_, err := group.tryPod("refused")
	group.mustRefuse(err, "failed calling webhook")
	_, err = group.tryPatchPod("trespasser", `{"spec": {"schedulingGates": null}}`)
	group.mustRefuse(err, "failed calling webhook")
	_, err = group.tryPatchPod("driver", `{"metadata": {"annotations": {"cni.example.com/address": "10.0.0.1"}}}`, "status")
	check(t, err)
	deleted.deletePod("only")
	deleted.awaitNoPod("only")
	group.deletePod("worker")
	group.awaitNoPod("worker")

	group.removeWebhooks()
	_, err = group.tryPatchPod("trespasser", `{"spec": {"schedulingGates": null}}`)
	check(t, err)
	inherited := kueues.leaveAsKueue("pair")

	dev = rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--config", config)
	group.awaitNoPod("trespasser")
	deleted.awaitWorkloads("short", 0)
	group.awaitCondition("train", kueue.WorkloadWaitingForReplacementPods, "True", "")
	group.createPod("replacement", inGroup("train", 2))
	group.awaitPod("replacement")
	group.mustBeGated("waiter")
	check(t, errors.Join(expect.Is(group.awaitPod(driver.Name).UID, driver.UID), expect.Is(sets.awaitPod(stateful.Name).UID, stateful.UID)))
	sets.deletePod("db-1")
	sets.awaitCensus(2, 0, func(pod *corev1.Pod) error {
		return expect.Is(pod.Annotations[stampAnnotation], stateful.Annotations[stampAnnotation])
	})

	kueues.awaitCensus(2, 0, func(pod *corev1.Pod) error {
		return errors.Join(expect.Is(len(pod.Finalizers), 0), expect.Is(pod.Annotations[stampAnnotation] != "", true))
	})
	kueues.awaitUsage("2")
	kueues.endPod("pair-1", corev1.PodFailed)
	kueues.createPod("pair-2", inGroup("pair", 2))
	// Kueue finds a pod's pod set by this, should it take the cluster back.
	check(t, expect.Is(kueues.awaitPod("pair-2").Annotations["kueue.x-k8s.io/role-hash"], string(inherited.Spec.PodSets[0].Name)))
	check(t, expect.Is(kueues.awaitAdmitted("pair").UID, inherited.UID))

	// What Kueue admits while Usher observes is kept too.
	observed := c.newTeam(t, 2)
	check(t, dev.Stop())
	observed.removeWebhooks()
	dev = rig.StartDev(t, c.Kubeconfig, dev.DataDir, "--config", config, "--observe")
	observed.leaveAsKueue("late")
	observed.awaitOutput(dev, "is Running", "why", "late", "-n", observed.name)
	check(t, dev.Stop())
	rig.StartDev(t, c.Kubeconfig, dev.DataDir, "--config", config)
	observed.awaitPod("late-0")
	observed.awaitPod("late-1")
	observed.awaitUsage("2")
}

func (m *team) removeWebhooks() {
	registrations := m.client.AdmissionregistrationV1()
	check(m.t, registrations.MutatingWebhookConfigurations().Delete(m.t.Context(), "usher", metav1.DeleteOptions{}))
	check(m.t, registrations.ValidatingWebhookConfigurations().Delete(m.t.Context(), "usher", metav1.DeleteOptions{}))
	m.eventually("the webhooks to go", func() error {
		_, err := m.client.Flavors().Create(m.t.Context(), &kueue.ResourceFlavor{ObjectMeta: named("probe")}, metav1.CreateOptions{DryRun: []string{"All"}})
		return err
	})
}

// leaveAsKueue leaves a running group of two, and its Workload.
func (m *team) leaveAsKueue(group string) *kueue.Workload {
	const role = "0a1b2c3d"
	var owners []metav1.OwnerReference
	for i := range 2 {
		pod := m.createPod(fmt.Sprint(group, "-", i), inGroup(group, 2), func(pod *corev1.Pod) {
			pod.Labels[managedLabel], pod.Labels["kueue.x-k8s.io/podset"], pod.Finalizers = "true", role, []string{managedLabel}
			pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{poolLabel: "spot"}, []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
		})
		owners = append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
	}
	own, err := m.client.CoreV1().Pods(m.name).Create(m.t.Context(), m.podManifest("defaulted"), metav1.CreateOptions{DryRun: []string{"All"}})
	check(m.t, err)
	m.createWorkload(group, func(w *kueue.Workload) {
		w.OwnerReferences, w.Annotations = owners, map[string]string{"kueue.x-k8s.io/is-group-workload": "true"}
		w.Spec.PodSets = []kueue.PodSet{{Name: role, Count: 2, Template: corev1.PodTemplateSpec{Spec: own.Spec}}}
	})
	m.patchWorkload(group, strings.NewReplacer(`"count": 1`, `"count": 2`, `"cpu": "1"`, `"cpu": "2"`, `"main"`, `"`+role+`"`).Replace(m.forgedAdmission()), "status")
	w, err := m.client.Workloads(m.name).Get(m.t.Context(), group, metav1.GetOptions{})
	check(m.t, err)
	return w
}
