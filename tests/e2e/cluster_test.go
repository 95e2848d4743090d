// Package e2e tests the usher program from outside, on a cluster with a real Job
// controller and scheduler, and simulated nodes.
package e2e

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/kubelet"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const poolLabel = "example.com/pool"

const sharedValues = "config: {integrations: {labelKeysToCopy: [project], frameworks: " + gatedFrameworks + "}}\n"

const fairSharing = `
admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1s}
`

// A cluster with Usher costs more to start than ten cases do to run. So cases that need no
// configuration of their own, and leave Usher running, belong here. The groups run in turn.
//
// This Usher is the Helm chart's, so each service has only the rights and settings that the chart gives it.
func TestSharedCluster(t *testing.T) {
	c := newCluster(t, kubelet.Controllers...)
	release := kubelet.Start(t, c.ControlPlane, "usher-system")
	release.Install(sharedValues)
	c.installLeaderWorkerSets(t) // early, since the garbage collector takes half a minute to learn of a kind
	t.Run("Jobs", c.testJobs)
	t.Run("standalone Workloads", c.testStandaloneWorkloads)
	t.Run("Pods", c.testPods)
	t.Run("serving workloads", c.testServing)
	t.Run("tenants cannot get round quota", c.testEvasion)
	// It comes after the others, since Usher goes on retrying what it leaves.
	t.Run("one bad object delays nobody else", c.testBadObjects)
	c.testRelease(t, release)
}

// cluster is a control plane, and an auditor that knows nothing of Usher: it fails
// the test if a namespace's pods ever ask for more CPUs than its team was given.
type cluster struct {
	*controlplane.ControlPlane
	client *kube.Client

	mu     sync.Mutex
	limits map[string]int64 // by the label poolOf, in millicores
	teams  int
}

// poolOf labels pods with the quota that they are to be counted against.
const poolOf = "example.com/counts-against"

func newCluster(t *testing.T, controllers ...string) *cluster {
	t.Helper()
	// The pods of earlier cases run on.
	room := corev1.ResourceList{"cpu": resource.MustParse("1000")}
	plane := rig.Cluster(t, controlplane.Options{
		Controllers: append([]string{"job"}, controllers...),
		Nodes: []controlplane.Node{
			{Name: "main", Capacity: room, Labels: map[string]string{poolLabel: "main"}},
			{Name: "spot", Capacity: room, Labels: map[string]string{poolLabel: "spot"}, Taints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}},
		},
	})
	config := plane.Config()
	config.WarningHandler = rest.NoWarnings{}
	client, err := kube.NewClient(config)
	check(t, err)
	c := &cluster{ControlPlane: plane, client: client, limits: map[string]int64{}}
	c.audit(t)
	return c
}

// newClusterWithUsher also starts `usher dev`, with these lines in its Configuration.
func newClusterWithUsher(t *testing.T, configuration string) *cluster {
	t.Helper()
	c := newCluster(t)
	rig.StartDev(t, c.Kubeconfig, t.TempDir(), "--config", configFile(t, configuration))
	return c
}

func configFile(t testing.TB, lines string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(path, []byte("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"+lines), 0o600))
	return path
}

func (c *cluster) audit(t *testing.T) {
	used, counted := map[string]int64{}, map[string]int64{}
	pods := kube.NewCache(c.client.CoreV1().Pods(""), kube.CacheOptions[*corev1.Pod]{LabelSelector: poolOf})
	watch(t, pods, func(pod *corev1.Pod, deleted bool) {
		var cpu int64
		if !deleted && !isGated(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			cpu = pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
		pool := pod.Labels[poolOf]
		used[pool] += cpu - counted[string(pod.UID)]
		counted[string(pod.UID)] = cpu
		c.mu.Lock()
		defer c.mu.Unlock()
		if used[pool] > c.limits[pool] {
			t.Errorf("with pod %s, %s runs %dm of cpu on a quota of %dm", pod.Name, pool, used[pool], c.limits[pool])
		}
	})
}

// watch calls f for each change, in the API server's order, until the test ends.
func watch[T kube.Object](t *testing.T, cache *kube.Cache[T], f func(T, bool)) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { stop(); running.Wait() })
	check(t, cache.OnChange(ctx, f))
	running.Go(func() { cache.Run(ctx) })
	check(t, kube.AwaitFilled(t.Context(), cache))
}

// run runs a case beside the others, for a team of its own with that many CPUs. Its test
// must not be parallel itself, or every such test's cluster would be up, and idle, at once.
func (c *cluster) run(t *testing.T, name string, cpus int64, f func(*team)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		f(c.newTeam(t, cpus))
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
