// Package kubelet plays the kubelet and kube-proxy for one namespace, so that a Helm chart can be
// installed on a cluster that has neither.
//
// Kubernetes's own controllers make the pods. Each container then runs as a process, with the
// arguments, variables, mounted files and ServiceAccount token that its pod gives it, and its
// probes and exit status become the pod's status. Since there is no container, three things in
// its arguments and variables are translated: mount paths, ports and the names of Services. The
// token comes in a kubeconfig. Nothing enforces a security context, a limit or a NetworkPolicy.
package kubelet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tools/controlplane"
)

// Label is the node selector of the pods to run. No node has it, so the scheduler leaves them alone.
const Label = "usher.dev/runs-as-process"

// Controllers are those that the cluster needs for the chart, besides "job".
var Controllers = []string{"deployment", "replicaset", "statefulset"}

const syncPeriod = 100 * time.Millisecond

// Kubelet runs until the test ends. A container that fails, fails the test.
type Kubelet struct {
	t         *testing.T
	cluster   *controlplane.ControlPlane
	namespace string
	dir       string

	pods       *kube.Cache[*corev1.Pod]
	services   *kube.Cache[*corev1.Service]
	secrets    *kube.Cache[*corev1.Secret]
	configMaps *kube.Cache[*corev1.ConfigMap]

	running      sync.WaitGroup
	postgresPort atomic.Int32

	mu      sync.Mutex
	ports   map[types.UID]map[string]int // of each running pod, by name
	logs    map[string]string            // files, by pod and container
	proxies map[string]string            // listening addresses, by what they stand for
}

// Start creates a namespace that admits only restricted pods, and starts a kubelet for it.
func Start(t *testing.T, cluster *controlplane.ControlPlane, namespace string) *Kubelet {
	t.Helper()
	core := cluster.Client().CoreV1()
	k := &Kubelet{
		t: t, cluster: cluster, namespace: namespace, dir: t.TempDir(),
		pods:       kube.NewCache(core.Pods(namespace), kube.CacheOptions[*corev1.Pod]{}),
		services:   kube.NewCache(core.Services(namespace), kube.CacheOptions[*corev1.Service]{}),
		secrets:    kube.NewCache(core.Secrets(namespace), kube.CacheOptions[*corev1.Secret]{}),
		configMaps: kube.NewCache(core.ConfigMaps(namespace), kube.CacheOptions[*corev1.ConfigMap]{}),
		ports:      map[types.UID]map[string]int{}, logs: map[string]string{}, proxies: map[string]string{},
	}
	k.createNamespace()
	for _, cache := range []kube.Watcher{k.pods, k.services, k.secrets, k.configMaps} {
		k.running.Go(func() { cache.Run(t.Context()) })
	}
	k.running.Go(func() { k.run(t.Context()) })
	t.Cleanup(func() {
		if k.running.Wait(); t.Failed() {
			k.showLogs()
		}
	})
	return k
}

func (k *Kubelet) run(ctx context.Context) {
	var seen []types.UID
	isNew := func(uid types.UID) bool {
		found := slices.Contains(seen, uid)
		if !found {
			seen = append(seen, uid)
		}
		return !found
	}
	for pause(ctx) {
		for _, service := range k.services.List() {
			if k.route(service); isNew(service.UID) {
				k.report(ctx, "Service "+service.Name, k.publish(ctx, service))
			}
		}
		for _, pod := range k.pods.List() {
			if _, ours := pod.Spec.NodeSelector[Label]; ours && isNew(pod.UID) {
				k.running.Go(func() { k.runPod(ctx, pod) })
			}
		}
	}
}

func (k *Kubelet) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		k.t.Errorf("%s: %v", what, err)
	}
}

// pause reports whether to go on.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(syncPeriod):
		return true
	case <-ctx.Done():
		return false
	}
}
