package bench

import (
	"flag"
	"fmt"
	"testing"
)

var baselineShare = flag.Float64("baseline-share", 1, "the `fraction` of its Workloads that BenchmarkClusterBaseline sends")

// pair is one measure of both controllers. Either is nil if it was not run.
type pair[R any] struct{ usher, kueue *R }

func both[R any](b *testing.B, settings string, measure func(*arena) R) pair[R] {
	b.Helper()
	return pair[R]{against(b, "usher", startUsher, settings, measure), against(b, "kueue", rival(), settings, measure)}
}

// A target judges Usher's figure, given Kueue's if that was measured.
type target struct {
	text string
	// met is nil if there is no target. relative says that it needs Kueue's figure.
	met      func(usher, kueue float64) bool
	relative bool
}

func fractionOfKueue(nth float64) target {
	return target{fmt.Sprintf("≤ 1/%g of Kueue's", nth), func(usher, kueue float64) bool { return usher <= kueue/nth }, true}
}

// add puts one figure of the pair in the table.
func (p pair[R]) add(measure, unit string, of func(R) float64, want target) {
	r, usher, kueue := row{measure: measure, target: want.text}, 0.0, 0.0
	if p.usher != nil {
		usher = of(*p.usher)
		r.usher = figure(usher, unit)
	}
	if p.kueue != nil {
		kueue = of(*p.kueue)
		r.kueue = figure(kueue, unit)
	}
	if want.met != nil && p.usher != nil && (p.kueue != nil || !want.relative) {
		r.verdict = verdict(want.met(usher, kueue))
	}
	if p.usher != nil || p.kueue != nil {
		table = append(table, r)
	}
}

func BenchmarkClusterLatency(b *testing.B) {
	type waits struct{ latency, handoff float64 }
	p := both(b, fairSharing, func(a *arena) waits { return waits{a.latency(100), a.handoff(30)} })
	p.add("Job created → unsuspended, median", "ms", func(w waits) float64 { return w.latency }, fractionOfKueue(3))
	p.add("Job completes → next unsuspended, median", "ms", func(w waits) float64 { return w.handoff }, fractionOfKueue(40))
}

func BenchmarkClusterDrain(b *testing.B) {
	drain := func(n int) func(*arena) drained { return func(a *arena) drained { return a.drain(n) } }
	rate := func(d drained) float64 { return d.startsPerSecond }

	var floor float64
	b.Run("floor", func(b *testing.B) {
		floor = newArena(b, nil, "").floor(1000)
		note("1,000 plain patches, with no webhook", "/s", floor)
	})
	small := pair[drained]{against(b, "usher-1000", startUsher, fairSharing, drain(1000)), against(b, "kueue-1000", rival(), fairSharing+raisedLimits, drain(1000))}
	small.add("Starts, 1,000 waiting (Kueue's limits raised)", "/s", rate,
		target{"≥ 10 × Kueue's", func(usher, kueue float64) bool { return usher >= 10*kueue }, true})
	if small.usher != nil && floor > 0 {
		atLeast("Those starts, of the plain patches", "%", 100*small.usher.startsPerSecond/floor, 70)
	}
	small.add("API writes per Job, up to the last start", "", func(d drained) float64 { return d.writesToStart },
		target{"≤ 5", func(usher, _ float64) bool { return usher <= 5 }, false})
	small.add("API writes per Job, once all status is written", "", func(d drained) float64 { return d.writesInAll }, target{})

	large, asFast := pair[drained]{against(b, "usher-3000", startUsher, fairSharing, drain(3000)), against(b, "kueue-3000", rival(), fairSharing, drain(3000))}, target{}
	if small.usher != nil {
		asFast = target{"≥ with 1,000", func(usher, _ float64) bool { return usher >= small.usher.startsPerSecond }, false}
	}
	large.add("Starts, 3,000 waiting (Kueue as shipped)", "/s", rate, asFast)
	large.add("Resident memory per waiting Job, all processes", "kB", func(d drained) float64 { return d.kilobytes }, target{})
	large.add("First page through the API server, 3,000 waiting", "ms", func(d drained) float64 { return d.page }, fractionOfKueue(10))
}

func BenchmarkClusterBaseline(b *testing.B) {
	p := both(b, "", func(a *arena) played { return a.baseline(*baselineShare) })
	name := "Kueue's baseline scenario"
	if *baselineShare != 1 {
		name += fmt.Sprintf(", times %g", *baselineShare)
	}
	p.add(name+": time", "s", func(p played) float64 { return p.seconds }, fractionOfKueue(2))
	p.add(name+": CPU", "s", func(p played) float64 { return p.cpuSeconds }, fractionOfKueue(3))
	p.add(name+": peak memory", "MB", func(p played) float64 { return p.peakMegabytes },
		target{"< Kueue's", func(usher, kueue float64) bool { return usher < kueue }, true})
}
