package bench

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// A contender starts a controller on a cluster, with settings to add to its Configuration. It
// returns the processes whose CPU and memory are its own.
type contender func(t testing.TB, plane *controlplane.ControlPlane, settings string) (pids []int)

// fairSharing is the settings of every measure of Jobs.
const fairSharing = "admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 5m}\n"

const flavor = "standard"

// arena is a new cluster and one controller, both of which sync every write. It has no nodes
// and no Job controller.
type arena struct {
	t      testing.TB
	client *kube.Client
	pids   []int
}

// newArena takes a nil contender for a cluster with no controller, and so no webhook.
func newArena(t testing.TB, start contender, settings string) *arena {
	t.Helper()
	plane := rig.Cluster(t, controlplane.Options{Durable: true})
	client, err := kube.NewClient(plane.Config())
	must(t, err)
	a := &arena{t: t, client: client}
	if start != nil {
		a.pids = start(t, plane, settings)
		rig.Eventually(t, "the webhooks", func() error {
			_, err := client.Flavors().Create(t.Context(), &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}}, metav1.CreateOptions{})
			return err
		})
	}
	return a
}

// against runs one measure in an arena of its own. It returns nil if there is no such contender,
// or -bench leaves it out.
func against[R any](b *testing.B, name string, start contender, settings string, measure func(*arena) R) (result *R) {
	b.Helper()
	if start != nil {
		b.Run(name, func(b *testing.B) {
			a := newArena(b, start, settings)
			result = new(measure(a))
			a.logCosts()
		})
	}
	return result
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func cpus(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

// clusterQueue has that many CPUs, for any namespace.
func clusterQueue(name string, quota int64) *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: []kueue.ResourceGroup{{
			CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
			Flavors:          []kueue.FlavorQuotas{{Name: flavor, Resources: []kueue.ResourceQuota{{Name: corev1.ResourceCPU, NominalQuota: cpus(quota)}}}},
		}},
	}}
}

func tenant(i int) string { return "tenant" + strconv.Itoa(i) }

// open creates a ClusterQueue, and a namespace of its name with a LocalQueue for each tenant. It
// returns once the controller has seen them.
func (a *arena) open(cq *kueue.ClusterQueue, tenants int) {
	a.t.Helper()
	ctx, queues := a.t.Context(), a.client.LocalQueues(cq.Name)
	_, err := a.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cq.Name}}, metav1.CreateOptions{})
	must(a.t, err)
	_, err = a.client.ClusterQueues().Create(ctx, cq, metav1.CreateOptions{})
	must(a.t, err)
	for i := range tenants {
		lq := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: tenant(i)}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(cq.Name)}}
		_, err := queues.Create(ctx, lq, metav1.CreateOptions{})
		must(a.t, err)
	}
	rig.Eventually(a.t, "the LocalQueues' status", func() error {
		list, err := queues.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, lq := range list.Items {
			if c := meta.FindStatusCondition(lq.Status.Conditions, kueue.LocalQueueActive); c == nil || c.Status != metav1.ConditionTrue && cq.Spec.StopPolicy == nil {
				return fmt.Errorf("%s has the condition %v", lq.Name, c)
			}
		}
		return nil
	})
}

// each calls do for 0 to n-1, that many at a time.
func (a *arena) each(n, parallel int, do func(ctx context.Context, i int) error) {
	a.t.Helper()
	group, ctx := errgroup.WithContext(a.t.Context())
	group.SetLimit(parallel)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	must(a.t, group.Wait())
}

var requestCount = regexp.MustCompile(`(?m)^apiserver_request_total\{code="(\d+)".*,group="([^"]*)",resource="([^"]*)".*,subresource="([^"]*)",verb="([A-Z]+)".*\} (\S+)$`)

// writesByKind is the API server's count of all requests to change a Job, an Event or one of
// Kueue's objects, whoever made them and however they ended.
func (a *arena) writesByKind() map[string]float64 {
	a.t.Helper()
	metrics, err := a.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(a.t.Context())
	must(a.t, err)
	counts := map[string]float64{}
	for _, m := range requestCount.FindAllStringSubmatch(string(metrics), -1) {
		code, group, resource, subresource, verb := m[1], m[2], m[3], m[4], m[5]
		if (group == kueue.GroupVersion.Group || resource == "jobs" || resource == "events") && !slices.Contains([]string{"GET", "LIST", "WATCH"}, verb) {
			count, err := strconv.ParseFloat(m[6], 64)
			must(a.t, err)
			counts[verb+" "+path.Join(resource, subresource)+" "+code] += count
		}
	}
	return counts
}

func (a *arena) writes() (total float64) {
	for _, count := range a.writesByKind() {
		total += count
	}
	return total
}

// logCosts says where the work went. go test prints it with -v.
func (a *arena) logCosts() {
	if !testing.Verbose() {
		return
	}
	a.t.Logf("writes: %v", a.writesByKind())
	for _, pid := range a.pids {
		a.t.Logf("process %d has used %s of CPU, and has %.0f MB", pid, cpuTime(a.t, pid), memory(a.t, pid)/1e6)
	}
}

// settle waits until the controller has all but stopped writing, and returns the count of writes.
func (a *arena) settle() float64 {
	a.t.Helper()
	const period, trickle = 3 * time.Second, 3
	for before := a.writes(); ; {
		time.Sleep(period)
		after := a.writes()
		if after-before <= trickle {
			return after
		}
		before = after
	}
}

// watch fills a cache, and then calls changed for each object and each change until the test ends.
func watch[T kube.Object](t testing.TB, cache *kube.Cache[T], changed func(T)) {
	t.Helper()
	must(t, cache.OnChange(t.Context(), func(object T, _ bool) { changed(object) }))
	go cache.Run(t.Context())
	must(t, kube.AwaitFilled(t.Context(), cache))
}
