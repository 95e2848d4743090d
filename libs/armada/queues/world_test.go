package queues

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// world is one queue name: its resources, the log and Armada.
type world struct {
	Situation
	live *armadapb.Queue
	// older says that Armada drops labels, limits and cordons.
	older bool
	made  int

	onWrite func(Step)
	changes []*logv1.ArmadaChange
	said    strings.Builder
}

func newWorld() *world {
	w := &world{Situation: Situation{Cluster: "here", Link: &logv1.ArmadaLink{Server: "armada:1", Namespaces: []string{"a", "b"}}}, onWrite: func(Step) {}}
	w.Name = "q"
	return w
}

func (w *world) in(namespace string) *logv1.Object {
	return first(w.Resources, func(r *logv1.Object) bool { return r.Namespace == namespace })
}

func (w *world) apply(namespace string, spec Spec) {
	r := w.in(namespace)
	if r == nil {
		w.made++
		r = &logv1.Object{Namespace: namespace, Name: w.Name, Uid: fmt.Sprint(namespace, w.made)}
		w.Resources = append(w.Resources, r)
	}
	fact := Describe(&Queue{Spec: spec})
	fact.Generation, fact.Deleting = r.GetArmadaQueue().GetGeneration()+1, r.GetArmadaQueue().GetDeleting()
	r.Kind = &logv1.Object_ArmadaQueue{ArmadaQueue: fact}
}

func (w *world) delete(namespace string) {
	fact := w.in(namespace).GetArmadaQueue()
	fact.Deleting, fact.Generation = true, fact.Generation+1
}

func (w *world) remove(namespace string) {
	w.Resources = slices.DeleteFunc(w.Resources, func(r *logv1.Object) bool { return r.Namespace == namespace })
}

func (w *world) say(format string, args ...any) { fmt.Fprintf(&w.said, format+"\n", args...) }

// sync takes at most so many steps, as queue-sync would before a crash, and reports whether that was all.
func (w *world) sync(steps int) (done bool) {
	var written int
	for range steps {
		step := w.Plan(proto.CloneOf(w.live), written)
		switch {
		case step.Report != nil:
			if step.Report.Standing.Ownership.GetUid() != w.Standing.GetOwnership().GetUid() {
				written = 0
			}
			w.log(step.Report)
		case step.Writes():
			w.onWrite(step)
			w.store(step.Put)
			written++
		default:
			return true
		}
	}
	return false
}

func (w *world) fail(message string) {
	if report := w.Failed(errors.New(message)).Report; report != nil {
		w.log(report)
	}
}

func (w *world) log(report *logv1.ArmadaReported) {
	w.Standing, w.changes = proto.CloneOf(report.Standing), append(w.changes, report.Changes...)
	if len(report.Changes) == 0 {
		w.say("log")
	}
	for _, change := range report.Changes {
		w.say("log %s in %s: %s", KindName(change.Kind), change.Namespace, Summarize(change))
	}
}

func (w *world) store(q *armadapb.Queue) {
	if w.live = proto.CloneOf(q); q == nil {
		w.say("DELETE")
		return
	}
	w.say("PUT")
	if w.older {
		w.live.Labels, w.live.Cordoned, w.live.ResourceLimitsByPriorityClassName = nil, false, nil
	}
}

// collect removes the resources that no finalizer holds any more.
func (w *world) collect() {
	for _, r := range slices.Clone(w.Resources) {
		if fact, verdict := r.GetArmadaQueue(), w.VerdictOn(r); fact.Deleting && verdict.GetReleased() && verdict.Generation == fact.Generation {
			w.remove(r.Namespace)
		}
	}
}
