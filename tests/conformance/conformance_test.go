// Package conformance_test plays the scenarios of testdata against Usher. README.md gives their
// format, and says where the expected results come from.
package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const (
	// quiet is how long nothing must change for a step to pass. Being over a second, it also gives
	// each Job its own creation time.
	quiet      = 1200 * time.Millisecond
	pollPeriod = 50 * time.Millisecond

	// probe names the namespace, flavor and queues of the probe Jobs.
	probe = "probe"
)

func TestScenarios(t *testing.T) {
	for config, folders := range map[string][]string{"classic": {"classic", "beyond"}, "fair-preemption": {"fair-preemption"}} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			playAll(t, config, folders)
		})
	}
}

func playAll(t *testing.T, config string, folders []string) {
	testdata := os.DirFS("testdata")
	var files []string
	for _, folder := range folders {
		found, err := fs.Glob(testdata, folder+"/*.yaml")
		if err != nil || len(found) == 0 {
			t.Fatalf("found no scenarios in %s: %v", folder, err)
		}
		files = append(files, found...)
	}
	r := startRunner(t, "testdata/"+config+".config.yaml")

	// Scenarios mostly wait. With t.Parallel only as many would run as there are cores.
	var scenarios sync.WaitGroup
	for _, file := range files {
		scenarios.Go(func() {
			name := strings.TrimSuffix(path.Base(file), ".yaml")
			t.Run(name, func(t *testing.T) {
				text, err := fs.ReadFile(testdata, file)
				must(t, err)
				r.play(t, name, text)
			})
		})
	}
	scenarios.Wait()
}

// runner is one cluster, served by one Usher.
type runner struct {
	client *kube.Client
	jobs   *kube.Cache[*batchv1.Job]
	probes atomic.Int64
}

func startRunner(t *testing.T, config string) *runner {
	t.Helper()
	cluster := rig.Cluster(t, controlplane.Options{})
	rig.StartDev(t, cluster.Kubeconfig, t.TempDir(), "--config", config)
	client, err := kube.NewClient(cluster.Config())
	must(t, err)
	r := &runner{client: client, jobs: kube.NewCache(client.BatchV1().Jobs(""), kube.CacheOptions[*batchv1.Job]{})}
	var watch sync.WaitGroup
	watch.Go(func() { r.jobs.Run(t.Context()) })
	t.Cleanup(watch.Wait)

	must(t, tenant{client, probe}.setUp(t.Context(), objects{
		Flavors: map[string]kueue.ResourceFlavorSpec{probe: {}},
		ClusterQueues: map[string]kueue.ClusterQueueSpec{probe: {
			NamespaceSelector: &metav1.LabelSelector{},
			ResourceGroups: []kueue.ResourceGroup{{
				CoveredResources: []corev1.ResourceName{corev1.ResourcePods},
				Flavors:          []kueue.FlavorQuotas{{Name: probe, Resources: []kueue.ResourceQuota{{Name: corev1.ResourcePods, NominalQuota: resource.MustParse("1M")}}}},
			}},
		}},
		LocalQueues: map[string]kueue.LocalQueueSpec{probe: {ClusterQueue: probe}},
	}))
	must(t, r.catchUp(t.Context()))
	return r
}

// play fails the test at the scenario's first difference.
func (r *runner) play(t *testing.T, namespace string, text []byte) {
	tenant := tenant{r.client, namespace}
	s, err := parse(text, tenant.prefix())
	must(t, err)
	must(t, tenant.setUp(t.Context(), s.objects))

	var took []time.Duration
	for i, step := range s.Steps {
		began := time.Now()
		if err := r.take(t.Context(), tenant, step); err != nil {
			t.Fatalf("step %d: %v\nscenario: %s\nearlier steps took %v", i+1, err, s.About, took)
		}
		took = append(took, time.Since(began).Round(100*time.Millisecond))
	}
	t.Logf("steps took %v", took)
}

func (r *runner) take(ctx context.Context, tenant tenant, s step) error {
	if err := tenant.act(ctx, s); err != nil {
		return err
	}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	time.Sleep(time.Duration(s.WaitSeconds * float64(time.Second)))

	got, since := r.running(tenant.namespace), time.Now()
	err := poll(ctx, func() bool {
		if now := r.running(tenant.namespace); !maps.Equal(now, got) {
			got, since = now, time.Now()
		}
		return maps.Equal(got, s.Running) && time.Since(since) >= quiet
	})
	if err != nil {
		return fmt.Errorf("want %v, got %v", s.Running, got)
	}
	return nil
}

// catchUp submits a Job that always fits and waits for it to start. Jobs are watched in order, so
// by then Usher and this runner have both seen every earlier change to one, however busy they are.
func (r *runner) catchUp(ctx context.Context) error {
	name := fmt.Sprint("j", r.probes.Add(1))
	if err := (tenant{r.client, probe}).submit(ctx, submission{Name: name, Queue: probe}); err != nil {
		return err
	}
	if poll(ctx, func() bool { job := r.jobs.Get(probe, name); return job != nil && flavorsOf(job) == probe }) != nil {
		return errors.New("a probe Job did not start, so Usher has stopped admitting")
	}
	return nil
}

func (r *runner) running(namespace string) running {
	jobs := running{}
	for _, job := range r.jobs.List() {
		suspended := job.Spec.Suspend != nil && *job.Spec.Suspend
		if job.Namespace == namespace && !suspended && job.Status.CompletionTime == nil {
			jobs[job.Name] = flavorsOf(job)
		}
	}
	return jobs
}

func flavorsOf(job *batchv1.Job) string {
	var flavors []string
	for key := range job.Spec.Template.Spec.NodeSelector {
		if flavor, ok := strings.CutPrefix(key, flavorLabel); ok {
			flavors = append(flavors, flavor)
		}
	}
	slices.Sort(flavors)
	return strings.Join(flavors, "+")
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, pollPeriod, rig.Patience, true, func(context.Context) (bool, error) { return done(), nil })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
