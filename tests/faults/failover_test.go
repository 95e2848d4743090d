package faults

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
)

// BenchmarkFailover times the way from a signal to a leader until Jobs that are created right after
// it have been unsuspended. Run it with a number of rounds, as in -benchtime=10x.
func BenchmarkFailover(b *testing.B) {
	signals := []struct {
		name   string
		signal syscall.Signal
	}{{"SIGKILL", syscall.SIGKILL}, {"SIGTERM", syscall.SIGTERM}, {"SIGSTOP", syscall.SIGSTOP}}
	for _, role := range roles {
		for _, s := range signals {
			b.Run(role+"/"+s.name, func(b *testing.B) {
				tr := newTrial(b, 1)
				tr.await("start", started, tr.probe())
				var times []time.Duration
				for b.Loop() {
					times = append(times, tr.timeFailover(role, s.signal))
				}
				slices.Sort(times)
				median := (times[(len(times)-1)/2] + times[len(times)/2]) / 2
				b.ReportMetric(0, "ns/op") // most of a round is spent mending
				b.ReportMetric(median.Seconds(), "median-s")
				b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
			})
		}
	}
}

func (tr *trial) timeFailover(role string, signal syscall.Signal) time.Duration {
	leader := tr.leaderWithoutWebhooks(role)
	// Let the last round's work end, and meet the renewals of the lease at any phase.
	pause(tr.t.Context(), time.Second+rand.N(time.Second))

	began := time.Now()
	check(tr.t, leader.Signal(signal))
	jobs := []*batchv1.Job{tr.probe()}
	// A Job's shard follows from its UID. Of eight, one or more are the victim's in 255 rounds of 256.
	for role == queueSync && len(jobs) < 8 {
		jobs = append(jobs, tr.probe())
	}
	tr.await("start", started, jobs...)
	elapsed := time.Since(began)

	leader.Kill()
	leader.start()
	tr.awaitHealthy()
	return elapsed
}
