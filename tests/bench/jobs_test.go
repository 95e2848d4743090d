package bench

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
)

// jobs is one namespace's, and the order in which a watch has seen them unsuspended.
type jobs struct {
	*arena
	api     batchclient.JobInterface
	started chan start
}

type start struct {
	name string
	at   time.Time
}

// watchJobs has room for the starts of that many.
func (a *arena) watchJobs(namespace string, most int) *jobs {
	j := &jobs{a, a.client.BatchV1().Jobs(namespace), make(chan start, most)}
	var seen sync.Map
	watch(a.t, kube.NewCache(j.api, kube.CacheOptions[*batchv1.Job]{}), func(job *batchv1.Job) {
		if *job.Spec.Suspend {
			return
		}
		if _, again := seen.LoadOrStore(job.Name, true); !again {
			j.started <- start{job.Name, time.Now()}
		}
	})
	return j
}

func (j *jobs) nextStart() start {
	j.t.Helper()
	select {
	case s := <-j.started:
		return s
	case <-time.After(rig.Patience):
		j.t.Fatalf("no Job started in %s", rig.Patience)
		return start{}
	}
}

func jobName(i int) string { return "job" + strconv.Itoa(i) }

// job is as a user writes it: it asks for one CPU, and leaves suspending it to the webhook.
func job(i int, queue string) *batchv1.Job {
	one := corev1.ResourceList{corev1.ResourceCPU: cpus(1)}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: jobName(i), Labels: map[string]string{frameworks.QueueLabel: queue}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "worker", Resources: corev1.ResourceRequirements{Requests: one, Limits: one}}},
		}}},
	}
}

func (j *jobs) submit(ctx context.Context, job *batchv1.Job) error {
	_, err := j.api.Create(ctx, job, metav1.CreateOptions{})
	return err
}

// complete does what the Job controller would.
func (j *jobs) complete(name string) {
	j.t.Helper()
	status := fmt.Appendf(nil, `{"status": {"startTime": %[1]q, "completionTime": %[1]q, "succeeded": 1, "conditions": [
		{"type": "SuccessCriteriaMet", "status": "True", "lastTransitionTime": %[1]q}, {"type": "Complete", "status": "True", "lastTransitionTime": %[1]q}]}}`,
		time.Now().UTC().Format(time.RFC3339))
	_, err := j.api.Patch(j.t.Context(), name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	must(j.t, err)
}

func fairQueue(name string, quota int) *kueue.ClusterQueue {
	cq := clusterQueue(name, int64(quota))
	cq.Spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	return cq
}

// latency submits n Jobs that fit, one at a time, and returns the median wait in milliseconds.
func (a *arena) latency(n int) float64 {
	a.open(fairQueue("latency", n), 1)
	j, waits := a.watchJobs("latency", n), make([]time.Duration, n)
	for i := range n {
		began := time.Now()
		must(a.t, j.submit(a.t.Context(), job(i, tenant(0))))
		waits[i] = j.nextStart().at.Sub(began)
		time.Sleep(100 * time.Millisecond)
	}
	return percentile(waits, 0.5)
}

// handoff completes n Jobs in a queue that has room for one, and returns the median time
// until the next starts, in milliseconds.
func (a *arena) handoff(n int) float64 {
	a.open(fairQueue("handoff", 1), 1)
	j, waits := a.watchJobs("handoff", n+1), make([]time.Duration, n)
	a.each(n+1, 1, func(ctx context.Context, i int) error { return j.submit(ctx, job(i, tenant(0))) })
	running := j.nextStart()
	for i := range n {
		time.Sleep(400 * time.Millisecond)
		began := time.Now()
		j.complete(running.name)
		running = j.nextStart()
		waits[i] = running.at.Sub(began)
	}
	return percentile(waits, 0.5)
}

// drained is what one drain measured.
type drained struct {
	startsPerSecond float64
	// page is the median time for the first ten pending workloads, in milliseconds.
	page float64
	// kilobytes is the resident memory that each waiting Job adds to all the processes together.
	kilobytes float64
	// These are per Job, and count its own creation: until the last has started, and until the controller has come to rest.
	writesToStart, writesInAll float64
}

// drain lets n Jobs of 20 tenants wait in a held queue until the controller is at rest, and then releases it.
func (a *arena) drain(n int) (result drained) {
	const tenants = 20
	ctx, cq := a.t.Context(), fairQueue("drain", n)
	cq.Spec.StopPolicy = new(kueue.Hold)
	a.open(cq, tenants)
	j, before := a.watchJobs(cq.Name, n), a.settle()
	idle := memory(a.t, a.pids...)
	a.each(n, 8, func(ctx context.Context, i int) error { return j.submit(ctx, job(i, tenant(i%tenants))) })
	a.settle()
	result.kilobytes = (memory(a.t, a.pids...) - idle) / kilobyte / float64(n)
	result.page = a.firstPage(cq.Name)

	began := time.Now()
	_, err := a.client.ClusterQueues().Patch(ctx, cq.Name, types.MergePatchType, []byte(`{"spec": {"stopPolicy": "None"}}`), metav1.PatchOptions{})
	must(a.t, err)
	var last start
	for range n {
		last = j.nextStart()
	}
	result.startsPerSecond = float64(n) / last.at.Sub(began).Seconds()
	result.writesToStart = (a.writes() - before) / float64(n)
	result.writesInAll = (a.settle() - before) / float64(n)
	return result
}

func (a *arena) firstPage(clusterQueue string) float64 {
	read := func() error {
		return a.client.Discovery().RESTClient().Get().AbsPath("/apis/visibility.kueue.x-k8s.io/v1beta2/clusterqueues", clusterQueue, "pendingworkloads").
			Param("limit", "10").Do(a.t.Context()).Error()
	}
	rig.Eventually(a.t, "the visibility API", read)
	times := make([]time.Duration, 100)
	for i := range times {
		began := time.Now()
		must(a.t, read())
		times[i] = time.Since(began)
	}
	return percentile(times, 0.5)
}

// floor is how many plain patches a second the API server takes, each of which unsuspends a Job.
func (a *arena) floor(n int) float64 {
	const parallel = 16
	j := a.watchJobs(metav1.NamespaceDefault, n)
	a.each(n, parallel, func(ctx context.Context, i int) error {
		suspended := job(i, "")
		suspended.Labels, suspended.Spec.Suspend = nil, new(true)
		return j.submit(ctx, suspended)
	})
	a.settle()
	began := time.Now()
	a.each(n, parallel, func(ctx context.Context, i int) error {
		_, err := j.api.Patch(ctx, jobName(i), types.MergePatchType, []byte(`{"spec": {"suspend": false}}`), metav1.PatchOptions{})
		return err
	})
	return float64(n) / time.Since(began).Seconds()
}
