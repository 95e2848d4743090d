package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/expect"
)

func (c *cluster) testJobs(t *testing.T) {
	c.run(t, "a Job waits, runs on its flavor and finishes", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		job := m.submit("train", runFor("2s"), func(job *batchv1.Job) { job.Labels["project"] = "apollo" })
		check(m.t, expect.Is(*job.Spec.Suspend, true))

		w := m.awaitWaiting("train", noRoom)
		check(m.t, errors.Join(
			expect.Is(strings.HasPrefix(w.Name, "job-train-"), true), expect.Is(metav1.IsControlledBy(w, job), true), expect.Is(w.Labels["project"], "apollo"),
			expect.Is(slices.Contains(w.Finalizers, inUseFinalizer), true), expect.Is(w.Spec.QueueName, "main"),
			expect.Is(w.Status.ResourceRequests[0].Resources.Cpu().String(), "1"),
		))

		m.deleteJob("holder", metav1.DeletePropagationBackground)
		w = m.awaitCondition(w.Name, kueue.WorkloadAdmitted, "True", "Admitted")
		assignment := w.Status.Admission.PodSetAssignments[0]
		check(m.t, errors.Join(
			expect.Is(string(w.Status.Admission.ClusterQueue), m.pool), expect.Is(string(assignment.Flavors["cpu"]), m.pool),
			expect.Is(assignment.ResourceUsage.Cpu().String(), "1"), expect.Is(len(w.Spec.PodSets[0].Template.Spec.NodeSelector), 0),
		))

		m.awaitComplete("train")
		pods, err := m.client.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{LabelSelector: "job-name=train"})
		check(m.t, err)
		pod := pods.Items[0]
		check(m.t, errors.Join(
			expect.Is(pod.Spec.NodeName, "spot"), expect.Is(pod.Annotations["kueue.x-k8s.io/workload"], w.Name), expect.Is(pod.Labels["kueue.x-k8s.io/podset"], "main"),
			expect.Is(pod.Labels["kueue.x-k8s.io/local-queue-name"], "main"), expect.Is(pod.Labels["kueue.x-k8s.io/cluster-queue-name"], m.pool),
		))
		m.eventually("the finalizer to go", func() error {
			return expect.Is(len(m.awaitCondition(w.Name, kueue.WorkloadFinished, "True", "Succeeded").Finalizers), 0)
		})
		m.awaitEvents("train", "CreatedWorkload", "Started", "FinishedWorkload")
		m.awaitEvents(w.Name, "Pending", "QuotaReserved", "Admitted")
	})

	c.run(t, "a drained Job is restored, and restarts on another flavor", 1, func(m *team) {
		submitted := m.submit("train", func(job *batchv1.Job) {
			job.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "own", Operator: corev1.TolerationOpExists}}
		})
		m.awaitRunning("train")
		m.patchClusterQueue(`{"spec": {"stopPolicy": "HoldAndDrain"}}`)
		w := m.awaitWaiting("train", "it is stopped")
		check(m.t, errors.Join(
			hasCondition(w.Status.Conditions, kueue.WorkloadEvicted, "True", "ClusterQueueStopped"),
			hasCondition(w.Status.Conditions, kueue.WorkloadAdmitted, "False", "NoReservation"),
			hasCondition(w.Status.Conditions, kueue.WorkloadRequeued, "False", "ClusterQueueStopped"),
			expect.Is(w.Status.SchedulingStats.Evictions[0], kueue.WorkloadSchedulingStatsEviction{Reason: "ClusterQueueStopped", Count: 1}),
		))
		m.eventually("the template to be restored", func() error { return expect.Is(cmp.Diff(submitted.Spec.Template, m.job("train").Spec.Template), "") })

		_, err := m.client.Flavors().Create(m.t.Context(), &kueue.ResourceFlavor{
			ObjectMeta: named(m.pool + "-main"), Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{poolLabel: "main"}},
		}, metav1.CreateOptions{})
		check(m.t, err)
		m.patchClusterQueue(fmt.Sprintf(`{"spec": {"stopPolicy": "None", "resourceGroups": [{"coveredResources": ["cpu"],
			"flavors": [{"name": "%s-main", "resources": [{"name": "cpu", "nominalQuota": 1}]}]}]}}`, m.pool))
		spec := m.awaitRunning("train").Spec.Template.Spec
		check(m.t, errors.Join(expect.Is(spec.NodeSelector[poolLabel], "main"), expect.Is(len(spec.Tolerations), 1)))
		w = m.awaitCondition(w.Name, kueue.WorkloadEvicted, "False", "QuotaReserved")
		check(m.t, hasCondition(w.Status.Conditions, kueue.WorkloadRequeued, "True", "ClusterQueueRestarted"))
		m.awaitEvents("train", "Stopped")
		m.awaitEvents(w.Name, "EvictedDueToClusterQueueStopped")
	})

	c.run(t, "a running Job is moved to another queue", 1, func(m *team) {
		m.addQueue("other")
		m.submit("train")
		m.awaitRunning("train")
		workload := m.awaitCondition(m.workloadOf("train"), kueue.WorkloadAdmitted, "True", "").Name
		m.patchJob("train", `{"metadata": {"labels": {"`+queueLabel+`": "other"}}, "spec": {"suspend": true}}`)
		m.eventually("the move", func() error {
			return expect.Is(m.awaitCondition(workload, kueue.WorkloadAdmitted, "True", "").Spec.QueueName, "other")
		})
		check(m.t, expect.Is(m.awaitRunning("train").Spec.Template.Labels["kueue.x-k8s.io/local-queue-name"], "other"))
	})

	c.run(t, "a waiting Job leaves Usher and comes back", 1, func(m *team) {
		m.submit("train", func(job *batchv1.Job) { job.Labels[queueLabel] = "misspelt" })
		workload := m.awaitWaiting("train", "Inadmissible: LocalQueue misspelt doesn't exist").Name
		m.patchJob("train", `{"metadata": {"labels": null}}`)
		m.eventually("its Workload to go", func() error {
			return isGone(m.client.Workloads(m.name).Get(m.t.Context(), workload, metav1.GetOptions{}))
		})
		m.patchJob("train", `{"metadata": {"labels": {"`+queueLabel+`": "main"}}}`)
		m.awaitRunning("train")
	})

	c.run(t, "priority comes from either kind of class, or from an edit", 1, func(m *team) {
		m.submit("holder")
		m.awaitRunning("holder")
		m.submit("edited")
		m.submit("by-pod", func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = m.name })
		m.submit("by-label", func(job *batchv1.Job) { job.Labels["kueue.x-k8s.io/priority-class"] = m.name })
		m.awaitWaiting("by-label", "WorkloadPriorityClass "+m.name+" does not exist")
		_, err := m.client.SchedulingV1().PriorityClasses().Create(m.t.Context(), &schedulingv1.PriorityClass{ObjectMeta: named(m.name), Value: 10}, metav1.CreateOptions{})
		check(m.t, err)
		_, err = m.client.WorkloadPriorityClasses().Create(m.t.Context(), &kueue.WorkloadPriorityClass{ObjectMeta: named(m.name), Value: 30}, metav1.CreateOptions{})
		check(m.t, err)
		m.patchWorkload(m.awaitWaiting("edited", noRoom).Name, `{"spec": {"priority": 20}}`)
		check(m.t, expect.Is(*m.awaitWaiting("by-pod", noRoom).Spec.Priority, 10))
		check(m.t, expect.Is(*m.awaitWaiting("by-label", noRoom).Spec.PriorityClassRef, *kueue.NewWorkloadPriorityClassRef(m.name)))

		previous := "holder"
		for _, next := range []string{"by-label", "edited", "by-pod"} {
			m.deleteJob(previous, metav1.DeletePropagationBackground)
			m.awaitRunning(next)
			previous = next
		}
	})

	c.run(t, "deactivating its Workload stops a Job until it is reactivated", 1, func(m *team) {
		m.submit("train")
		m.awaitRunning("train")
		workload := m.workloadOf("train")
		m.patchWorkload(workload, `{"spec": {"active": false}}`)
		check(m.t, hasCondition(m.awaitWaiting("train", "deactivated").Status.Conditions, kueue.WorkloadEvicted, "True", "Deactivated"))
		m.patchWorkload(workload, `{"spec": {"active": true}}`)
		m.awaitRunning("train")
		m.awaitCondition(workload, kueue.WorkloadRequeued, "True", "Reactivated")
	})

	c.run(t, "deleting its Workload restarts a Job with a new one", 1, func(m *team) {
		m.submit("train")
		m.awaitRunning("train")
		old := m.awaitCondition(m.workloadOf("train"), kueue.WorkloadAdmitted, "True", "")
		check(m.t, m.client.Workloads(m.name).Delete(m.t.Context(), old.Name, metav1.DeleteOptions{}))
		m.eventually("a new Workload", func() error {
			return expect.Is(m.awaitCondition(old.Name, kueue.WorkloadAdmitted, "True", "").UID != old.UID, true)
		})
		m.awaitRunning("train")
		m.awaitEvents("train", "Stopped")
	})

	c.run(t, "a start that is refused gives its quota to the next, and is tried again", 1, func(m *team) {
		policies := m.refuseStarts("unlucky")
		m.submit("unlucky")
		m.submit("next", runFor("100ms"))
		m.awaitWaiting("unlucky", "not this one")
		m.awaitEvents("unlucky", "FailedToStart")
		m.awaitComplete("next")
		check(m.t, policies.Delete(m.t.Context(), m.name, metav1.DeleteOptions{}))
		m.awaitRunning("unlucky")
	})

	c.run(t, "a Job that cannot be admitted says why, and delays nobody", 1, func(m *team) {
		m.patchClusterQueue(`{"spec": {"queueingStrategy": "StrictFIFO"}}`)
		for name, try := range map[string]struct {
			edit func(*batchv1.Job)
			why  string
		}{
			"vast": {func(j *batchv1.Job) {
				j.Spec.Template.Spec.Containers[0].Resources.Limits["cpu"] = resource.MustParse("9e18")
			}, "the total must lie between"},
			"gated":    {func(j *batchv1.Job) { j.Annotations["kueue.x-k8s.io/admission-gated-by"] = "example.com/gate" }, "AdmissionGated"},
			"prebuilt": {func(j *batchv1.Job) { j.Labels["kueue.x-k8s.io/prebuilt-workload-name"] = "mine" }, "not supported"},
			"racked": {func(j *batchv1.Job) {
				j.Spec.Template.Annotations = map[string]string{"kueue.x-k8s.io/podset-required-topology": "rack"}
			}, "--topology-on-quota-alone"},
		} {
			m.submit(name, try.edit)
			m.awaitWaiting(name, try.why)
		}
		m.submit("plain", runFor("100ms"))
		m.awaitComplete("plain")
		m.patchJob("gated", `{"metadata": {"annotations": null}}`)
		m.awaitRunning("gated")
	})

	c.run(t, "a namespace can be deleted under running and waiting Jobs", 1, func(m *team) {
		other := m.neighbour()
		other.submit("holder")
		other.awaitRunning("holder")
		other.submit("waiter")
		other.awaitWaiting("waiter", noRoom)
		check(m.t, m.client.CoreV1().Namespaces().Delete(m.t.Context(), other.name, metav1.DeleteOptions{}))
		m.submit("next")
		m.awaitRunning("next")
		m.eventually("the namespace to go", func() error {
			return isGone(m.client.CoreV1().Namespaces().Get(m.t.Context(), other.name, metav1.GetOptions{}))
		})
	})
}

