package forecast_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/forecast"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func preempting(cq *logv1.ClusterQueue) {
	cq.Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
}

// Each case has the ClusterQueue q with 4 CPUs, and asks about the job x.
var estimateCases = []struct {
	name    string
	policy  *logv1.Policy
	queue   func(*logv1.ClusterQueue)
	script  func(*world)
	basis   forecast.Basis
	minutes int // from now
	says    string
}{{
	name: "running", basis: forecast.Started, minutes: -3,
	script: func(w *world) { w.submit(job{name: "x", pods: 4}); w.wait(3) },
}, {
	name: "not yet decided", basis: forecast.Now, says: "can start now",
	script: func(w *world) { w.observe(w.fact(job{name: "x", pods: 4})) },
}, {
	name: "behind what is left of two limits", basis: forecast.TimeLimits, minutes: 25,
	script: func(w *world) {
		w.submit(job{name: "1", pods: 4, limit: 10 * time.Minute}, job{name: "2", pods: 4, limit: 20 * time.Minute}, job{name: "x", pods: 1})
		w.wait(5)
	},
}, {
	name: "a limit goes before the past", basis: forecast.TimeLimits, minutes: 60,
	script: func(w *world) {
		w.ran("a", 2)
		w.submit(job{name: "1", pods: 4, limit: time.Hour}, job{name: "x", pods: 4})
	},
}, {
	name: "the LocalQueue's median", basis: forecast.PastRuntimes, minutes: 5, says: "guess",
	script: func(w *world) {
		w.ran("a", 9, 2, 5)
		w.ran("b", 20, 20, 20, 20)
		w.submit(job{name: "1", pods: 4}, job{name: "x", pods: 4})
	},
}, {
	name: "only past runs that were longer count", basis: forecast.PastRuntimes, minutes: 3,
	script: func(w *world) {
		w.ran("a", 9, 2, 5)
		w.submit(job{name: "1", pods: 4}, job{name: "x", pods: 4})
		w.wait(6)
	},
}, {
	name: "else the ClusterQueue's", basis: forecast.PastRuntimes, minutes: 14,
	script: func(w *world) {
		w.ran("b", 7)
		w.submit(job{name: "1", pods: 4}, job{name: "2", pods: 4}, job{name: "x", pods: 4})
	},
}, {
	name: "a guess that does not matter", basis: forecast.TimeLimits, minutes: 30,
	script: func(w *world) {
		w.ran("a", 5)
		w.submit(job{name: "1", pods: 1}, job{name: "2", pods: 3, limit: 30 * time.Minute}, job{name: "x", pods: 3})
	},
}, {
	name: "no limit and no past", basis: forecast.Unknown, says: "no time limit",
	script: func(w *world) { w.submit(job{name: "1", pods: 4}, job{name: "x", pods: 4}) },
}, {
	name: "longer than any before", basis: forecast.Unknown, says: "no time limit",
	script: func(w *world) {
		w.ran("a", 2)
		w.submit(job{name: "1", pods: 4}, job{name: "x", pods: 4})
		w.wait(3)
	},
}, {
	name: "too large", basis: forecast.Never,
	script: func(w *world) { w.submit(job{name: "x", pods: 5}) },
}, {
	name: "not selected", queue: func(cq *logv1.ClusterQueue) { cq.NamespaceSelector = nil }, basis: forecast.Never, says: "namespaceSelector",
	script: func(w *world) { w.submit(job{name: "x", pods: 1}) },
}, {
	name: "behind a head that never fits", queue: func(cq *logv1.ClusterQueue) { cq.StrictFifo = true }, basis: forecast.Unknown, says: "waits behind",
	script: func(w *world) { w.submit(job{name: "1", namespace: "b", pods: 5}, job{name: "x", pods: 1}) },
}, {
	name: "stopped queue", queue: func(cq *logv1.ClusterQueue) { cq.StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD }, basis: forecast.Unknown, says: "inactive",
	script: func(w *world) { w.submit(job{name: "x", pods: 1}) },
}, {
	name: "missing queue", basis: forecast.Unknown, says: "LocalQueue typo doesn't exist",
	script: func(w *world) { w.submit(job{name: "x", queue: "typo", pods: 1}) },
}, {
	name: "out of time", basis: forecast.Unknown, says: "deactivated",
	script: func(w *world) { w.submit(job{name: "x", pods: 1, limit: time.Minute}); w.wait(1) },
}, {
	name: "victims are stopping", queue: preempting, basis: forecast.Now, says: "preempts",
	script: func(w *world) {
		w.submit(job{name: "1", pods: 4})
		w.observe(w.fact(job{name: "x", pods: 4, priority: 1}))
		w.decide()
	},
}, {
	name: "a victim returns at the size that it is charged", queue: preempting, basis: forecast.TimeLimits, minutes: 10,
	script: func(w *world) {
		halved := w.fact(job{name: "x", pods: 8})
		halved.GetWorkload().Charges = []*logv1.Charge{{Requests: []*logv1.Request{{Resource: "cpu", Amount: 500}}}}
		w.observe(halved)
		w.settle()
		w.write(w.changed("x", func(fact *logv1.Workload) { fact.Charges = nil }))
		w.observe(w.fact(job{name: "1", pods: 4, priority: 1, limit: 10 * time.Minute}))
		w.decide()
	},
}, {
	name: "minimum runtime", queue: func(cq *logv1.ClusterQueue) { preempting(cq); cq.MinRuntimeNanos = int64(15 * time.Minute) },
	basis: forecast.TimeLimits, minutes: 15,
	script: func(w *world) { w.submit(job{name: "1", pods: 4}, job{name: "x", pods: 4, priority: 1}) },
}, {
	name: "backoff", policy: &logv1.Policy{PodsReady: &logv1.PodsReady{TimeoutNanos: int64(time.Minute), BackoffBaseSeconds: 600, BackoffMaxSeconds: 600}},
	basis: forecast.TimeLimits, minutes: 10, says: "backoff",
	script: func(w *world) {
		w.observe(w.fact(job{name: "x", pods: 4}))
		w.decide()
		w.write(w.changed("x", func(fact *logv1.Workload) { fact.StampEpoch, fact.Running = 1, true }))
		w.wait(1)
	},
}, {
	name: "admission checks", queue: func(cq *logv1.ClusterQueue) { cq.AdmissionChecks = []*logv1.CheckRule{{Name: "check"}} },
	basis: forecast.TimeLimits, minutes: 10, says: "admission checks",
	script: func(w *world) {
		w.observe(w.fact(job{name: "1", pods: 4, limit: 10 * time.Minute}), w.fact(job{name: "x", pods: 4}))
		w.decide()
	},
}, {
	name: "blocked from another tree", policy: &logv1.Policy{PodsReady: &logv1.PodsReady{TimeoutNanos: int64(time.Hour), BlockAdmission: true}},
	basis: forecast.Now, says: "blockAdmission",
	script: func(w *world) {
		w.queue("other", 1, nil)
		w.observe(w.fact(job{name: "1", queue: "other", pods: 1}), w.fact(job{name: "x", pods: 4}))
		if w.decide(); w.try(job{name: "new", pods: 1, priority: 1}).Admission != nil {
			w.t.Error("a dry run got past the blocker")
		}
	},
}}

