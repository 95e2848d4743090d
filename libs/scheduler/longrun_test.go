package scheduler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// stream plays a script's cluster minute by minute, with jobs that end by themselves.
type stream struct {
	*script
	random  *rand.Rand
	ends    map[string]time.Time
	started []string
	jobs    int
}

func newStream(t failer, definitions string) *stream {
	s := &stream{script: &script{cluster: newCluster(t), uids: map[string]string{}}, random: rand.New(rand.NewPCG(1, 0)), ends: map[string]time.Time{}}
	for line := range strings.Lines(strings.TrimSpace(definitions)) {
		s.do("%s", strings.TrimSpace(line))
	}
	return s
}

func (s *stream) do(format string, args ...any) {
	s.run(parseArgs(s.t, "stream", fmt.Sprintf(format, args...)))
}

// minute ends the jobs that are due, keeps the queues supplied with jobs of one GPU,
// and decides. Nothing may be preempted.
func (s *stream) minute(queues ...string) {
	s.wait(time.Minute)
	for _, name := range s.started {
		if s.ends[name].Equal(s.now) {
			s.do("deleted %s", name)
		}
	}
	for _, queue := range queues {
		for s.state.LocalQueue(defaultNamespace, queue).Pending() < 20 {
			s.jobs++
			s.do("submit %s%d gpu=1", queue, s.jobs)
		}
	}
	for _, event := range s.append(s.state.Basis(), slices.Collect(scheduler.Decide(s.state, s.now, 0))...).Decisions {
		if event.GetPreempted() != nil {
			s.t.Fatalf("%s", describeDecision(event, false))
		}
		if name := nameOf(event.GetAdmitted().GetUid()); name != "" {
			s.started, s.ends[name] = append(s.started, name), s.now.Add(time.Duration(5+s.random.IntN(11))*time.Minute)
		}
	}
}

func (s *stream) gpus(queue string) float64 {
	return float64(s.state.ClusterQueue(queue).Usage[quota.Key{Flavor: "f", Resource: "gpu"}])
}

// Queue a has the pool to itself for the first of ten half-lives.
func TestUsageEvensOutAcrossACohort(t *testing.T) {
	const halfLife = 180 // minutes
	for _, weights := range [][2]float64{{1, 1}, {3, 1}, {2, 1}} {
		t.Run(fmt.Sprint(weights), func(t *testing.T) {
			s := newStream(t, fmt.Sprintf(`
				term fair half-life=%dm shares=(final, initial)
				flavor f
				cohort pool by-usage f=(gpu=16)
				clusterqueue a f=(gpu=0) cohort=pool reclaim=any weight=%g
				clusterqueue b f=(gpu=0) cohort=pool reclaim=any weight=%g
				localqueue a clusterqueue=a
				localqueue b clusterqueue=b
				sync`, halfLife, weights[0], weights[1]))
			var a, b float64
			for minute := range 10 * halfLife {
				if minute < halfLife {
					s.minute("a")
				} else {
					s.minute("a", "b")
				}
				a, b = a+s.gpus("a"), b+s.gpus("b")
				// By then all of a's jobs have ended by themselves.
				if minute == halfLife+15 && s.gpus("b") != 16 {
					t.Errorf("b has %g GPUs, want the whole pool", s.gpus("b"))
				}
			}
			got, want := b/(a+b), weights[1]/(weights[0]+weights[1])
			if t.Logf("b had %.1f%%, and its weight is %.1f%%", 100*got, 100*want); math.Abs(got/want-1) > 0.05 {
				t.Error("that is more than 5% off")
			}
		})
	}
}

// A job of 8 GPUs stands behind an endless stream of jobs of one, none longer than 15 minutes.
func TestALargeJobWaitsABoundedTime(t *testing.T) {
	for setting, starts := range map[string]bool{"": false, "reserve-after=30m": true} {
		s := newStream(t, `
			flavor f
			clusterqueue a f=(gpu=8) cohort=all `+setting+`
			clusterqueue b f=(gpu=0) cohort=all
			localqueue a clusterqueue=a
			localqueue b clusterqueue=b
			sync`)
		s.minute("a", "b")
		s.do("submit a-large gpu=8")
		for range 30 + 15 {
			s.minute("a", "b")
		}
		if slices.Contains(s.started, "a-large") != starts {
			t.Errorf("with %q it should have started: %v; %v", setting, starts, scheduler.Explain(s.state, s.state.Workload(s.get(state.KindJob, "a-large").Uid)))
		}
	}
}
