package bench

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/pprof"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/admission"
)

// coreFigures are those of the fold and the scheduler at one size.
type coreFigures struct {
	passes               []time.Duration
	admissions, deciding work
	replay, busyPart     work
	bytes, workloads     float64
}

// work is a number of things, and how long they took.
type work struct {
	count int
	took  time.Duration
}

func (w work) rate() float64 { return float64(w.count) / w.took.Seconds() }

// BenchmarkScaleCore measures the fold and the scheduler on a log in memory, at a tenth of the
// backlog and then at all of it. A CPU profile has each part under the label "part".
func BenchmarkScaleCore(b *testing.B) {
	tenth, all := measureCore(b, *backlogSize/10), measureCore(b, *backlogSize)
	at := conditions()
	atLeast("Admissions decided on one core"+at, "/s", all.deciding.rate(), 100_000)
	atLeast("The same, also encoded and folded", "/s", all.admissions.rate(), 100_000)
	atMost("Pass after one job finishes, median"+at, "ms", percentile(all.passes, 0.5), 1)
	atMost("The same, p99, which is in a cohort of 100 LocalQueues", "ms", percentile(all.passes, 0.99), 1)
	atLeast("Events replayed"+at, "/s", all.replay.rate(), 500_000)
	note("The same, only while jobs come and go", "/s", all.busyPart.rate())
	atMost("Live heap of a fold per waiting workload", "B", all.bytes/all.workloads, kilobyte)

	// The targets say "about ten", and a larger state fits the processor's caches less well.
	const aboutTen = 12
	atMost("Ten times the work: time to admit", "times", 10*tenth.admissions.rate()/all.admissions.rate(), aboutTen)
	atMost("Ten times the work: time to replay", "times", 10*tenth.replay.rate()/all.replay.rate(), aboutTen)
	atMost("Ten times the work: memory", "times", all.bytes/tenth.bytes, aboutTen)
	note("Ten times the backlog: one pass", "times", percentile(all.passes, 0.5)/percentile(tenth.passes, 0.5))
}

func measureCore(b *testing.B, workloads int) (figures coreFigures) {
	log := &tape{Fold: eventlog.NewFold(state.New())}
	f := &feeder{campus: newCampus(workloads), t: b}
	f.attach(log)
	f.add(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: string(eventlog.Admission), Policy: fairPolicy()}}})
	f.fill(workloads)
	filled := len(log.records)
	term := admission.NewTerm(log)
	part := func(name string, run func()) time.Duration { return timed(b, fmt.Sprint(name, "-", workloads), run) }

	for turned := 0; turned < workloads/10; f.settle(term) {
		turned += f.turnOver(workloads / 100)
	}
	busy := len(log.records)

	for range 2000 {
		f.obey()
		f.settle(term)
		f.finish(1)
		f.flush()
		figures.passes = append(figures.passes, part("pass", func() { must(b, term.Pass(b.Context())) }))
	}

	// Every pool's quota grows fivefold, which lets in about a fifth of the backlog.
	f.observe(f.quotas(5 * poolCores)...)
	f.flush()
	log.Observe(func(_ *state.State, effects state.Effects) {
		for _, decision := range effects.Decisions {
			if decision.GetAdmitted() != nil {
				figures.admissions.count++
			}
		}
	})
	runtime.GC()
	cores := runtime.GOMAXPROCS(1)
	log.appending = 0
	figures.admissions.took = part("admit", func() { f.settle(term) })
	figures.deciding = work{figures.admissions.count, figures.admissions.took - log.appending}
	runtime.GOMAXPROCS(cores)

	records := log.records
	empty, s := liveHeap(), state.New()
	replay := func(name string, until int) (w work) {
		w.took = part(name, func() {
			for _, record := range records[s.Sequence:until] {
				effects, err := s.Apply(s.Sequence+1, record)
				must(b, err)
				w.count += len(effects.Record.Events)
			}
		})
		return w
	}
	filling := replay("fill", filled)
	figures.bytes, figures.workloads = liveHeap()-empty, float64(workloads)
	figures.busyPart = replay("busy", busy)
	figures.replay = work{filling.count + figures.busyPart.count, filling.took + figures.busyPart.took}
	return figures
}

var threadTime = flag.Bool("thread-time", false, "time the core by its thread's CPU and not by the clock, on a machine that has other work")

func stopwatch() time.Duration {
	clock, at := int32(unix.CLOCK_MONOTONIC), unix.Timespec{}
	if *threadTime {
		clock = unix.CLOCK_THREAD_CPUTIME_ID
	}
	_ = unix.ClockGettime(clock, &at) // Linux has both
	return time.Duration(at.Nano())
}

func timed(t testing.TB, label string, run func()) (took time.Duration) {
	if *threadTime {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	pprof.Do(t.Context(), pprof.Labels("part", label), func(context.Context) {
		began := stopwatch()
		run()
		took = stopwatch() - began
	})
	return took
}

// liveHeap is the bytes that this process can still reach.
func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
