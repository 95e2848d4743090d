package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

var leaderWorkerSetModule = rig.Module{Path: "sigs.k8s.io/lws", Version: "v0.10.0", Sum: "h1:KqNtGMIJAGj4QpZ9P+F3NixyNyRsnWvCIxDT05xjGTA="}

func (c *cluster) testServing(t *testing.T) {
	c.run(t, "a Deployment has a workload for each pod", 2, func(m *team) {
		_, err := m.client.AppsV1().Deployments(m.name).Create(m.t.Context(), &appsv1.Deployment{
			ObjectMeta: queued("web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: m.selector(), Template: m.server()},
		}, metav1.CreateOptions{})
		check(m.t, err)
		m.awaitCensus(2, 1)
		m.awaitWorkloads("pod-web-", 3)

		m.patchApp("deployments", "web", `{"spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}}}`)
		m.awaitCensus(2, 0)
		m.patchApp("deployments", "web", newImage)
		m.awaitCensus(2, 0, hasNewImage)

		release := m.preempt()
		m.awaitCensus(1, 1)
		release()
		m.awaitCensus(2, 0)
		check(m.t, m.client.AppsV1().Deployments(m.name).Delete(m.t.Context(), "web", metav1.DeleteOptions{}))
		m.awaitWorkloads("pod-web-", 0)
		m.awaitUsage("0")
	})

	c.run(t, "a StatefulSet is one group", 3, func(m *team) {
		release := m.hold(2)
		set := m.createStatefulSet("db", 2)
		w := m.awaitReason(m.awaitWorkloads("statefulset-db-", 1)[0], noRoom)
		check(m.t, errors.Join(expect.Is(w.Spec.PodSets[0].Count, 2), expect.Is(w.OwnerReferences[0].UID, set.UID), expect.Is(w.Labels["kueue.x-k8s.io/job-uid"], string(set.UID))))
		m.awaitCensus(0, 1)
		release()
		first := m.awaitCensus(2, 0)[0].Annotations[stampAnnotation]

		// It keeps its quota while each pod is away, though another waits for it.
		m.createPod("waiter", withCPUs("2"), func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "newer" })
		m.patchApp("statefulsets", "db", newImage)
		check(m.t, expect.Is(m.awaitCensus(2, 1, hasNewImage)[0].Annotations[stampAnnotation], first))

		kept := m.awaitPod("db-0").UID
		m.patchApp("statefulsets", "db", `{"spec": {"replicas": 1}}`, "scale")
		m.awaitPod("waiter")
		check(m.t, expect.Is(m.awaitPod("db-0").UID, kept))
		m.deletePod("waiter")

		m.patchApp("statefulsets", "db", `{"spec": {"replicas": 3}}`, "scale")
		m.awaitCensus(3, 0)
		m.awaitUsage("3")

		release = m.preempt()
		m.awaitCondition(w.Name, kueue.WorkloadEvicted, "True", "Preempted")
		m.awaitCensus(0, 1)
		release()
		m.awaitCensus(3, 0)
		m.patchApp("statefulsets", "db", `{"spec": {"replicas": 0}}`)
		m.awaitWorkloads("statefulset-db-", 0)
		m.awaitUsage("0")
	})

	c.run(t, "a StatefulSet queues again for larger pods, and can be made smaller while it waits", 2, func(m *team) {
		resize := func(cpus string) {
			m.patchApp("statefulsets", "db", `{"spec": {"template": {"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "`+cpus+`"}}}]}}}}`)
		}
		m.createStatefulSet("db", 2)
		m.awaitCensus(2, 0)
		resize("2")
		m.awaitReason(m.awaitWorkloads("statefulset-db-", 1)[0], "cpu")
		m.awaitUsage("0")
		resize("500m")
		m.awaitCensus(2, 0)
		m.awaitUsage("1")
	})

	c.run(t, "a LeaderWorkerSet has a group for each replica", 3, func(m *team) {
		set := m.createLeaderWorkerSet("llm", 2)
		m.playLeaders(set)
		running := m.awaitCensus(1, 1)[0]
		// Its workers are made only once it runs, and have their quota already.
		m.awaitUsage("3")
		m.playWorkers(set, &running)
		m.awaitCensus(3, 1)
		w := m.awaitAdmitted(running.Labels[groupLabel])
		check(m.t, expect.Is(fmt.Sprint(w.Spec.PodSets[0].Name, w.Spec.PodSets[0].Count, w.Spec.PodSets[1].Name, w.Spec.PodSets[1].Count), "leader1worker2"))
		m.awaitWorkloads("leaderworkerset-llm-", 2)

		// An update replaces a replica's leader, and its workers go with that.
		m.deletePod(running.Name)
		m.awaitCensus(1, 1, func(pod *corev1.Pod) error { return expect.Is(pod.UID != running.UID, true) })
		leader := m.awaitPod(running.Name)
		check(m.t, expect.Is(leader.Annotations[stampAnnotation], running.Annotations[stampAnnotation]))
		m.playWorkers(set, leader)
		m.awaitCensus(3, 1)

		release := m.preempt()
		m.awaitCensus(0, 2)
		m.patchLeaderWorkerSet("llm", `{"spec": {"replicas": 1}}`)
		m.patchApp("statefulsets", "llm", `{"spec": {"replicas": 1}}`)
		m.awaitWorkloads("leaderworkerset-llm-", 1)
		release()
		m.awaitCensus(1, 0)
		check(m.t, m.client.Discovery().RESTClient().Delete().AbsPath(m.leaderWorkerSets(), "llm").Do(m.t.Context()).Error())
		m.awaitWorkloads("leaderworkerset-llm-", 0)
		m.awaitUsage("0")
	})
}

