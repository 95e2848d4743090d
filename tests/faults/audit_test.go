package faults

import (
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// served returns an error unless each of those Jobs has run to its end, runs if it has no end, or
// has been withdrawn or stopped by its owner.
func (c *checker) served(jobs objects[*batchv1.Job]) error {
	var faults []error
	now := c.jobs.now()
	for uid := range jobs {
		switch job := now[uid]; {
		case job == nil, complete(job):
		case stopWanted(job):
			faults = append(faults, is(describe(job)+" is suspended", suspended(job), true))
		case !endless(job) || !ready(job):
			faults = append(faults, errors.New(describe(job)+" neither runs nor is complete"))
		}
	}
	return errors.Join(faults...)
}

// audit returns an error unless the cluster is at rest with nothing lost: every Job has been served,
// and the Workloads and queues say what the Jobs do.
func (c *checker) audit() error {
	jobs := c.jobs.now()
	return errors.Join(c.served(jobs), c.auditWorkloads(jobs), c.auditQueues(jobs))
}

func (c *checker) auditWorkloads(jobs objects[*batchv1.Job]) error {
	workloads, err := c.client.Workloads("").List(c.t.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var faults []error
	found := map[types.UID]int{}
	for _, w := range workloads.Items {
		job, want := jobs[types.UID(w.Labels[jobUIDLabel])], kueue.WorkloadAdmitted
		if job == nil {
			faults = append(faults, fmt.Errorf("Workload %s/%s has outlived its Job", w.Namespace, w.Name))
			continue
		}
		if found[job.UID]++; complete(job) {
			want = kueue.WorkloadFinished
		}
		if !meta.IsStatusConditionTrue(w.Status.Conditions, want) {
			faults = append(faults, fmt.Errorf("the Workload of %s is not %s: %v", describe(job), want, w.Status.Conditions))
		}
	}
	for uid, job := range jobs {
		if !complete(job) {
			faults = append(faults, is("the Workloads of "+describe(job), found[uid], 1))
		}
	}
	return errors.Join(faults...)
}

// tally is what a queue's status says.
type tally struct {
	Pending, Reserving, Admitted int32
	Millicores                   int64
}

func (c *checker) auditQueues(jobs objects[*batchv1.Job]) error {
	clusterQueues, err1 := c.client.ClusterQueues().List(c.t.Context(), metav1.ListOptions{})
	localQueues, err2 := c.client.LocalQueues("").List(c.t.Context(), metav1.ListOptions{})
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	running := func(belongs func(namespace string) bool) (want tally) {
		for _, job := range jobs {
			if belongs(job.Namespace) && demand(job) > 0 {
				want = tally{0, want.Reserving + 1, want.Admitted + 1, want.Millicores + demand(job)}
			}
		}
		return want
	}

	var faults []error
	for _, q := range clusterQueues.Items {
		got := tally{q.Status.PendingWorkloads, q.Status.ReservingWorkloads, q.Status.AdmittedWorkloads, 0}
		for _, flavor := range q.Status.FlavorsUsage {
			got.Millicores += flavor.Resources[0].Total.MilliValue()
		}
		faults = append(faults, is("ClusterQueue "+q.Name, got, running(func(namespace string) bool { return c.poolOf[namespace] == q.Name })))
	}
	for _, q := range localQueues.Items {
		got := tally{q.Status.PendingWorkloads, q.Status.ReservingWorkloads, q.Status.AdmittedWorkloads, 0}
		for _, flavor := range q.Status.FlavorsUsage {
			got.Millicores += flavor.Resources[0].Total.MilliValue()
		}
		faults = append(faults, is("the LocalQueue of "+q.Namespace, got, running(func(namespace string) bool { return namespace == q.Namespace })))
	}
	return errors.Join(faults...)
}
