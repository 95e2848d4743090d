package queues

import (
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// To look further: go test ./libs/armada/queues -rapid.seed=0 -rapid.checks=100000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"seed": "1", "checks": "1000", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

var anySpec = rapid.Custom(func(t *rapid.T) Spec {
	return Spec{
		PriorityFactor: Number(rapid.SampledFrom([]string{"1", "2", "3", "4", "0"}).Draw(t, "factor")),
		Permissions:    rapid.SampledFrom([][]Permission{nil, {{Subjects: []Subject{{"User", "ada"}}, Verbs: []string{"submit"}}}}).Draw(t, "permissions"),
		Cordoned:       rapid.Ptr(rapid.Bool(), true).Draw(t, "cordoned"),
		Labels:         rapid.SampledFrom([]map[string]string{nil, {}, {"team": "ml"}, {"team": "ops"}}).Draw(t, "labels"),
		DriftPolicy:    rapid.SampledFrom([]string{Repair, Report}).Draw(t, "drift"),
		DeletionPolicy: rapid.SampledFrom([]string{Delete, Orphan}).Draw(t, "deletion"),
		TakeOver:       rapid.IntRange(0, 3).Draw(t, "takeOver") == 3,
	}
})

// history is a world, with what only an observer of everything knows.
type history struct {
	*world
	t *rapid.T
	// theirs says that someone else made the queue, at a time when Usher could tell.
	theirs bool
}

func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{world: newWorld(), t: t}
		h.older, h.onWrite = rapid.IntRange(0, 4).Draw(t, "older") == 4, h.checkWrite
		namespace := rapid.SampledFrom([]string{"a", "b", "unlisted"})
		actions := map[string]func(*rapid.T){
			"apply": func(t *rapid.T) { h.apply(namespace.Draw(t, "in"), anySpec.Draw(t, "spec")) },
			"delete": func(t *rapid.T) {
				if r := h.in(namespace.Draw(t, "in")); r != nil {
					h.delete(r.Namespace)
				}
			},
			"crash":  func(t *rapid.T) { h.sync(rapid.IntRange(1, 4).Draw(t, "steps")) },
			"fail":   func(*rapid.T) { h.fail("down") },
			"settle": func(*rapid.T) { h.checkSettles() },
			"":       func(*rapid.T) { h.collect() },
		}
		meddled := rapid.Bool().Draw(t, "meddled")
		if meddled {
			actions["meddle"] = h.meddle
		}
		t.Repeat(actions)
		h.checkSettles()
		if !meddled && slices.ContainsFunc(h.changes, func(c *logv1.ArmadaChange) bool { return c.Kind == Drifted }) {
			t.Fatalf("nobody else wrote, and yet there was drift:\n%s", &h.said)
		}
	})
}

func (h *history) meddle(t *rapid.T) {
	own := h.Standing.GetOwnership()
	switch how := rapid.SampledFrom([]string{"drop", "replace", "edit", "cordon"}).Draw(t, "how"); {
	case h.live == nil:
		h.live = &armadapb.Queue{Name: h.Name, PriorityFactor: 7}
		h.theirs = own.GetApplied() == nil || own.Drift.GetMissing()
	case how == "drop":
		h.live, h.theirs = nil, false
	case how == "replace":
		h.live = &armadapb.Queue{Name: h.Name, PriorityFactor: 8}
	case how == "edit":
		h.live.PriorityFactor++
	default:
		h.live.Cordoned = !h.live.Cordoned && !h.older
	}
	h.say("meddled: %v", fieldsOf(h.live))
}

func (h *history) checkWrite(step Step) {
	own := h.Standing.GetOwnership()
	owner := h.Resource(own.GetUid())
	fact := owner.GetArmadaQueue()
	var wrong string
	switch {
	case owner == nil || !h.honours(owner):
		wrong = "has no honoured owner"
	case own.Writing == nil:
		wrong = "was not logged first"
	case h.theirs && !fact.TakeOver:
		wrong = "is to someone else's queue"
	case step.Delete && (!fact.Deleting || !fact.DeleteQueue):
		wrong = "deletes a queue that was to stay"
	case step.Put != nil && (fact.Deleting || fact.Definition.Cordoned == nil) && step.Put.Cordoned != h.live.GetCordoned():
		wrong = "changes a cordon that the spec does not set"
	}
	if wrong != "" {
		h.t.Fatalf("the write after this %s:\n%s", wrong, &h.said)
	}
	h.theirs = false
}

func (h *history) checkSettles() {
	if !h.sync(16) || !h.sync(1) || h.AsksArmada() && h.Unfinished() {
		h.t.Fatalf("it does not come to rest:\n%s", &h.said)
	}
	for _, r := range h.honoured() {
		fact, verdict := r.GetArmadaQueue(), h.Verdict(r.Uid)
		synced := verdict.Reason == ReasonSynced
		switch {
		case fact.Deleting && !verdict.Released,
			verdict.Reason == ReasonDrifted && fact.RepairDrift,
			synced && (h.live.GetPriorityFactor() != fact.Definition.PriorityFactor || len(h.live.Permissions) != len(fact.Definition.Permissions)):
			h.t.Fatalf("%s is %v, with %v in Armada:\n%s", r.Namespace, verdict, fieldsOf(h.live), &h.said)
		case synced:
			h.theirs = false
		}
	}
}