type deleter interface {
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// refuseStarts makes the API server refuse to unsuspend the team's Job of that
// name, until the binding that has the team's name is deleted.
func (m *team) refuseStarts(job string) deleter {
	api := m.client.AdmissionregistrationV1()
	_, err := api.ValidatingAdmissionPolicies().Create(m.t.Context(), &registrationv1.ValidatingAdmissionPolicy{
		ObjectMeta: named(m.name),
		Spec: registrationv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{
				RuleWithOperations: registrationv1.RuleWithOperations{
					Operations: []registrationv1.OperationType{registrationv1.Update},
					Rule:       registrationv1.Rule{APIGroups: []string{"batch"}, APIVersions: []string{"v1"}, Resources: []string{"jobs"}},
				},
				ResourceNames: []string{job, job + "-probe"},
			}}},
			Validations: []registrationv1.Validation{{Expression: "object.spec.suspend == true", Message: "not this one"}},
		},
	}, metav1.CreateOptions{})
	check(m.t, err)
	_, err = api.ValidatingAdmissionPolicyBindings().Create(m.t.Context(), &registrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: named(m.name),
		Spec:       registrationv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: m.name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny}},
	}, metav1.CreateOptions{})
	check(m.t, err)

	m.submit(job+"-probe", unmanaged)
	m.eventually("the policy to take effect", func() error {
		_, err := m.client.BatchV1().Jobs(m.name).Patch(m.t.Context(), job+"-probe", types.MergePatchType,
			[]byte(`{"spec": {"backoffLimit": 1}}`), metav1.PatchOptions{DryRun: []string{"All"}})
		return expect.Is(err != nil && strings.Contains(err.Error(), "not this one"), true)
	})
	return api.ValidatingAdmissionPolicyBindings()
}
