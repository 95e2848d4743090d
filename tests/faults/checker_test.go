package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/kube"
)

// checker fails the test at the first state of the cluster that Usher should have prevented. All
// that it knows, the quotas included, it has from the Kubernetes API.
type checker struct {
	t      testing.TB
	client *kube.Client
	poolOf map[string]string // by namespace
	quota  map[string]int64  // by pool, in millicores
	jobs   mirror[*batchv1.Job]
	pods   mirror[*corev1.Pod]

	// starts counts the Jobs that have been unsuspended, by pool.
	starts map[string]*atomic.Int64
	// readmitted counts the starts whose epoch shows an earlier admission that nobody gave up.
	readmitted atomic.Int64
	stops      atomic.Int64
	reported   sync.Map
}

// startChecker takes the queues as they are now, and relies on their not changing.
func startChecker(t testing.TB, client *kube.Client) *checker {
	t.Helper()
	c := &checker{t: t, client: client, poolOf: map[string]string{}, quota: map[string]int64{}, starts: map[string]*atomic.Int64{}}
	clusterQueues, err := client.ClusterQueues().List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, q := range clusterQueues.Items {
		c.quota[q.Name], c.starts[q.Name] = q.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota.MilliValue(), new(atomic.Int64)
	}
	localQueues, err := client.LocalQueues("").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, q := range localQueues.Items {
		c.poolOf[q.Namespace] = string(q.Spec.ClusterQueue)
	}

	c.jobs.judge, c.pods.judge = c.judgeJobs, c.judgePods
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { follow(t.Context(), &c.jobs, client.BatchV1().Jobs("")) })
	running.Go(func() { follow(t.Context(), &c.pods, client.CoreV1().Pods("")) })
	return c
}

// report fails the test, and says so once however long the violation lasts.
func (c *checker) report(violation string) {
	if _, repeated := c.reported.LoadOrStore(violation, true); !repeated {
		c.t.Errorf("%s VIOLATION: %s", time.Now().Format(clockFormat), violation)
	}
}

func (c *checker) judgeJobs(before, after objects[*batchv1.Job]) {
	var claims []claim
	for uid, job := range after {
		if cpu := demand(job); cpu > 0 {
			claims = append(claims, claim{job, cpu})
		}
		if s := stampOf(job); started(job) && (s.Epoch == 0 || s.Stopped != "" || s.ClusterQueue != c.poolOf[job.Namespace]) {
			c.report(describe(job) + " runs without a start stamp for its queue")
		}
		if old := before[uid]; old != nil && old != job {
			c.judgeChange(old, job)
		}
	}
	c.judgeUsage("unsuspended Jobs", claims)
}

func (c *checker) judgeChange(old, job *batchv1.Job) {
	was, now := stampOf(old), stampOf(job)
	switch {
	case now.Epoch < was.Epoch:
		c.report(fmt.Sprintf("the epoch of %s went back from %d", describe(job), was.Epoch))
	case started(old) && suspended(job):
		if c.stops.Add(1); !stopWanted(job) {
			c.report(describe(job) + " was suspended while it ran, and nobody had asked for that")
		}
	case started(old) && (job.Generation != old.Generation || job.Annotations[stampAnnotation] != old.Annotations[stampAnnotation]):
		c.report(describe(job) + " was rewritten while it ran; its stamp was " + old.Annotations[stampAnnotation])
	case suspended(old) && started(job):
		if c.starts[c.poolOf[job.Namespace]].Add(1); stopWanted(job) {
			c.report(describe(job) + " was started while its owner wanted it stopped")
		}
		if now.Epoch != 1+count(job, askedAnnotation) {
			c.readmitted.Add(1)
		}
	}
}

func (c *checker) judgePods(_, pods objects[*corev1.Pod]) {
	var claims []claim
	live := map[string]int{}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		// A Job controller that has lost the API server's answer can make a pod too many, which no queue could prevent.
		job := pod.Labels[batchv1.ControllerUidLabel]
		if live[job]++; live[job] <= count(pod, parallelismAnnotation) {
			claims = append(claims, claim{pod, millicores(&pod.Spec)})
		}
	}
	c.judgeUsage("pods", claims)
}

// claim is a Job's or a pod's use of its pool.
type claim struct {
	metav1.Object
	millicores int64
}

func (c *checker) judgeUsage(what string, claims []claim) {
	used, users := map[string]int64{}, map[string][]string{}
	for _, claim := range claims {
		pool := c.poolOf[claim.GetNamespace()]
		used[pool] += claim.millicores
		users[pool] = append(users[pool], fmt.Sprintf("%s/%s: %dm, terminating: %t",
			claim.GetNamespace(), claim.GetName(), claim.millicores, claim.GetDeletionTimestamp() != nil))
	}
	for pool, cpu := range used {
		if cpu > c.quota[pool] {
			slices.Sort(users[pool])
			c.report(fmt.Sprintf("the %s of %s ask for %dm of cpu, on a quota of %dm:\n%s", what, pool, cpu, c.quota[pool], strings.Join(users[pool], "\n")))
		}
	}
}
