package queues

import (
	"fmt"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// reviewOwner ends an ownership that the resources or the settings no longer support.
func (p *planner) reviewOwner() {
	switch owner := p.Resource(p.own.GetUid()); {
	case p.own == nil:
	case owner == nil:
		p.release("Left the queue in Armada, because its resource went without waiting for the finalizer")
	case p.Link.GetServer() == "": // a flag that was forgotten for a while should lose nothing
	case !p.honours(owner):
		p.release("Left the queue in Armada, because its namespace is no longer listed")
	case p.own.Server != p.Link.Server:
		p.release(fmt.Sprintf("Left the queue on %s, because --armada-url names another server", p.own.Server))
	}
}

// reviewQueue ends an ownership if what Armada has under the name is someone else's.
func (p *planner) reviewQueue() {
	if p.own == nil || p.Link.GetServer() == "" {
		return
	}
	// With no mark, a queue is ours only if we have reason to expect that of it.
	stranger := p.live != nil && p.found.UID != p.own.Uid && p.written == 0
	wasMarked := p.own.Drift == nil && !slices.Contains(p.own.Dropped, labelField(uidLabel))
	switch {
	case p.own.Applied == nil && p.found.UID != p.own.Uid && p.written == 0:
		p.own = nil // its first write has not landed, so it must qualify afresh
	case p.isForeign():
		p.displaced = p.own.Uid
		p.release("Cluster " + clip(p.found.Cluster) + " has taken the queue over")
	case stranger && (p.own.Drift.GetMissing() || p.own.Writing.GetChange().GetKind() == Deleted && wasMarked):
		p.displaced = p.own.Uid
		p.release("The queue was deleted, and someone else has made one of that name")
	}
}

// isDisplaced reports whether r has lost the queue since its spec was last edited. A takeover
// that stays in Git would otherwise seize each later queue, and two clusters would take turns.
func (p *planner) isDisplaced(r *logv1.Object) bool {
	last := p.Verdict(r.Uid)
	return r.Uid == p.displaced || last.GetDisplaced() && last.Generation == r.GetArmadaQueue().Generation
}

func (p *planner) isForeign() bool { return p.found.Cluster != "" && p.found.Cluster != p.Cluster }

func (p *planner) release(why string) {
	if p.own.Applied != nil {
		p.note(Released, why)
	}
	p.own = nil
}

// acquire makes the holder the owner, or says why not.
func (p *planner) acquire() (refusal *logv1.ArmadaVerdict) {
	fact := p.holder.GetArmadaQueue()
	last := p.Verdict(p.holder.Uid)
	// An orphan keeps its mark if Armada would not let us take that off.
	orphaned := last.GetReason() == ReasonDeleting && last.GetReleased()
	recognised := p.found.UID == p.holder.Uid && !p.isForeign() && !orphaned
	switch {
	case recognised:
	case fact.Deleting:
		return p.rivalVerdict(p.holder)
	case fact.Defect != "":
		return p.verdict(ReasonInvalidSpec, fact.Defect)
	case p.isForeign() && p.found.Cluster != fact.TakeOverFrom:
		return p.verdict(ReasonNotOwned, fmt.Sprintf("Another cluster manages the queue of this name, from its namespace %s. To take it over, set spec.takeOverFrom to %s",
			clip(p.found.Namespace), clip(p.found.Cluster)))
	case p.live != nil && !p.isForeign() && !fact.TakeOver:
		return p.verdict(ReasonNotOwned, "Armada already has a queue of this name. To overwrite it and manage it from here, set spec.takeOver to true")
	case p.live != nil && p.isDisplaced(p.holder):
		return p.verdict(ReasonNotOwned, "The queue has become someone else's since this spec was applied. To take it over again, make any edit to the spec")
	}
	p.own = &logv1.ArmadaOwnership{Namespace: p.holder.Namespace, Uid: p.holder.Uid, Server: p.Link.Server}
	if recognised {
		// What was applied is lost. Taking it to be the spec makes a difference drift, which obeys the policy.
		p.own.Applied, p.own.Generation = fact.Definition, fact.Generation
		p.note(TakenOver, "Recognised the queue by its labels")
	}
	return nil
}

// letGo deletes or orphans the queue of an owner that is being deleted.
func (p *planner) letGo() *logv1.ArmadaVerdict {
	switch {
	case p.live == nil:
		p.release("The queue was already gone")
	case p.deletes(p.holder):
		p.own.Writing = &logv1.ArmadaWrite{Change: newChange(Deleted, p.own.Namespace, compare(unmarked(p.live), nil))}
		p.step.Delete = true
	case p.found != Mark{}:
		p.own.Writing = &logv1.ArmadaWrite{Change: newChange(Released, p.own.Namespace, nil)}
		p.step.Put = unmarked(p.live)
	default:
		p.release("")
	}
	if p.own == nil {
		return p.rivalVerdict(p.holder)
	}
	return p.lastVerdict()
}
