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

// demand is an endless supply of alike jobs, whose length varies by half either way.
type demand struct {
	queue                  string
	gpus, minutes, backlog int
}

func small(queue string) demand { return demand{queue, 1, 10, 20} }

// minute ends the jobs that are due, keeps the queues supplied, and decides. Nothing may
// be preempted.
func (s *stream) minute(demands ...demand) {
	s.wait(time.Minute)
	for _, name := range s.started {
		if s.ends[name].Equal(s.now) {
			s.do("deleted %s", name)
		}
	}
	minutes := map[string]int{}
	for _, d := range demands {
		for minutes[d.queue] = d.minutes; s.state.LocalQueue(defaultNamespace, d.queue).Pending() < d.backlog; s.jobs++ {
			s.do("submit %s%d gpu=%d", d.queue, s.jobs, d.gpus)
		}
	}
	for _, event := range s.append(s.state.Basis(), slices.Collect(scheduler.Decide(s.state, s.now, 0))...).Decisions {
		if event.GetPreempted() != nil {
			s.t.Fatalf("%s", describeDecision(event, false))
		}
		if name := nameOf(event.GetAdmitted().GetUid()); name != "" {
			mean := minutes[name[:1]]
			s.started, s.ends[name] = append(s.started, name), s.now.Add(time.Duration(mean/2+s.random.IntN(mean+1))*time.Minute)
		}
	}
}

func (s *stream) gpus(queue string) float64 {
	return float64(s.state.ClusterQueue(queue).Usage[quota.Key{Flavor: "f", Resource: "gpu"}])
}

// Queue a has the pool to itself for the first of ten half-lives.
func TestUsageEvensOutAcrossACohort(t *testing.T) {
	const halfLife = 180 // minutes
	for name, test := range map[string]struct {
		weight  float64 // a's
		setting string  // of both
		a, b    demand
		within  float64
	}{
		"equal":           {1, "", small("a"), small("b"), 0.05},
		"twice":           {2, "", small("a"), small("b"), 0.05},
		"three times":     {3, "", small("a"), small("b"), 0.05},
		"shorter jobs":    {1, "", small("a"), demand{"b", 1, 2, 20}, 0.05},
		"overdue backlog": {1, "reserve-after=30m", demand{"a", 1, 10, 200}, small("b"), 0.05},
		// Coarse jobs overshoot, in size or in time.
		"larger jobs": {1, "reserve-after=1m", small("a"), demand{"b", 8, 10, 20}, 0.06},
		"long jobs":   {1, "", demand{"a", 1, 60, 20}, small("b"), 0.13},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStream(t, fmt.Sprintf(`
				term fair half-life=%dm shares=(final, initial)
				flavor f
				cohort pool by-usage f=(gpu=16)
				clusterqueue a f=(gpu=0) cohort=pool reclaim=any weight=%g %[3]s
				clusterqueue b f=(gpu=0) cohort=pool reclaim=any %[3]s
				localqueue a clusterqueue=a
				localqueue b clusterqueue=b
				sync`, halfLife, test.weight, test.setting))
			var a, b float64
			for minute := range 10 * halfLife {
				if minute < halfLife {
					s.minute(test.a)
				} else {
					s.minute(test.a, test.b)
				}
				a, b = a+s.gpus("a"), b+s.gpus("b")
				// By then all of a's jobs have ended by themselves.
				if minute == halfLife+test.a.minutes*3/2 && s.gpus("b") != 16 {
					t.Errorf("b has %g GPUs, want the whole pool", s.gpus("b"))
				}
			}
			got, want := b/(a+b), 1/(test.weight+1)
			if t.Logf("b had %.1f%%, and its weight is %.1f%%", 100*got, 100*want); math.Abs(got/want-1) > test.within {
				t.Errorf("that is more than %g%% off", 100*test.within)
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
		s.minute(small("a"), small("b"))
		s.do("submit a-large gpu=8")
		for range 30 + 15 {
			s.minute(small("a"), small("b"))
		}
		if slices.Contains(s.started, "a-large") != starts {
			t.Errorf("with %q it should have started: %v; %v", setting, starts, scheduler.Explain(s.state, s.state.Workload(s.get(state.KindJob, "a-large").Uid)))
		}
	}
}
