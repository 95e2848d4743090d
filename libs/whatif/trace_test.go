package whatif_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/swf"
	"usher.dev/usher/libs/whatif"
)

// row is a job of a trace, with times in seconds.
type row struct {
	user                         string
	submit, runtime, cpus, limit int
}

func traceOf(cpus int64, rows ...row) *whatif.Demand {
	b := whatif.NewTraceBuilder()
	for _, r := range rows {
		b.Add(swf.Job{
			User: r.user, CPUs: float64(r.cpus), Submit: time.Duration(r.submit) * time.Second,
			Runtime: time.Duration(r.runtime) * time.Second, Limit: time.Duration(r.limit) * time.Second,
		})
	}
	return b.Demand(&swf.Trace{}, cpus)
}

func play(t testing.TB, d *whatif.Demand, policy string) *whatif.Result {
	t.Helper()
	return playWith(t, d, policy, whatif.Options{})
}

func playWith(t testing.TB, d *whatif.Demand, text string, options whatif.Options) *whatif.Result {
	t.Helper()
	policy, err := whatif.ParsePolicy(text)
	check(t, err)
	result, err := d.Run(t.Context(), policy, options)
	check(t, err)
	return result
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-6, 1e-9)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// longestWaits is by tenant.
func longestWaits(r *whatif.Result) map[string]float64 {
	waits := map[string]float64{}
	for _, tenant := range r.Tenants {
		if tenant.Wait != nil {
			waits[tenant.Name] = tenant.Wait.Max
		}
	}
	return waits
}

// On 4 CPUs, in order: a has 3 from 0 to 100, b has 4 from 100 to 150, and c has 1 from 150 to 155 and from 200.
func TestFiguresOfAScheduleWorkedByHand(t *testing.T) {
	d := traceOf(4, row{"c", 200, 40, 1, 0}, row{"a", 0, 100, 3, 0}, row{"b", 10, 50, 4, 0}, row{"c", 20, 5, 1, 0})
	r := play(t, d, "fifo")
	// Of a's 3 CPUs, b is due 1.5 from 10 to 20, and b and c 1 each until 100. Of b's 4, c is due 1 until 150.
	const due, met = 3*90 + 4*50, 1.5*10 + 1*80 + 3*50
	expect(t, "all", whatif.Figures{
		Jobs:        4,
		Wait:        &whatif.Spread{Mean: (90 + 130) / 4.0, Median: 0, P95: 130, Max: 130},
		Slowdown:    &whatif.Spread{Mean: (1 + 140/50.0 + 135/10.0 + 1) / 4, Median: 1, P95: 13.5, Max: 13.5},
		Utilisation: new((300 + 200 + 5) / 800.0),
		Fairness:    new(met / due),
	}, r.All)
	expect(t, "b's fairness", 3*50/(1.5*10+1*80+3*50), *r.Tenants[1].Fairness)
	// The work is 300, 200 and 45, whose mean is 182.
	expect(t, "jobs of light, heavy, small and large", []int{2, 2, 3, 1}, []int{r.LightUsers.Jobs, r.HeavyUsers.Jobs, r.SmallJobs.Jobs, r.LargeJobs.Jobs})
	expect(t, "light and large waits", []float64{65, 90}, []float64{r.LightUsers.Wait.Mean, r.LargeJobs.Wait.Mean})
	expect(t, "second 30", whatif.Point{At: 30, Quota: 4, Used: 3, Waiting: 2}, r.Timeline[30])
	expect(t, "best effort", map[string]float64{"a": 0, "b": 90, "c": 0}, longestWaits(play(t, d, "best-effort")))
	expect(t, "more quota", map[string]float64{"a": 0, "b": 0, "c": 40}, longestWaits(play(t, d, "fifo,quota=7")))
	expect(t, "twice the quota", map[string]float64{"a": 0, "b": 0, "c": 0}, longestWaits(play(t, d, "fifo,quota=200%")))
}

func TestFairSharingFollowsHalfLifeAndWeights(t *testing.T) {
	// old used much long ago, and recent a little just now. Both then wait for the one CPU, old from earlier.
	const day = 86400
	d := traceOf(1, row{"old", 0, 10 * 3600, 1, 0}, row{"recent", day, 3600, 1, 0}, row{"old", day + 3400, 1000, 1, 0}, row{"recent", day + 3500, 1000, 1, 0})
	oldFirst, recentFirst := map[string]float64{"old": 200, "recent": 1100}, map[string]float64{"old": 1200, "recent": 100}
	for policy, want := range map[string]map[string]float64{
		"best-effort": oldFirst, "fair": recentFirst, "half-life=1h": oldFirst, "weight:old=20": oldFirst, "weight:old=5": recentFirst,
		"resource-weight:cpu=0": oldFirst,
	} {
		expect(t, policy, want, longestWaits(play(t, d, policy)))
	}
}

