package faults

import (
	"context"
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"usher.dev/usher/tests/rig"
)

// trial is a deployment with queues, and a checker that watches it.
type trial struct {
	*deployment
	checker *checker
	probes  int
}

func newTrial(t testing.TB, natsNodes int) *trial {
	t.Helper()
	d := deploy(t, natsNodes)
	d.createQueues()
	return &trial{deployment: d, checker: startChecker(t, d.client)}
}

func (tr *trial) submit(manifest *batchv1.Job) *batchv1.Job {
	tr.t.Helper()
	ctx, cancel := context.WithTimeout(tr.t.Context(), rig.Patience)
	defer cancel()
	job, err := user{tr.client}.submit(ctx, manifest)
	check(tr.t, err)
	return job
}

func (tr *trial) remove(jobs ...*batchv1.Job) {
	tr.t.Helper()
	ctx, cancel := context.WithTimeout(tr.t.Context(), rig.Patience)
	defer cancel()
	for _, job := range jobs {
		check(tr.t, user{tr.client}.remove(ctx, job))
	}
}

// await waits until the checker has seen each Job meet the condition.
func (tr *trial) await(what string, condition func(*batchv1.Job) bool, jobs ...*batchv1.Job) {
	tr.t.Helper()
	ctx, cancel := context.WithTimeout(tr.t.Context(), rig.Patience)
	defer cancel()
	for _, job := range jobs {
		if _, err := tr.checker.jobs.await(ctx, job.UID, condition); err != nil {
			tr.t.Fatalf("gave up waiting for %s to %s", describe(job), what)
		}
	}
}

// probe submits a Job for which there is room.
func (tr *trial) probe() *batchv1.Job {
	tr.t.Helper()
	tr.probes++
	return tr.submit(manifest(probePool.teams[0], fmt.Sprint("probe-", tr.probes), 1, 10, time.Millisecond))
}
