package ingest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// One edit of a LimitRange can bring a fact about every workload that waits in its namespace,
// so the throttle on each object is not enough. A scope may have burstRecounts at once, and
// after that one for each recountInterval times its workloads.
const (
	burstRecounts   = 5
	recountInterval = 100 * time.Millisecond
)

// scope is the workloads of one namespace, or those that name one RuntimeClass.
type scope struct{ namespace, runtimeClass string }

// recounts is the scopes whose charges may have changed.
type recounts struct {
	mu    sync.Mutex
	owed  map[scope]bool
	debts map[scope]debt
}

type debt struct {
	paid    time.Time     // when the scope's allowance will be whole again
	largest time.Duration // the most that one of its recounts cost
}

func newRecounts() *recounts { return &recounts{owed: map[scope]bool{}, debts: map[scope]debt{}} }

func (r *recounts) owe(s scope) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.owed[s] = true
}

// take returns the scopes that may be recounted now, each with a tally of zero. The rest stay owed.
func (r *recounts) take(now time.Time) map[scope]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := map[scope]int{}
	for s := range r.owed {
		if d := r.debts[s]; d.paid.Sub(now) <= (burstRecounts-1)*d.largest {
			due[s] = 0
			delete(r.owed, s)
		}
	}
	return due
}

// spend books how many workloads each scope had.
func (r *recounts) spend(tallies map[scope]int, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.debts, func(_ scope, d debt) bool { return d.paid.Before(now) })
	for s, workloads := range tallies {
		d, owing := r.debts[s]
		if !owing {
			d.paid = now
		}
		cost := max(factInterval, time.Duration(workloads)*recountInterval)
		r.debts[s] = debt{d.paid.Add(cost), max(d.largest, cost)}
	}
}

func (t *Term) watchTariffs(ctx context.Context) error {
	owe := func(s scope) {
		t.recounts.owe(s)
		t.backlog.signal()
	}
	defer t.cluster.limits.forgetAll()
	if err := t.cluster.LimitRanges.OnChange(ctx, func(r *corev1.LimitRange, _ bool) {
		t.cluster.limits.forget(r.Namespace)
		owe(scope{namespace: r.Namespace})
	}); err != nil {
		return err
	}
	return t.cluster.RuntimeClasses.OnChange(ctx, func(class *nodev1.RuntimeClass, _ bool) { owe(scope{runtimeClass: class.Name}) })
}

// recount adds the waiting workloads of each scope that is due to the backlog.
func (t *Term) recount(now time.Time) {
	due := t.recounts.take(now)
	if len(due) == 0 {
		return
	}
	type waiter struct {
		objectKey
		version string
	}
	var found []waiter
	consider := func(kind state.Kind, object metav1.Object, specs ...*corev1.PodSpec) {
		if tally(due, object.GetNamespace(), specs) {
			found = append(found, waiter{objectKey{kind, string(object.GetUID())}, object.GetResourceVersion()})
		}
	}
	for _, job := range t.cluster.Jobs.List() {
		if job.Suspended() {
			consider(state.KindJob, job, frameworks.PodSpecs(job)...)
		}
	}
	for _, w := range t.cluster.Workloads.List() {
		// A job's Workload is counted through the job.
		if _, projected := w.Annotations[frameworks.ProjectedAnnotation]; !projected && w.Status.Admission == nil {
			consider(state.KindWorkload, w, frameworks.WorkloadPodSpecs(w)...)
		}
	}
	t.recounts.spend(due, now)
	// Some may be new to the log, where the order of arrival breaks ties.
	slices.SortFunc(found, func(a, b waiter) int { return state.CompareVersions(a.version, b.version) })
	for _, w := range found {
		t.backlog.add(change{objectKey: w.objectKey})
	}
}

// tally counts a workload in those of its scopes that are due, and reports whether any is.
func tally(due map[scope]int, namespace string, specs []*corev1.PodSpec) (affected bool) {
	scopes := []scope{{namespace: namespace}}
	for _, spec := range specs {
		if spec.RuntimeClassName != nil {
			scopes = append(scopes, scope{runtimeClass: *spec.RuntimeClassName})
		}
	}
	for _, s := range scopes {
		if _, isDue := due[s]; isDue {
			due[s]++
			affected = true
		}
	}
	return affected
}
