package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

// In each case a plain Job comes after the bad object, and must run.
func (c *cluster) testBadObjects(t *testing.T) {
	c.run(t, "a Job of a mebibyte runs", 2, func(m *team) {
		m.submit("large", withArgument(1<<20))
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitRunning("large")
		m.awaitAdmitted(m.workloadOf("large"))
	})

	c.run(t, "a Job with no room left for its stamp", 1, func(m *team) {
		size := 3 << 19 // etcd's limit
		m.eventually("the largest Job that can be stored", func() error {
			size -= 256
			_, err := c.client.BatchV1().Jobs(m.name).Create(m.t.Context(), m.manifest("brimful", withArgument(size)), metav1.CreateOptions{})
			return err
		})
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitEvents("brimful", "FailedToStart")
	})

	c.run(t, "a Job with a mebibyte of affinity", 1, func(m *team) {
		m.submit("picky", func(job *batchv1.Job) {
			hosts := corev1.NodeSelectorRequirement{Key: "host", Operator: corev1.NodeSelectorOpNotIn}
			for i := range 1 << 14 {
				hosts.Values = append(hosts.Values, fmt.Sprintf("%061d", i))
			}
			job.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{hosts},
				}}},
			}}
		})
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitWaiting("picky", "at most 128 KiB")
	})

	c.run(t, "quantities near overflow", 1, func(m *team) {
		m.patchClusterQueue(`{"spec": {"queueingStrategy": "StrictFIFO"}}`)
		// The second fits in 64 bits as millicores, until it is multiplied by its pods.
		for name, cpus := range map[string]string{"huge": "9223372036854775807", "product": "9000000000000"} {
			m.submit(name, func(job *batchv1.Job) {
				job.Spec.Parallelism = new(int32(2048))
				job.Spec.Template.Spec.Containers[0].Resources.Limits["cpu"] = resource.MustParse(cpus)
			})
		}
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitWaiting("huge", "the total must lie between")
		m.awaitWaiting("product", "the total must lie between")
	})

	c.run(t, "18 pod sets are admitted", 19, func(m *team) {
		m.createWorkload("wide", func(w *kueue.Workload) {
			for i := len(w.Spec.PodSets); i < 18; i++ {
				w.Spec.PodSets = append(w.Spec.PodSets, kueue.PodSet{Name: kueue.PodSetReference(fmt.Sprint("set-", i)), Count: 1, Template: m.pod()})
			}
		})
		m.submit("plain")
		m.awaitRunning("plain")
		check(m.t, expect.Is(len(m.awaitAdmitted("wide").Status.Admission.PodSetAssignments), 18))
	})

	c.run(t, "a cycle of cohorts", 1, func(m *team) {
		for name, parent := range map[string]kueue.CohortReference{"hen": "egg", "egg": "hen"} {
			_, err := c.client.Cohorts().Create(m.t.Context(), &kueue.Cohort{ObjectMeta: named(name), Spec: kueue.CohortSpec{ParentName: parent}}, metav1.CreateOptions{})
			check(m.t, err)
		}
		m.patchClusterQueue(`{"spec": {"cohortName": "hen"}}`)
		m.eventually("the queue to name the cycle", func() error {
			cq, err := c.client.ClusterQueues().Get(m.t.Context(), m.pool, metav1.GetOptions{})
			return errors.Join(err, hasCondition(cq.Status.Conditions, kueue.ClusterQueueActive, "False", "hen → egg → hen"))
		})
		m.submit("caught")
		other := c.newTeam(m.t, 1)
		other.submit("plain")
		other.awaitRunning("plain")
		m.awaitWaiting("caught", "form a cycle")

		check(m.t, c.client.Cohorts().Delete(m.t.Context(), "egg", metav1.DeleteOptions{}))
		m.awaitRunning("caught")
	})

	for cause, code := range map[string]int32{"against policy": http.StatusInternalServerError, "failed calling webhook": 0} {
		c.run(t, "a start that gets "+cause, 1, func(m *team) {
			m.addWebhook("jobs", "object.metadata.name == 'barred' && !object.spec.suspend", code)
			m.submit("barred")
			m.submit("plain")
			m.awaitRunning("plain")
			m.awaitEvents("barred", "FailedToStart")
			m.awaitWaiting("barred", cause)
		})
	}

	c.run(t, "a stop that a webhook refuses", 2, func(m *team) {
		m.submit("stubborn")
		m.awaitRunning("stubborn")
		remove := m.addWebhook("jobs", "object.metadata.name == 'stubborn' && object.spec.suspend", http.StatusForbidden)
		m.patchWorkload(m.workloadOf("stubborn"), `{"spec": {"active": false}}`)
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitEvents("stubborn", "FailedToStop")
		m.submit("next")
		m.awaitWaiting("next", noRoom)

		remove()
		m.awaitRunning("next")
	})

	c.run(t, "a Workload that a webhook refuses", 1, func(m *team) {
		m.addWebhook("workloads", "true", http.StatusForbidden)
		m.submit("plain")
		m.awaitRunning("plain")
		m.awaitEvents("plain", "ErrWorkloadCompose")
	})
}

func withArgument(bytes int) func(*batchv1.Job) {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", bytes)}
	}
}

// Ingest confirms that a deleted Job has no pods, and a listing for each would hold everyone up.
func TestABulkDeletionCostsOneListingOfPods(t *testing.T) {
	t.Parallel()
	const jobs = 20
	c := newCluster(t)
	dev := rig.StartDev(t, c.Kubeconfig, t.TempDir())
	m := c.newTeam(t, jobs)
	for i := range jobs {
		m.submit(fmt.Sprint("job-", i), func(job *batchv1.Job) { job.Spec.ManagedBy = new("example.com/nobody") })
	}
	m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return expect.Is(lq.Status.AdmittedWorkloads, jobs) })
	check(t, dev.Stop())
	for i := range jobs {
		m.deleteJob(fmt.Sprint("job-", i), metav1.DeletePropagationBackground)
	}

	rig.StartDev(t, c.Kubeconfig, dev.DataDir)
	m.awaitLocalQueue(func(lq *kueue.LocalQueue) error { return expect.Is(lq.Status.AdmittedWorkloads, 0) })
	metrics, err := c.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	check(t, err)
	listings := regexp.MustCompile(`apiserver_request_total{code="200".*resource="pods",scope="namespace".*verb="LIST".*} (\d+)`).FindSubmatch(metrics)
	if listings == nil || len(listings[1]) > 1 { // a term that was cut short may have made another
		t.Errorf("got %s, want a few listings", listings)
	}
}
