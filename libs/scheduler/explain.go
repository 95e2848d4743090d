package scheduler

import (
	"slices"
	"strings"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// Explain says why a workload holds no quota. It returns nil for one that does,
// has finished, or fits and is about to be admitted. Under StrictFIFO it does not
// look at the line, so it says of any workload that fits that it waits its turn.
//
// Messages leave out amounts that move with every admission: they are written to
// each waiting Workload's status, and rewritten whenever they change.
func Explain(s *state.State, w *state.Workload) *state.Cause { return NewExplainer(s).Explain(w) }

// Explainer is Explain for many workloads of one state. It looks at each tree once.
type Explainer struct {
	state *state.State
	// fresh has not been played. rested has, and is nil if that decided anything.
	fresh, rested map[*state.Tree]*pass
	heads         map[*state.ClusterQueue]*state.Workload
}

// NewExplainer returns one that is valid until s next changes.
func NewExplainer(s *state.State) *Explainer {
	return &Explainer{state: s, fresh: map[*state.Tree]*pass{}, rested: map[*state.Tree]*pass{}, heads: map[*state.ClusterQueue]*state.Workload{}}
}

func (e *Explainer) passOf(tree *state.Tree) *pass {
	if e.fresh[tree] == nil {
		e.fresh[tree] = newPass(e.state, tree, e.state.Time)
	}
	return e.fresh[tree]
}

// Usage returns what a tree's workloads hold. The caller must not change it.
func (e *Explainer) Usage(tree *state.Tree) *quota.Usage { return e.passOf(tree).held }

// Standing returns what a node is compared with its siblings by, if its tree has fair sharing.
func (e *Explainer) Standing(tree *state.Tree, node *quota.Node) (value float64, ranked bool) {
	switch p := e.passOf(tree); {
	case node.Parent == nil:
	case tree.UsageBased:
		return p.score(node), true
	case p.byShare():
		return p.held.Share(node).Weighted(), true
	}
	return 0, false
}

// Explain is as the function of that name.
func (e *Explainer) Explain(w *state.Workload) *state.Cause {
	if d := e.explain(w, obstacles{}); d.Obstacle != "" {
		return &d.Cause
	}
	return nil
}

func (e *Explainer) explain(w *state.Workload, why obstacles) Diagnosis {
	switch {
	case w.Held != nil:
		return Diagnosis{Obstacle: Held, Cause: *w.Held}
	case !w.Waiting():
		return Diagnosis{}
	}
	lq := w.Queue()
	cq := lq.ClusterQueue
	switch {
	case lq.Name == "":
		return inadmissible(LocalQueueMissing, "The workload names no LocalQueue")
	case lq.Spec == nil:
		return inadmissible(LocalQueueMissing, "LocalQueue %s doesn't exist", lq.Name)
	case lq.Stopped():
		return inadmissible(LocalQueueStopped, "LocalQueue %s is stopped", lq.Name)
	case cq.Name == "":
		return inadmissible(ClusterQueueMissing, "LocalQueue %s names no ClusterQueue", lq.Name)
	case cq.Spec == nil:
		return inadmissible(ClusterQueueMissing, "ClusterQueue %s doesn't exist", cq.Name)
	case cq.Inactive != nil:
		return inadmissible(ClusterQueueInactive, "ClusterQueue %s is inactive: %s", cq.Name, cq.Inactive.Message)
	case cq.Spec.NamespaceSelector == nil:
		return pending(NamespaceNotSelected, "ClusterQueue %s has no namespaceSelector and so admits from no namespace; {} selects them all", cq.Name)
	case !lq.Selected:
		return pending(NamespaceNotSelected, "The workload's namespace doesn't match the namespaceSelector of ClusterQueue %s", cq.Name)
	}
	if d := e.whyNoQuota(w, cq.Tree, why); d.Obstacle != "" {
		return d
	}
	switch {
	case e.state.Defers():
		return pending(AwaitingKueue, "The workload fits, and waits for Kueue. %s", e.state.Deference())
	case e.state.Blocker() != nil:
		return Diagnosis{Obstacle: AdmissionBlocked, Cause: state.Cause{
			Reason: "Waiting", Message: "The workload fits, and waits for the pods of every workload with quota to be ready (blockAdmission)",
		}}
	case cq.Spec.StrictFifo:
		return pending(AwaitingTurn, "The workload fits, and waits for those ahead of it because ClusterQueue %s is StrictFIFO", cq.Name)
	}
	return Diagnosis{}
}

func (e *Explainer) whyNoQuota(w *state.Workload, tree *state.Tree, why obstacles) Diagnosis {
	p := e.passOf(tree)
	if n := p.claimOf(w); n != nil {
		if p.held.Fits(n.queue.Node, n.amounts) {
			return Diagnosis{}
		}
		return pending(AwaitingVictims, "Quota is held for the workload, which waits for those that it preempted to stop")
	}
	a := p.placer(w, p.held)
	a.why = &why
	n := a.assign()
	if n.grade != fits {
		return why.diagnosis(InsufficientQuota, p.whyNoVictims(w))
	}
	if _, played := e.rested[tree]; !played {
		e.rested[tree] = playToRest(e.state, tree)
	}
	if rested := e.rested[tree]; rested != nil {
		return rested.whoKeeps(n)
	}
	return Diagnosis{}
}

// playToRest returns a pass that had nothing to decide, with all that it set aside booked.
func playToRest(s *state.State, tree *state.Tree) *pass {
	p := newPass(s, tree, s.Time)
	for event := range p.decisions {
		if event.GetParked() == nil {
			return nil
		}
	}
	for _, n := range p.keepers {
		p.planned.Add(n.queue.Node, n.amounts)
	}
	return p
}

// whyNoVictims returns a sentence if one of Usher's own rules keeps w from preempting.
func (p *pass) whyNoVictims(w *state.Workload) string {
	switch {
	case !preempts(w.Queue().ClusterQueue):
	case p.spent(w) && p.state.CoolingOff(w):
		return "It has preempted repeatedly, and must wait for up to an hour before it may again"
	case p.spent(w):
		return "It has preempted once already, and may again when another workload of its cohort arrives or ends"
	case p.shields && !p.nominate(w, nil).viable() && p.whenUnshielded(w) != nil:
		return "It can preempt once its victims have had their minimum runtime"
	}
	return ""
}

// whoKeeps names those for whom the unused quota that n would take is held.
func (p *pass) whoKeeps(n *nominee) Diagnosis {
	a := p.placer(n.Workload, nil)
	if a.judge = p.judgeFit; n.queue.Spec.StrictFifo && a.assign().grade == fits {
		return Diagnosis{} // it only waits its turn
	}
	var names []string
	note := func(keeper *nominee, why string) {
		overlaps := slices.ContainsFunc(n.amounts.Keys(), func(key quota.Key) bool { return keeper.amounts[key] > 0 })
		name := keeper.NamedTo(n.Workload) + ", which " + why
		if overlaps && keeper.Workload != n.Workload && len(names) < 3 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, claim := range p.claims {
		note(claim, "waits for evicted workloads to stop")
	}
	for _, r := range p.reserves {
		if p.overdue(r.Workload) {
			note(r.nominee, "has waited for longer than usher.dev/reserve-after")
		} else {
			note(r.nominee, "waits for its victims' minimum runtime to end")
		}
	}
	for _, keeper := range p.keepers {
		if keeper.queue != n.queue {
			note(keeper, "heads another StrictFIFO queue and could not take it back")
		}
	}
	switch {
	case len(names) > 0:
		return pending(QuotaKeptForOthers, "The unused quota that the workload needs is held for %s", strings.Join(names, "; and for "))
	case n.queue.Spec.StrictFifo:
		return Diagnosis{}
	}
	return pending(AwaitingTurn, "The workload fits the unused quota, but others in its cohort go first")
}