const newImage = `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "newer"}]}}}}`

func hasNewImage(pod *corev1.Pod) error { return expect.Is(pod.Spec.Containers[0].Image, "newer") }

func queued(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{queueLabel: "main"}}
}

// server is the template of a pod that is restarted whenever it ends.
func (m *team) server() corev1.PodTemplateSpec {
	template := m.pod()
	template.Labels["app"], template.Spec.RestartPolicy = "server", corev1.RestartPolicyAlways
	return template
}

func (m *team) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "server"}}
}

func (m *team) createStatefulSet(name string, replicas int32) *appsv1.StatefulSet {
	m.t.Helper()
	set, err := m.client.AppsV1().StatefulSets(m.name).Create(m.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: queued(name), Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Selector: m.selector(), Template: m.server()},
	}, metav1.CreateOptions{})
	check(m.t, err)
	return set
}

func (m *team) patchApp(resource, name, patch string, subresources ...string) {
	m.t.Helper()
	check(m.t, m.client.AppsV1().RESTClient().Patch(types.StrategicMergePatchType).Namespace(m.name).Resource(resource).Name(name).
		SubResource(subresources...).Body([]byte(patch)).Do(m.t.Context()).Error())
}

// leaderWorkerSet is as much of one as its controller's part takes.
type leaderWorkerSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas int32 `json:"replicas"`
		Group    struct {
			Size   int32                  `json:"size"`
			Leader corev1.PodTemplateSpec `json:"leaderTemplate"`
			Worker corev1.PodTemplateSpec `json:"workerTemplate"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

const lws = "leaderworkerset.sigs.k8s.io/"

func (m *team) leaderWorkerSets() string {
	return "/apis/leaderworkerset.x-k8s.io/v1/namespaces/" + m.name + "/leaderworkersets"
}

func (c *cluster) installLeaderWorkerSets(t *testing.T) {
	crd := filepath.Join(leaderWorkerSetModule.Dir(t), "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml")
	if output, err := exec.CommandContext(t.Context(), "kubectl", "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir(),
		"create", "--validate=false", "--filename", crd).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func (m *team) createLeaderWorkerSet(name string, replicas int32) *leaderWorkerSet {
	set := &leaderWorkerSet{TypeMeta: metav1.TypeMeta{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet"}, ObjectMeta: queued(name)}
	set.Spec.Replicas, set.Spec.Group.Size, set.Spec.Group.Leader, set.Spec.Group.Worker = replicas, 3, m.server(), m.server()
	body, err := json.Marshal(set)
	check(m.t, err)
	m.eventually("the CRD", func() error {
		created, err := m.client.Discovery().RESTClient().Post().AbsPath(m.leaderWorkerSets()).Body(body).DoRaw(m.t.Context())
		if err != nil {
			return err
		}
		return json.Unmarshal(created, set)
	})
	return set
}

func (m *team) patchLeaderWorkerSet(name, patch string) {
	m.t.Helper()
	check(m.t, m.client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(m.leaderWorkerSets(), name).Body([]byte(patch)).Do(m.t.Context()).Error())
}

// playLeaders and playWorkers make the StatefulSets that LeaderWorkerSet's controller would.
func (m *team) playLeaders(set *leaderWorkerSet) {
	m.playPart(set, set.Name, metav1.NewControllerRef(set, set.GroupVersionKind()), appsv1.StatefulSetSpec{
		Replicas: &set.Spec.Replicas, Template: *set.Spec.Group.Leader.DeepCopy(),
	})
}

func (m *team) playWorkers(set *leaderWorkerSet, leader *corev1.Pod) {
	template := set.Spec.Group.Worker.DeepCopy()
	template.Annotations[lws+"leader-name"] = leader.Name
	m.playPart(set, leader.Name, metav1.NewControllerRef(leader, corev1.SchemeGroupVersion.WithKind("Pod")), appsv1.StatefulSetSpec{
		Replicas: new(set.Spec.Group.Size - 1), Template: *template, Ordinals: &appsv1.StatefulSetOrdinals{Start: 1},
	})
}

func (m *team) playPart(set *leaderWorkerSet, name string, owner *metav1.OwnerReference, spec appsv1.StatefulSetSpec) {
	m.t.Helper()
	own := labels.Set{lws + "name": set.Name, "part": name}
	spec.Template.Labels, spec.Template.Annotations[lws+"size"] = labels.Merge(spec.Template.Labels, own), strconv.Itoa(int(set.Spec.Group.Size))
	spec.Selector, spec.PodManagementPolicy = &metav1.LabelSelector{MatchLabels: own}, appsv1.ParallelPodManagement
	m.eventually("StatefulSet "+name, func() error {
		_, err := m.client.AppsV1().StatefulSets(m.name).Create(m.t.Context(), &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(set.Labels, own), OwnerReferences: []metav1.OwnerReference{*owner}}, Spec: spec,
		}, metav1.CreateOptions{})
		return err
	})
}