func TestEstimates(t *testing.T) {
	for _, c := range estimateCases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.policy)
			w.queue("q", 4, c.queue)
			c.script(w)
			start := w.now.Add(time.Duration(c.minutes) * time.Minute)
			if c.basis == forecast.Never || c.basis == forecast.Unknown {
				start = time.Time{}
			}
			if got := w.estimate("x"); got.Basis != c.basis || !got.Start.Equal(start) || !strings.Contains(got.Message, c.says) {
				t.Errorf("got %+v, want %s at %s, saying %q", got, c.basis, start, c.says)
			}
		})
	}
}

// crowd submits n jobs at once, named prefix0 and so on.
func (w *world) crowd(prefix string, n int, like func(i int) job) {
	var facts []*logv1.Object
	for i := range n {
		j := like(i)
		j.name = fmt.Sprint(prefix, i)
		facts = append(facts, w.fact(j))
	}
	w.observe(facts...)
	w.settle()
}

func TestALongLineIsCutShort(t *testing.T) {
	w := newWorld(t, nil)
	for _, name := range []string{"q", "short"} {
		w.queue(name, 100, func(cq *logv1.ClusterQueue) { cq.Cohort = "all" })
	}
	w.crowd("long", forecast.MaxWaiting+500, func(int) job { return job{pods: 1, limit: time.Minute} })
	w.submit(job{name: "short", queue: "short", pods: 1})

	f := w.forecast("q")
	if got := f.Of("short"); got.Start.Sub(w.now) != time.Minute {
		t.Errorf("in the short line: %+v", got)
	}
	if got := f.Of("long200"); got.Start.Sub(w.now) != time.Minute || !strings.Contains(got.Message, "left out") {
		t.Errorf("at the front: %+v", got)
	}
	if got := f.Of("long2400"); got.Basis != forecast.Unknown || !strings.Contains(got.Message, "too far back") {
		t.Errorf("at the back: %+v", got)
	}
	if got := w.try(job{name: "last", pods: 1}); !got.Unplaced || got.Estimate.Basis != forecast.Unknown {
		t.Errorf("a dry run at the back: %+v", got)
	}
	if got := w.try(job{name: "first", pods: 1, priority: 1}); got.Unplaced || got.Estimate.Start.Sub(w.now) != time.Minute {
		t.Errorf("a dry run at the front: %+v", got)
	}
}

func TestADryRunFindsItsLineWhereNothingIsAdmitted(t *testing.T) {
	w := newWorld(t, nil)
	w.queue("q", 4, func(cq *logv1.ClusterQueue) { cq.StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD })
	w.submit(job{name: "1", pods: 1})
	for _, says := range []string{"it is stopped", "ClusterQueue q doesn't exist"} {
		if got := w.try(job{name: "x", pods: 1}); got.Workload.Queue().Pending() != 2 || !strings.Contains(got.Estimate.Message, says) {
			t.Errorf("%d are in line, and the estimate is %+v", got.Workload.Queue().Pending(), got.Estimate)
		}
		w.write(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: "cq/q"}}})
	}
}

func TestWorkIsBounded(t *testing.T) {
	w := newWorld(t, nil)
	w.queue("q", 1, func(cq *logv1.ClusterQueue) { cq.StrictFifo = true })
	w.crowd("j", 450, func(i int) job { return job{pods: 1, limit: time.Duration(i+1) * time.Second} })
	f := w.forecast("q")
	if front, back := f.Of("j20"), f.Of("j449"); front.Basis != forecast.TimeLimits || !strings.Contains(back.Message, "too far back") {
		t.Errorf("at the front %+v, and at the back %+v", front, back)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := forecast.Cut(w.State, "q").Forecast(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled: %v", err)
	}
}
