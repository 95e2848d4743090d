package faults

import (
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
)

// BenchmarkFailover times the way from a signal to a leader until a Job that is created right after
// it has been unsuspended. Run it with a number of rounds, as in -benchtime=10x.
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
	job := tr.probe()
	tr.await("start", started, job)
	elapsed, counts := time.Since(began), role != queueSync || leader.heldShardOf(job)

	leader.Kill()
	leader.start()
	tr.awaitHealthy()
	if !counts {
		return tr.timeFailover(role, signal)
	}
	return elapsed
}

// heldShardOf says whether a Job fell to this queue-sync in the last term that it logged. Any other
// Job did not have to wait for it, and its UID cannot be chosen.
func (r *replica) heldShardOf(job *batchv1.Job) bool {
	terms := regexp.MustCompile(`msg=leading .*shards="?\[([\d ]+)\]`).FindAllStringSubmatch(r.Log(), -1)
	shard := crc32.ChecksumIEEE([]byte(job.UID)) % shards
	return slices.Contains(strings.Fields(terms[len(terms)-1][1]), strconv.Itoa(int(shard)))
}
