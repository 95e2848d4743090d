package bench

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/tests/rig"
)

// The scenario has the figures of the one that Kueue calls its baseline: five cohorts of six
// ClusterQueues, each of which is sent these Workloads.
const cohorts, queuesPerCohort = 5, 6

type class struct {
	count             int
	cpus              int64
	priority          int32
	interval, runtime time.Duration
}

var classes = map[string]class{
	"small":  {350, 1, 50, 100 * time.Millisecond, 200 * time.Millisecond},
	"medium": {100, 5, 100, 500 * time.Millisecond, 500 * time.Millisecond},
	"large":  {50, 20, 200, 1200 * time.Millisecond, time.Second},
}

// played is what one run of the scenario cost.
type played struct{ seconds, cpuSeconds, peakMegabytes float64 }

// baseline sends that fraction of the Workloads, and runs until all have finished.
func (a *arena) baseline(fraction float64) (result played) {
	var queues []string
	for i := range cohorts * queuesPerCohort {
		cq := clusterQueue(fmt.Sprint("queue", i), 20)
		cq.Spec.CohortName = kueue.CohortReference(fmt.Sprint("cohort", i/queuesPerCohort))
		cq.Spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = new(cpus(100))
		cq.Spec.Preemption = &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptionPolicyAny, WithinClusterQueue: kueue.PreemptionPolicyLowerPriority}
		a.open(cq, 1)
		queues = append(queues, cq.Name)
	}
	group, ctx := errgroup.WithContext(a.t.Context())
	owner := newOwner(ctx, a)
	began, cpuBefore, total := time.Now(), cpuTime(a.t, a.pids...), 0
	for _, queue := range queues {
		for name, c := range classes {
			c.count = int(float64(c.count) * fraction)
			total += c.count
			group.Go(func() error { return a.send(ctx, queue, name, c) })
		}
	}
	group.Go(func() error { return owner.await(total) })
	done := make(chan error)
	go func() { done <- group.Wait() }()
	for ticks := time.Tick(time.Second); ; {
		result.peakMegabytes = max(result.peakMegabytes, memory(a.t, a.pids...)/1e6)
		select {
		case <-ticks:
		case err := <-done:
			must(a.t, err)
			result.seconds, result.cpuSeconds = time.Since(began).Seconds(), (cpuTime(a.t, a.pids...) - cpuBefore).Seconds()
			return result
		}
	}
}

// send pauses between one answer and the next request, so a slow API server slows it too.
func (a *arena) send(ctx context.Context, namespace, name string, c class) error {
	for i := range c.count {
		time.Sleep(c.interval)
		pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpus(c.cpus)}},
		}}}
		_, err := a.client.Workloads(namespace).Create(ctx, &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)},
			Spec: kueue.WorkloadSpec{
				QueueName: kueue.LocalQueueName(tenant(0)), Priority: &c.priority,
				PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: pod}}},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

// owner plays whoever runs the Workloads. It finishes each once it has been admitted for its
// runtime, and gives back the quota of one that is evicted.
type owner struct {
	client   *kube.Client
	ctx      context.Context
	outcomes chan error // nil for each that has finished

	mu   sync.Mutex
	runs map[string]*run // by UID
}

// run is the next write that a Workload is due.
type run struct {
	admitted time.Time
	cancel   func() bool
}

func newOwner(ctx context.Context, a *arena) *owner {
	o := &owner{client: a.client, ctx: ctx, outcomes: make(chan error), runs: map[string]*run{}}
	watch(a.t, kube.NewCache(a.client.Workloads(""), kube.CacheOptions[*kueue.Workload]{}), o.follow)
	return o
}

// follow replaces the write that was due, since that would now be a conflict.
func (o *owner) follow(w *kueue.Workload) {
	o.mu.Lock()
	defer o.mu.Unlock()
	admitted := time.Now()
	if old := o.runs[string(w.UID)]; old != nil {
		admitted = old.admitted
		old.cancel()
		delete(o.runs, string(w.UID))
	}
	has := func(condition string) bool { return meta.IsStatusConditionTrue(w.Status.Conditions, condition) }
	switch name, _, _ := strings.Cut(w.Name, "-"); {
	case has(kueue.WorkloadFinished), !has(kueue.WorkloadAdmitted):
	case has(kueue.WorkloadEvicted):
		go o.write(w, giveBack)
	default:
		timer := time.AfterFunc(classes[name].runtime-time.Since(admitted), func() { o.write(w, finish) })
		o.runs[string(w.UID)] = &run{admitted, timer.Stop}
	}
}

func finish(status *kueue.WorkloadStatus) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: "Succeeded"})
}

func giveBack(status *kueue.WorkloadStatus) {
	status.Admission = nil
	for _, kind := range []string{kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted} {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: "Pending"})
	}
}

func (o *owner) write(w *kueue.Workload, change func(*kueue.WorkloadStatus)) {
	w = w.DeepCopy()
	change(&w.Status)
	_, err := o.client.Workloads(w.Namespace).UpdateStatus(o.ctx, w, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || err == nil && !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished) {
		return // the watch brings it back
	}
	select {
	case o.outcomes <- err:
	case <-o.ctx.Done():
	}
}

func (o *owner) await(total int) error {
	for finished := range total {
		select {
		case err := <-o.outcomes:
			if err != nil {
				return err
			}
		case <-time.After(rig.Patience):
			return fmt.Errorf("%d of %d Workloads finished, and then none for %s", finished, total, rig.Patience)
		case <-o.ctx.Done():
			return o.ctx.Err()
		}
	}
	return nil
}
