package whatif_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"usher.dev/usher/libs/whatif"
)

// randomRows offers about 65 CPUs of load, with many ties in time. No job reaches its limit.
func randomRows(n int, user func(i int) string) []row {
	random := rand.New(rand.NewPCG(1, 2))
	rows, now := make([]row, n), 0
	for i := range rows {
		now += 60 * random.IntN(20)
		rows[i] = row{user(i), now, 60 * (1 + random.IntN(200)), 1 << random.IntN(5), 3600 * (4 + random.IntN(3))}
	}
	return rows
}

// modelWaits is FIFO with nothing of Usher's in it. The rows are in the order of submission.
func modelWaits(rows []row, free int, strict bool) map[string]float64 {
	type run struct{ end, cpus int }
	var running []run
	var line []row
	waits := map[string]float64{}
	for len(rows)+len(line) > 0 {
		now := math.MaxInt
		if len(rows) > 0 {
			now = rows[0].submit
		}
		if len(running) > 0 {
			now = min(now, running[0].end)
		}
		for ; len(running) > 0 && running[0].end == now; running = running[1:] {
			free += running[0].cpus
		}
		for ; len(rows) > 0 && rows[0].submit == now; rows = rows[1:] {
			line = append(line, rows[0])
		}
		var passed []row
		for _, r := range line {
			if r.cpus > free || strict && len(passed) > 0 {
				passed = append(passed, r)
				continue
			}
			free, waits[r.user], running = free-r.cpus, float64(now-r.submit), append(running, run{now + r.runtime, r.cpus})
		}
		line = passed
		slices.SortFunc(running, func(a, b run) int { return cmp.Compare(a.end, b.end) })
	}
	return waits
}

func TestFIFOAgreesWithAModelOnEveryJob(t *testing.T) {
	rows := randomRows(300, func(i int) string { return fmt.Sprint(i) })
	d := traceOf(64, rows...)
	strict, passing := modelWaits(rows, 64, true), modelWaits(rows, 64, false)
	if gocmp.Equal(strict, passing) {
		t.Fatal("the trace does not tell the two apart")
	}
	expect(t, "fifo", strict, longestWaits(play(t, d, "fifo")))
	expect(t, "best-effort", passing, longestWaits(play(t, d, "best-effort")))
}

func TestAskingForEstimatesChangesNothingElse(t *testing.T) {
	d := traceOf(56, randomRows(200, func(i int) string { return fmt.Sprint(i % 7) })...)
	asked := playWith(t, d, "fair,reserve-after=1h", whatif.Options{Estimates: 13})
	sampled := 0
	for _, a := range asked.Estimates {
		sampled += a.Jobs
	}
	expect(t, "sample", 13, sampled)
	asked.Estimates = nil
	expect(t, "figures", play(t, d, "fair,reserve-after=1h"), asked)
	var used, quota float64
	for _, p := range asked.Timeline {
		used, quota = used+p.Used, quota+p.Quota
	}
	if math.Abs(used/quota-*asked.All.Utilisation) > 0.01 || len(asked.Timeline) < 128 || len(asked.Timeline) > 256 {
		t.Errorf("%d points show a utilisation of %.3f, and the tenants %.3f", len(asked.Timeline), used/quota, *asked.All.Utilisation)
	}
}

func TestARunCanBeInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := traceOf(1, row{"a", 0, 1, 1, 0}, row{"a", 5, 1, 1, 0}).Run(ctx, &whatif.Policy{}, whatif.Options{Submitted: func(int) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkRun(b *testing.B) {
	d := traceOf(80, randomRows(20_000, func(i int) string { return fmt.Sprint(i % 75) })...)
	for _, policy := range whatif.DefaultPolicies(false) {
		b.Run(policy, func(b *testing.B) {
			for b.Loop() {
				play(b, d, policy)
			}
		})
	}
}
