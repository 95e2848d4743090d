package ledger

import (
	"slices"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// batch is what a run of steps adds to the ledger.
type batch struct {
	end readmodel.Cursor
	// link is the one at the end.
	link *logv1.ArmadaLink
	// queues are the names whose rows must be replaced, as they are at the end.
	queues map[string]state.ArmadaQueue
	// whole says that there are no other names.
	whole   bool
	changes []change
	gaps    []gap
}

type change struct {
	*logv1.ArmadaPast
	queue string
	// later is how many changes to the queue follow it in its record.
	later int
}

// gap has no start if it is all the time before the ledger.
type gap struct {
	start *time.Time
	end   time.Time
}

// next returns the empty batch that follows.
func (b *batch) next() batch { return batch{end: b.end, link: b.link} }

func (b *batch) size() int { return len(b.queues) + len(b.changes) + len(b.gaps) }

func (b *batch) add(step eventlog.Step) {
	s, before := step.State, b.link
	b.end, b.link = readmodel.CursorAt(step), s.ArmadaLink()
	if step.Effects.Record == nil { // the state is all that is known of the records before it
		b.replaceAll(s)
		for q := range s.ArmadaQueues() {
			b.tell(q.Name, q.Recent)
		}
		return
	}
	// Some verdicts follow from the link, and so change with no report.
	if b.link.GetServer() != before.GetServer() || !slices.Equal(b.link.GetNamespaces(), before.GetNamespaces()) {
		b.replaceAll(s)
	}
	for _, name := range step.Effects.ArmadaQueues {
		b.replace(s.ArmadaQueue(name))
	}
	// The fold's own list will not do: it is short, and ends with the queue.
	reported := map[string][]*logv1.ArmadaPast{}
	for _, event := range step.Effects.Record.Events {
		if report := event.GetArmadaReported(); report != nil {
			name := report.Standing.Name
			b.replace(s.ArmadaQueue(name))
			for _, c := range report.Changes {
				reported[name] = append(reported[name], &logv1.ArmadaPast{Sequence: s.Sequence, TimeUnixNano: s.Time.UnixNano(), Change: c})
			}
		}
	}
	for name, past := range reported {
		b.tell(name, past)
	}
}

// lose notes that the log does not show what happened between that cursor and the end.
func (b *batch) lose(after readmodel.Cursor) {
	g := gap{end: b.end.Time}
	if after.Log != "" {
		g.start = &after.Time
	}
	b.gaps = append(b.gaps, g)
}

func (b *batch) replaceAll(s *state.State) {
	b.whole, b.queues = true, nil
	for q := range s.ArmadaQueues() {
		b.replace(q)
	}
}

func (b *batch) replace(q state.ArmadaQueue) {
	if b.queues == nil {
		b.queues = map[string]state.ArmadaQueue{}
	}
	b.queues[q.Name] = q
}

// tell takes changes oldest first, up to the end of a record.
func (b *batch) tell(queue string, past []*logv1.ArmadaPast) {
	later := map[uint64]int{} // by sequence
	for _, p := range slices.Backward(past) {
		b.changes = append(b.changes, change{p, queue, later[p.Sequence]})
		later[p.Sequence]++
	}
}