func TestWeightsSetWhatIsDue(t *testing.T) {
	d := traceOf(4, row{"a", 0, 100, 4, 0}, row{"b", 0, 100, 4, 0})
	expect(t, "equals", 0.5, *play(t, d, "fair").All.Fairness)
	expect(t, "a weighs 3", 0.75, *play(t, d, "weight:a=3").All.Fairness)
}

func TestAReserveLetsPassOnlyWhatEndsInTime(t *testing.T) {
	d := traceOf(2, row{"first", 0, 1000, 1, 1000}, row{"large", 10, 100, 2, 100}, row{"short", 100, 50, 1, 60}, row{"long", 200, 2000, 1, 2000})
	expect(t, "no reserve", map[string]float64{"first": 0, "large": 2190, "short": 0, "long": 0}, longestWaits(play(t, d, "best-effort")))
	expect(t, "reserve", map[string]float64{"first": 0, "large": 990, "short": 0, "long": 900}, longestWaits(play(t, d, "best-effort,reserve-after=1m")))
	expect(t, "no limits", map[string]float64{"first": 0, "large": 990, "short": 1000, "long": 900},
		longestWaits(play(t, d, "best-effort,reserve-after=1m,time-limits=off")))
}

func TestAJobIsStoppedAtItsTimeLimit(t *testing.T) {
	d := traceOf(1, row{"over", 0, 500, 1, 100}, row{"exact", 0, 100, 1, 100}, row{"instant", 0, 0, 1, 0})
	on, off := play(t, d, "fifo"), play(t, d, "fifo,time-limits=off")
	expect(t, "on", map[string]float64{"over": 0, "exact": 100, "instant": 200}, longestWaits(on))
	expect(t, "off", map[string]float64{"over": 0, "exact": 500, "instant": 600}, longestWaits(off))
	expect(t, "stopped", []int{1, 0}, []int{on.All.OutOfTime, off.All.OutOfTime})
}

func TestAJobThatNeverFitsIsCountedAndBlocksNobody(t *testing.T) {
	r := playWith(t, traceOf(4, row{"huge", 0, 10, 5, 0}, row{"b", 0, 10, 4, 0}, row{"huge", 1, 10, 5, 0}, row{"c", 2, 10, 4, 0}), "fifo", whatif.Options{Estimates: 9})
	expect(t, "waits", map[string]float64{"b": 0, "c": 8}, longestWaits(r))
	expect(t, "never started", whatif.NeverStarted{NeverFit: 2}, r.All.NeverStarted)
	expect(t, "estimates", whatif.Accuracy{Basis: forecast.Never, Jobs: 2}, r.Estimates[1])
}

func TestEstimatesAreComparedWithTheStart(t *testing.T) {
	// The third is told to wait for the second, which asked for 5,000 s and takes 600. Its user's last run took 200.
	d := traceOf(1, row{"a", 0, 200, 1, 5000}, row{"a", 1000, 600, 1, 5000}, row{"b", 1100, 10, 1, 0})
	atOnce := whatif.Accuracy{Basis: forecast.Started, Jobs: 2}
	expect(t, "by limits", []whatif.Accuracy{atOnce, {Basis: forecast.TimeLimits, Jobs: 1, Error: &whatif.EstimateError{
		Jobs: 1, MedianWait: 500, MedianAbsolute: 4400, P5: -4400, Median: -4400, P95: -4400, Early: 1,
	}}}, playWith(t, d, "fifo", whatif.Options{Estimates: 3}).Estimates)
	expect(t, "by past runs", []whatif.Accuracy{atOnce, {Basis: forecast.PastRuntimes, Jobs: 1, Error: &whatif.EstimateError{
		Jobs: 1, MedianWait: 500, MedianAbsolute: 400, P5: 400, Median: 400, P95: 400, Late: 1,
	}}}, playWith(t, d, "fifo,time-limits=off", whatif.Options{Estimates: 3}).Estimates)
}
