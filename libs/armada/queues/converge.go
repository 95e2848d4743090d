package queues

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// persistence is how many writes a difference must outlast to be Armada's doing. After one,
// it may be an edit that came between the write and the reading.
const persistence = 2

// wanted returns the queue as it would be with that definition.
func (p *planner) wanted(d *logv1.ArmadaDefinition) *armadapb.Queue {
	return overlay(cmp.Or(p.live, &armadapb.Queue{Name: p.Name}), d, p.own.Applied, Mark{p.Cluster, p.own.Namespace, p.own.Uid})
}

// departures returns how the queue differs from a definition, but for the fields that Armada drops.
func (p *planner) departures(d *logv1.ArmadaDefinition) []*logv1.ArmadaDifference {
	return slices.DeleteFunc(compare(p.wanted(d), p.live), func(d *logv1.ArmadaDifference) bool {
		_, dropped := slices.BinarySearch(p.own.Dropped, d.Field)
		return dropped && d.After == ""
	})
}

// retries reports whether fields that Armada dropped are due another try, as they are
// after each edit of the spec. Armada may have been upgraded.
func (p *planner) retries() bool {
	return len(p.lost()) > 0 && p.holder.GetArmadaQueue().Generation != p.own.Generation
}

// has reports whether writing the definition could do the queue no more good.
func (p *planner) has(d *logv1.ArmadaDefinition) bool {
	if p.live == nil || len(p.departures(d)) > 0 {
		return false
	}
	return !p.retries() || !slices.ContainsFunc(lacking(p.wanted(d), p.live), func(field string) bool { return !isMarkField(field) })
}

// confirm completes the write that is under way, if it has landed.
func (p *planner) confirm() {
	write, fact := p.own.Writing, p.holder.GetArmadaQueue()
	switch kind := write.GetChange().GetKind(); {
	case write == nil:
	case kind == Deleted && (p.live == nil || p.written > 0), kind == Released && (p.found == Mark{} || p.written > 0):
		p.changes, p.own = append(p.changes, write.Change), nil
	case write.Definition != nil && p.live != nil && (p.has(write.Definition) || p.written >= persistence):
		p.complete(write)
	case (fact.Deleting || !proto.Equal(write.Definition, fact.Definition)) && p.landedInPart(write):
		// No second try will tell whether Armada drops the rest, so the new spec must have its own.
		generation := p.own.Generation
		p.complete(write)
		p.own.Generation = generation
	}
}

func (p *planner) complete(write *logv1.ArmadaWrite) {
	p.adopt(write.Definition)
	write.Change.Differences = slices.DeleteFunc(write.Change.Differences, func(d *logv1.ArmadaDifference) bool {
		return slices.Contains(p.own.Dropped, d.Field)
	})
	if write.Change.Kind != Updated || len(write.Change.Differences) > 0 {
		p.changes = append(p.changes, write.Change)
	}
}

// landedInPart reports whether the queue shows something of the write, and contradicts none of it.
func (p *planner) landedInPart(write *logv1.ArmadaWrite) bool {
	if write.GetDefinition() == nil || p.live == nil {
		return false
	}
	live := fieldsOf(p.live)
	return slices.ContainsFunc(write.Change.Differences, func(d *logv1.ArmadaDifference) bool { return clip(live[d.Field]) == d.After }) &&
		!slices.ContainsFunc(p.departures(write.Definition), func(d *logv1.ArmadaDifference) bool { return d.After != "" })
}

// adopt takes the definition as applied, and what the queue lacks of it as dropped.
func (p *planner) adopt(d *logv1.ArmadaDefinition) {
	dropped := lacking(p.wanted(d), p.live)
	p.own.Applied, p.own.Generation, p.own.Dropped = d, p.holder.GetArmadaQueue().Generation, dropped
	p.own.Writing, p.own.Drift = nil, nil
}

// noteDrift compares the queue with what was applied. What an unconfirmed write explains is no drift.
func (p *planner) noteDrift() {
	if p.own.Applied == nil || p.own.Writing != nil && p.written > 0 {
		return
	}
	differences := p.departures(p.own.Applied)
	if writing := p.own.Writing.GetDefinition(); writing != nil && p.live != nil {
		written := fieldsOf(p.wanted(writing))
		differences = slices.DeleteFunc(differences, func(d *logv1.ArmadaDifference) bool {
			return d.After == written[d.Field] && !slices.ContainsFunc(p.own.Drift.GetDifferences(), func(known *logv1.ArmadaDifference) bool { return proto.Equal(known, d) })
		})
	}
	var drift *logv1.ArmadaChange
	switch {
	case p.live == nil:
		drift = newChange(Drifted, p.own.Namespace, compare(unmarked(p.wanted(p.own.Applied)), nil))
		drift.Missing, drift.Message = true, "The queue was deleted in Armada"
	case len(differences) > 0:
		drift = newChange(Drifted, p.own.Namespace, differences)
	}
	if drift != nil && !proto.Equal(drift, p.own.Drift) {
		p.changes = append(p.changes, drift)
	} else if drift == nil && p.own.Drift != nil {
		p.note(DriftEnded, "")
	}
	p.own.Drift = drift
}

// converge writes the spec if it is new, or if drift is to be repaired.
func (p *planner) converge() *logv1.ArmadaVerdict {
	fact := p.holder.GetArmadaQueue()
	changed := !proto.Equal(fact.Definition, p.own.Applied) || p.retries()
	switch {
	case p.has(fact.Definition):
		if p.own.Drift != nil {
			p.note(DriftEnded, "")
		}
		p.adopt(fact.Definition)
		if lost := p.lost(); len(lost) > 0 {
			return p.verdict(ReasonNotStored, "Armada accepts the queue but does not store these fields, so it may be too old for them: "+strings.Join(lost, ", "))
		}
		return p.verdict(ReasonSynced, "The queue in Armada matches the spec")
	case p.written >= persistence && p.live == nil:
		return p.verdict(ReasonArmadaError, "Armada accepts the queue, and then does not have it")
	case p.written >= persistence, !changed && p.own.Drift != nil && !fact.RepairDrift:
		p.own.Writing = nil
		return p.verdict(ReasonDrifted, Summarize(p.own.Drift))
	}
	p.step.Put = p.wanted(fact.Definition)
	// A write that has landed in part keeps its account of what there was before.
	begun := p.written > 0 || p.own.Applied == nil || p.landedInPart(p.own.Writing)
	if !begun || !proto.Equal(p.own.Writing.GetDefinition(), fact.Definition) {
		p.own.Writing = &logv1.ArmadaWrite{Definition: fact.Definition, Change: p.describeWrite(changed)}
	}
	return p.lastVerdict()
}

func (p *planner) describeWrite(changed bool) *logv1.ArmadaChange {
	kind := Updated
	switch {
	case !changed && p.own.Drift != nil:
		kind = Repaired
	case p.live == nil:
		kind = Created
	case p.own.Applied == nil && p.found.UID != p.own.Uid:
		kind = TakenOver
	}
	before, after := p.live, p.step.Put
	if kind != Repaired || p.live == nil {
		before, after = unmarked(before), unmarked(after)
	}
	change := newChange(kind, p.own.Namespace, compare(before, after))
	if kind == Repaired && p.live == nil {
		change.Missing, change.Message = true, "Created the queue again"
	}
	return change
}

// lost returns the spec's fields that Armada drops. Without the mark, the log alone knows the owner.
func (p *planner) lost() []string { return slices.DeleteFunc(slices.Clone(p.own.Dropped), isMarkField) }
