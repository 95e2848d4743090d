package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
		b.Run(name, func(b *testing.B) { result = new(measure(newArena(b, start, settings))) })
	}
	return result
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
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

// writes is the API server's count of all requests to change a Job, an Event or one of Kueue's
// objects, whoever made them and however they ended.
func (a *arena) writes() (total float64) {
	a.t.Helper()
	metrics, err := a.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(a.t.Context())
	must(a.t, err)
	for line := range strings.Lines(string(metrics)) {
		if !strings.HasPrefix(line, "apiserver_request_total{") || containsAny(line, `verb="GET"`, `verb="LIST"`, `verb="WATCH"`) ||
			!containsAny(line, `resource="jobs"`, `resource="events"`, `group="kueue.x-k8s.io"`) {
			continue
		}
		count, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		must(a.t, err)
		total += count
	}
	return total
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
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
