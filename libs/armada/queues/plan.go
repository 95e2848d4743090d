package queues

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/frameworks"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Step is what to do next: log the report, and then make the write, if there is either.
type Step struct {
	// Report is nil if it would tell the log nothing.
	Report *logv1.ArmadaReported
	Put    *armadapb.Queue
	Delete bool
}

// Writes reports whether the step changes Armada, after which there is another.
func (s Step) Writes() bool { return s.Put != nil || s.Delete }

// Plan takes what Armada has just answered, which is nil if it has no such queue, and how
// many writes it has accepted since the resources were read.
func (s Situation) Plan(live *armadapb.Queue, written int) Step {
	p := s.newPlanner()
	p.live, p.found, p.written = live, MarkOf(live), written
	p.reviewOwner()
	p.reviewQueue()

	var verdict *logv1.ArmadaVerdict
	if p.holder = s.holder(p.own.GetUid(), p.found.UID); p.holder != nil {
		verdict = p.serveHolder()
	}
	return p.finish(func(r *logv1.Object) *logv1.ArmadaVerdict {
		if r != p.holder {
			return p.rivalVerdict(r)
		}
		if verdict != nil {
			verdict.Released = p.own == nil
		}
		return verdict
	})
}

// Failed returns the step that reports a failed call. It has no write.
func (s Situation) Failed(err error) Step {
	p := s.newPlanner()
	p.reviewOwner()
	// An Armada that is gone for good must not hold on to resources that want nothing of it.
	if owner := s.Resource(p.own.GetUid()); owner.GetArmadaQueue().GetDeleting() && !s.deletes(owner) {
		p.release("Left the queue in Armada, but could not take Usher's labels off it")
	}
	p.holder = s.holder(p.own.GetUid(), "")
	return p.finish(func(r *logv1.Object) *logv1.ArmadaVerdict {
		fact, last := r.GetArmadaQueue(), s.Verdict(r.Uid)
		// With no owner in the log, only Armada can say that the queue is not r's to delete.
		if r != p.holder && (p.own != nil || fact.Deleting && !s.deletes(r)) {
			return p.rivalVerdict(r)
		}
		// The call may have been for a namesake's sake.
		if last.GetReason() == ReasonSynced && last.Generation == fact.Generation && p.own != nil && p.own.Writing == nil && p.own.Drift == nil {
			return proto.CloneOf(last)
		}
		verdict := newVerdict(r, ReasonArmadaError, frameworks.Shorten(err.Error()))
		if fact.Defect != "" && !fact.Deleting {
			verdict.Reason, verdict.Message = ReasonInvalidSpec, fact.Defect
		} else if SameProblem(last.GetMessage(), verdict.Message) {
			verdict.Message = last.GetMessage()
		}
		return verdict
	})
}

// planner is one step in the making.
type planner struct {
	Situation
	live    *armadapb.Queue
	found   Mark // on live
	written int

	// displaced is the UID of an owner that this step finds to have lost the queue.
	displaced string

	holder  *logv1.Object
	own     *logv1.ArmadaOwnership // a copy, or nil
	changes []*logv1.ArmadaChange
	step    Step
}

func (s Situation) newPlanner() *planner {
	return &planner{Situation: s, own: proto.CloneOf(s.Standing.GetOwnership())}
}

// serveHolder returns nil while the first write is under way.
func (p *planner) serveHolder() *logv1.ArmadaVerdict {
	fact := p.holder.GetArmadaQueue()
	if p.own == nil {
		if refusal := p.acquire(); refusal != nil {
			return refusal
		}
	}
	if p.confirm(); p.own == nil {
		return p.rivalVerdict(p.holder)
	}
	p.noteDrift()
	switch {
	case fact.Deleting:
		return p.letGo()
	case fact.Defect != "":
		return p.verdict(ReasonInvalidSpec, fact.Defect)
	}
	return p.converge()
}

func (p *planner) verdict(reason, message string) *logv1.ArmadaVerdict {
	return newVerdict(p.holder, reason, frameworks.Shorten(message))
}

// lastVerdict stands while a write is under way, so that retries add nothing to the log.
func (p *planner) lastVerdict() *logv1.ArmadaVerdict { return proto.CloneOf(p.Verdict(p.holder.Uid)) }

// rivalVerdict is for a resource that does not have the name.
func (p *planner) rivalVerdict(r *logv1.Object) *logv1.ArmadaVerdict {
	verdict := newVerdict(r, ReasonDeleting, "Usher has nothing more to do for it")
	if !r.GetArmadaQueue().Deleting {
		verdict.Reason = ReasonNameTaken
		verdict.Message = fmt.Sprintf("The Queue in namespace %s had this name first, and Armada's names are not namespaced", p.holder.Namespace)
	}
	verdict.Released = true
	return verdict
}

func (p *planner) note(kind logv1.ArmadaChangeKind, message string) {
	p.changes = append(p.changes, &logv1.ArmadaChange{Kind: kind, Namespace: p.own.Namespace, Message: message})
}

func (p *planner) finish(judge func(*logv1.Object) *logv1.ArmadaVerdict) Step {
	standing := &logv1.ArmadaStanding{Name: p.Name, Ownership: p.own}
	for _, r := range p.honoured() {
		if verdict := judge(r); verdict != nil {
			verdict.Displaced = r.Uid != p.own.GetUid() && p.isDisplaced(r)
			standing.Verdicts = append(standing.Verdicts, verdict)
		}
	}
	last := p.Standing
	if last == nil {
		last = &logv1.ArmadaStanding{Name: p.Name}
	}
	if len(p.changes) > 0 || !proto.Equal(standing, last) {
		p.step.Report = &logv1.ArmadaReported{Standing: standing, Changes: p.changes}
	}
	return p.step
}
