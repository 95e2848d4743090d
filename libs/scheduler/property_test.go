package scheduler_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// TestMain makes the property test repeatable. Rapid's own flags and variables
// still win, so this looks further, from a random seed:
//
//	go test ./libs/scheduler -run TestRandomHistories -rapid.seed=0 -rapid.checks=100000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"seed": "1", "checks": "250", "steps": "80", "nofailfile": "true"} {
		if _, given := os.LookupEnv("RAPID_" + strings.ToUpper(name)); !given {
			if err := flag.Set("rapid."+name, value); err != nil {
				panic(err)
			}
		}
	}
	m.Run()
}

// TestRandomHistories plays random histories against a model that shares no code
// with the fold or the scheduler but the fair-sharing arithmetic, which it also
// checks against a formula of its own. It then lets the cluster come to rest, to
// catch a core that is safe but stuck.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		t.Repeat(h.actions())
		h.comeToRest()
		h.checkLineIsAdmissionOrder()
		h.checkSecondFold()
	})
}

// history is one run: the cluster, its log and fold, and the model beside them.
type history struct {
	*cluster
	model
	t *rapid.T

	pending []decision // made, and not yet in the log
	landed  []decision
	settled uint64
}

// pass returns what the scheduler would decide now, having checked it.
func (h *history) pass() decision {
	events := slices.Collect(scheduler.Decide(h.state, h.now, 0))
	h.equal("the pass, against a fresh sort before each pick", h.expectedPass(), describeEvents(events))
	h.equal("the pass that skips settled queues", describeEvents(events), describeEvents(slices.Collect(scheduler.Decide(h.state, h.now, h.settled))))
	return decision{h.state.Basis(), events}
}

// land appends a decision, and returns how many of its events were void.
func (h *history) land(d decision) (void int) {
	before := h.usage()
	effective := h.append(d.basis, d.events...).Decisions
	for _, event := range effective {
		h.follow(event)
	}
	for key, amount := range h.usage() {
		if most := h.nominal(key); amount > before[key] && amount > most {
			h.t.Fatalf("a decision took %v from %d to %d, above its quota of %d", key, before[key], amount, most)
		}
	}
	h.landed = append(h.landed, d)
	return len(d.events) - len(effective)
}

// decide is what the admission service does when nothing overtakes it.
func (h *history) decide() (decided bool) {
	d := h.pass()
	if void := h.land(d); void > 0 {
		h.t.Fatalf("%d decisions were void although nothing had changed", void)
	}
	h.settled = d.basis.Sequence
	return len(d.events) > 0
}

// comeToRest runs passes against a cluster that obeys, until there is nothing to do.
// The last pass is checked like any other, so nothing that fits is left waiting.
func (h *history) comeToRest() {
	h.sync()
	h.synced = true
	h.flipJobSet(0)
	h.flipJobSet(1)
	h.passTime(10 * time.Minute) // the longest wait after a refusal
	for round := 0; ; round++ {
		if round > 2*len(h.jobs)+2 {
			h.t.Fatalf("still deciding after %d passes", round)
		}
		for _, j := range h.where(h.behind) {
			h.obey(j, false)
		}
		if !h.decide() {
			break
		}
	}
	h.checkState()
	for _, j := range h.where(h.active) {
		if running := h.fact(j).Running; running != (j.admission != nil) {
			h.t.Fatalf("at rest %s has running=%v and the admission %v", j.name, running, j.admission)
		}
	}
}

// checkLineIsAdmissionOrder makes room for all, and then admits one workload per
// record, so that the line's forecast of entry penalties meets the fold's.
func (h *history) checkLineIsAdmissionOrder() {
	for _, name := range flavorNames {
		h.putFlavor(name, false)
	}
	var want, got []string
	for _, name := range clusterQueueNames {
		h.put(state.KindClusterQueue, name, func(o *logv1.Object) {
			o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: &logv1.ClusterQueue{
				ResourceGroups: groupsWith(func() int64 { return 10_000 }), NamespaceSelector: &logv1.Selector{},
				StrictFifo: o.GetClusterQueue().GetStrictFifo(), UsageBased: o.GetClusterQueue().GetUsageBased(),
			}}
		})
		for w := range scheduler.Line(h.state, h.state.ClusterQueue(name), h.now) {
			want = append(want, w.Object.Uid)
		}
	}
	for range want {
		var first []*logv1.Event
		for event := range scheduler.Decide(h.state, h.now, 0) {
			first, got = append(first, event), append(got, event.GetAdmitted().GetUid())
			break
		}
		if h.land(decision{h.state.Basis(), first}) > 0 {
			h.t.Fatalf("the first decision of a pass was void on its own")
		}
	}
	if h.decide() {
		h.t.Fatalf("more was admitted than stood in line")
	}
	h.equal("the order of admission, against the line", want, got)
}

// checkSecondFold folds the log again, with no reader in between and through some
// snapshots. If Decide or Line had changed the state, the fold depended on a map's
// order, or a snapshot left something out, the two would differ.
func (h *history) checkSecondFold() {
	cuts := rapid.SliceOfN(rapid.IntRange(0, len(h.records)), 4, 4).Draw(h.t, "snapshots")
	second := state.New()
	for i, record := range h.records {
		if slices.Contains(cuts, i) {
			before := second
			second = restored(h.t, before)
			mustBeSame(h.t, "the state after a snapshot", before, second)
		}
		if _, err := second.Apply(uint64(i+1), record); err != nil {
			h.t.Fatalf("second fold: %v", err)
		}
	}
	mustBeSame(h.t, "the second fold", h.state, second)
}

func (h *history) equal(what string, want, got []string) {
	h.t.Helper()
	if !slices.Equal(want, got) {
		h.t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}
