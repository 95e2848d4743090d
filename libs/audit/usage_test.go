package audit_test

import (
	"errors"
	"flag"
	"fmt"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// To look further: -rapid.seed=0 -rapid.checks=100000
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

// play makes a random log, and returns the byte-nanoseconds of memory that its queue held. It
// takes them from the queue's own books at each wait, where the audit follows each reservation.
func play(t *testing.T, r *rapid.T) (*logtest.Tape, *big.Int) {
	l, held := logtest.NewTape(t), new(big.Int)
	queue := logtest.ClusterQueue("main", 6)
	spec := queue.GetClusterQueue()
	spec.ResourceGroups[0].Flavors = append(spec.ResourceGroups[0].Flavors, &logv1.FlavorQuota{Flavor: "spot", Nominal: []int64{4000, 1 << 40}})
	spec.Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	l.Observe(queue, &logv1.Object{Name: "spot", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}},
		logtest.LocalQueue("a", "default", "main", 1), logtest.LocalQueue("b", "default", "main", 1))
	some := func(change func(namespace, name string)) func(*rapid.T) {
		return func(r *rapid.T) {
			var all []*state.Workload
			for w := range l.State.WorkloadsFrom("", "", "") {
				all = append(all, w)
			}
			if len(all) > 0 {
				o := all[rapid.IntRange(0, len(all)-1).Draw(r, "job")].Object
				change(o.Namespace, o.Name)
			}
		}
	}
	submit := func(r *rapid.T) {
		l.Submit(rapid.SampledFrom([]string{"a", "b"}).Draw(r, "team"), fmt.Sprint("j", l.Sequence()), rapid.Int64Range(1, 4).Draw(r, "cpus"), rapid.Int32Range(0, 2).Draw(r, "priority"))
		l.Admit()
	}
	r.Repeat(map[string]func(*rapid.T){
		"submit": submit, "submit too": submit, "finish": some(l.Finish), "delete": some(l.Delete),
		"admit": func(*rapid.T) { l.Admit() },
		"shrink": some(func(namespace, name string) {
			l.Change(namespace, name, func(w *logv1.Workload) { w.Reclaimable = []int32{1} })
		}),
		"wait": func(r *rapid.T) {
			nanos := rapid.Int64Range(1, int64(1000*time.Hour)).Draw(r, "nanoseconds")
			for key, amount := range l.State.ClusterQueue("main").Usage {
				if key.Resource == "memory" {
					held.Add(held, new(big.Int).Mul(big.NewInt(amount), big.NewInt(nanos)))
				}
			}
			l.Wait(time.Duration(nanos))
		},
	})
	return l, held
}

func TestUsageAddsUpExactlyHoweverItIsDivided(t *testing.T) {
	var preemptions int
	rapid.Check(t, func(r *rapid.T) {
		l, held := play(t, r)
		want := new(big.Rat).SetFrac(held, big.NewInt(int64(time.Second)))
		verified := verify(t, l)
		cut := replay.Point{Time: verified.FirstTime.Add(time.Duration(rapid.Int64Range(1, 1+int64(l.Now.Sub(verified.FirstTime))).Draw(r, "cut")))}
		by := audit.Grouping{Namespace: rapid.Bool().Draw(r, "by namespace"), Flavor: rapid.Bool().Draw(r, "by flavor")}

		rows, totals, admissions := new(big.Rat), new(big.Rat), 0
		for _, span := range []replay.Span{{To: cut}, {From: cut}} {
			usage, err := audit.MeasureUsage(t.Context(), l, span, by)
			must(t, err)
			for _, row := range usage.Rows {
				rows.Add(rows, row.Seconds("memory"))
				admissions += row.Admissions
			}
			totals.Add(totals, usage.Total.Seconds("memory"))
			admissions, preemptions = admissions-usage.Total.Admissions, preemptions+usage.Total.Preemptions
		}
		if !verified.Verified || rows.Cmp(want) != 0 || totals.Cmp(want) != 0 || admissions != 0 {
			r.Fatalf("the rows have %v and the totals %v, want %v; the rows have %d admissions more; %+v", rows, totals, want, admissions, verified.Difference)
		}
	})
	if preemptions == 0 {
		t.Error("no log had a preemption")
	}
}
