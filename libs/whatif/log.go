package whatif

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// LogBuilder makes a Demand of a log as it is folded, and measures what really happened.
type LogBuilder struct {
	catalog
	// live has the workloads that have not ended, by UID.
	live map[string]jobID
	// reranked has the priority of those that no longer have their kind's.
	reranked map[string]int32
	// defined has the UIDs of the definitions.
	defined  map[string]bool
	settings *logv1.Policy
}

// NewLogBuilder returns one that measures in that resource.
func NewLogBuilder(resource string) *LogBuilder {
	return &LogBuilder{catalog: newCatalog(resource), live: map[string]jobID{}, reranked: map[string]int32{}, defined: map[string]bool{}}
}

// Add takes the state before the first record, with no effects, and then that after each.
// It begins at the first sync, since what runs in the cluster is not known before.
func (b *LogBuilder) Add(s *state.State, effects state.Effects) {
	if s.Synced == 0 {
		return
	}
	if b.first == nil {
		b.start(s)
		return
	}
	b.end = s.Time
	b.recorded.advance(s.Time)
	for _, w := range effects.Workloads {
		b.follow(s, w)
	}
	if b.noteChanges(s, effects.Record.GetEvents()) {
		b.recorded.redefine(s)
		for w := range s.WorkloadsFrom("", "", "") {
			b.follow(s, w)
		}
	}
}

// start leaves in the snapshot only what the scheduler needs.
func (b *LogBuilder) start(s *state.State) {
	b.first, b.begin, b.end, b.settings = s.Snapshot(), s.Time, s.Time, s.Policy
	b.recorded = newMeter(b.catalog.Demand, s)
	b.first.Objects = slices.DeleteFunc(b.first.Objects, func(o *logv1.Object) bool { return !isDefinition(o) })
	b.first.ArmadaQueues, b.first.Tombstones = nil, nil
	for _, o := range b.first.Objects {
		b.defined[o.Uid] = true
	}
	all := b.first.Workloads
	b.first.Workloads = nil
	for _, saved := range all {
		w := s.Workload(saved.Object.Uid)
		if b.follow(s, w); w.Reservation == nil && !w.Waiting() {
			continue
		}
		saved.Object = proto.CloneOf(saved.Object)
		saved.Object.Uid = b.live[w.Object.Uid].uid()
		saved.Object.GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: w.Priority}
		b.first.Workloads = append(b.first.Workloads, saved)
	}
}

// isDefinition leaves out priority classes and edits, since a job's row has its priority, and
// frameworks, which in a simulation are always available.
func isDefinition(o *logv1.Object) bool {
	switch state.KindOf(o) {
	case state.KindNamespace, state.KindFlavor, state.KindCohort, state.KindAdmissionCheck, state.KindClusterQueue, state.KindLocalQueue:
		return true
	}
	return false
}

// noteChanges keeps the events that changed a definition or a setting, and reports whether any did.
func (b *LogBuilder) noteChanges(s *state.State, events []*logv1.Event) bool {
	before := len(b.changes)
	for _, event := range events {
		switch o, uid := event.GetObserved(), event.GetGone().GetUid(); {
		case o != nil && isDefinition(o) && s.Object(o.Uid) == o:
			b.defined[o.Uid] = true
		case b.defined[uid] && s.Object(uid) == nil:
			delete(b.defined, uid)
		default:
			continue
		}
		b.changes = append(b.changes, change{s.Time, event})
	}
	switch {
	case b.settings == s.Policy:
	case b.settings == nil:
		b.first.Policy = s.Policy // nothing was decided without it
	case !proto.Equal(b.settings, s.Policy):
		b.changes = append(b.changes, change{s.Time, settingsChanged(s.Policy)})
	}
	b.settings = s.Policy
	return len(b.changes) > before
}

// Demand ends the log.
func (b *LogBuilder) Demand() (*Demand, error) {
	d := b.catalog.Demand
	if d.first == nil {
		return nil, errors.New("there is nothing to simulate: Usher had not read the cluster by the end of that part of the log")
	}
	if !slices.ContainsFunc(d.jobs, func(j job) bool { return !j.carried }) {
		return nil, errors.New("there is nothing to simulate: no job waited or was submitted in that part of the log")
	}
	if resources := d.resources(); !slices.Contains(resources, d.resource) {
		return nil, fmt.Errorf("no queue has quota of %s to measure by: the log has %s", d.resource, someOf(resources))
	}
	for _, id := range b.live {
		if id == neverInLine {
			d.summary.NeverInLine++
		}
	}
	d.first.Workloads = slices.DeleteFunc(d.first.Workloads, func(w *logv1.WorkloadState) bool { return !d.jobs[idOf(w.Object)].early })
	d.recorded.close()
	d.summary.Begin = d.begin
	d.seal()
	return d, nil
}

// resources returns those that there is quota of, in order.
func (d *Demand) resources() []string {
	found := map[string]bool{}
	for o := range d.definitions {
		for _, group := range resourceGroups(o) {
			for _, resource := range group.Resources {
				found[resource] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// someOf keeps a message short.
func someOf(names []string) string {
	const most = 8
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
