package forecast_test

import (
	"fmt"
	"testing"
	"time"

	"usher.dev/usher/libs/forecast"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// BenchmarkForecast has 100,000 waiting and about 1,000 running, in a cohort of 10 queues with
// fair sharing. Only "cut" runs under the state's lock.
func BenchmarkForecast(b *testing.B) {
	for _, c := range []struct {
		name     string
		limits   int // how many different ones there are, which makes that many shapes
		preempts bool
	}{{"plain", 7, false}, {"preempting", 7, true}, {"all-different", 100_000, false}} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b, &logv1.Policy{FairSharing: &logv1.FairSharing{HalfLifeNanos: int64(time.Hour), SamplingIntervalNanos: int64(time.Minute)}})
			for i := range 10 {
				w.queue(fmt.Sprint("q", i), 200, func(cq *logv1.ClusterQueue) {
					if cq.Cohort, cq.UsageBased = "all", true; c.preempts {
						preempting(cq)
					}
				})
			}
			w.crowd("j", 101_000, func(i int) job {
				return job{namespace: []string{"a", "b"}[i/10%2], queue: fmt.Sprint("q", i%10), pods: int32(1 + i%3), limit: time.Hour + time.Duration(i%c.limits)*time.Minute}
			})
			b.Run("cut", func(b *testing.B) {
				for b.Loop() {
					forecast.Cut(w.State, "q0")
				}
			})
			b.Run("estimates", func(b *testing.B) {
				var f *forecast.Forecast
				for b.Loop() {
					f = w.forecast("q0")
				}
				var known float64
				for it := range w.WorkloadsFrom("", "", "") {
					if f.Of(it.Object.Uid).Basis == forecast.TimeLimits {
						known++
					}
				}
				b.ReportMetric(known, "estimates")
			})
			b.Run("dry-run", func(b *testing.B) {
				for b.Loop() {
					w.try(job{name: "new", queue: "q0", pods: 8, priority: 1})
				}
			})
		})
	}
}
