package whatif

import (
	"context"
	"math"
	"slices"
	"time"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/scheduler"
)

// Accuracy compares the estimates of one basis with the starts that followed.
type Accuracy struct {
	Basis forecast.Basis `json:"basis"`
	Jobs  int            `json:"jobs"`
	// Error is nil unless some of them were given a time and did start.
	Error *EstimateError `json:"error,omitempty"`
}

// EstimateError is over the jobs that were given a time and did start. An error is the start less
// the estimate, so a positive one is a job that started late.
type EstimateError struct {
	Jobs       int     `json:"jobs"`
	MedianWait Seconds `json:"medianWaitSeconds"`
	// MedianAbsolute is how far off the usual estimate was, either way.
	MedianAbsolute Seconds `json:"medianAbsoluteSeconds"`
	P5             Seconds `json:"p5Seconds"`
	Median         Seconds `json:"medianSeconds"`
	P95            Seconds `json:"p95Seconds"`
	// Early, OnTime and Late are fractions. On time is within a tenth of the wait, or a minute.
	Early  float64 `json:"early"`
	OnTime float64 `json:"onTime"`
	Late   float64 `json:"late"`
}

// sampler asks for the estimates of size jobs, evenly spread over all.
type sampler struct {
	jobs, size, seen int
	answers          []answer
}

type answer struct {
	job   jobID
	basis forecast.Basis
	start time.Time
}

// ask does so as a user would, a moment after submitting: admission has had its turn.
func (s *sampler) ask(ctx context.Context, p *forecast.Playback, arrived []jobID) error {
	for _, id := range arrived {
		if s.seen++; s.seen*s.size/s.jobs == (s.seen-1)*s.size/s.jobs {
			continue
		}
		if err := p.Settle(ctx); err != nil {
			return err
		}
		w := p.State.Workload(id.uid())
		if w == nil {
			continue
		}
		estimate, evident := forecast.Evident(p.State, scheduler.NewExplainer(p.State), w)
		if w.Fact.Inactive {
			estimate.Basis = forecast.Never // it was set aside for that
		} else if !evident {
			var err error
			if estimate, err = forecast.Cut(p.State, forecast.TreeOf(p.State, w).Queues[0].Name).Estimate(ctx, id.uid()); err != nil {
				return err
			}
		}
		s.answers = append(s.answers, answer{id, estimate.Basis, estimate.Start})
	}
	return nil
}

func (s *sampler) accuracy(m *meter) (all []Accuracy) {
	for _, basis := range []forecast.Basis{forecast.Started, forecast.Now, forecast.TimeLimits, forecast.PastRuntimes, forecast.Never, forecast.Unknown} {
		answers := slices.DeleteFunc(slices.Clone(s.answers), func(a answer) bool { return a.basis != basis })
		if len(answers) == 0 {
			continue
		}
		accuracy := Accuracy{Basis: basis, Jobs: len(answers)}
		if basis != forecast.Started { // that is a fact, and no estimate
			accuracy.Error = errorOf(answers, m)
		}
		all = append(all, accuracy)
	}
	return all
}

func errorOf(answers []answer, m *meter) *EstimateError {
	var waits, signed, absolute []float64
	var early, late float64
	for _, a := range answers {
		o := m.outcomes[a.job]
		if a.start.IsZero() || o.fate != started {
			continue
		}
		off := time.Unix(0, m.demand.jobs[a.job].submitted).Add(o.wait).Sub(a.start)
		waits, signed, absolute = append(waits, o.wait.Seconds()), append(signed, off.Seconds()), append(absolute, math.Abs(off.Seconds()))
		if slack := max(time.Minute, o.wait/10); off < -slack {
			early++
		} else if off > slack {
			late++
		}
	}
	if len(waits) == 0 {
		return nil
	}
	slices.Sort(waits)
	slices.Sort(signed)
	slices.Sort(absolute)
	n := float64(len(waits))
	return &EstimateError{
		Jobs: len(waits), MedianWait: Seconds(percentile(waits, 50)), MedianAbsolute: Seconds(percentile(absolute, 50)),
		P5: Seconds(percentile(signed, 5)), Median: Seconds(percentile(signed, 50)), P95: Seconds(percentile(signed, 95)),
		Early: early / n, OnTime: (n - early - late) / n, Late: late / n,
	}
}
