package scheduler

import (
	"fmt"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// Obstacle is the kind of thing that keeps a workload waiting. The API publishes these names.
type Obstacle string

// The obstacles, in the order in which they are looked for.
const (
	Held                 Obstacle = "Held"
	LocalQueueMissing    Obstacle = "LocalQueueMissing"
	LocalQueueStopped    Obstacle = "LocalQueueStopped"
	ClusterQueueMissing  Obstacle = "ClusterQueueMissing"
	ClusterQueueInactive Obstacle = "ClusterQueueInactive"
	NamespaceNotSelected Obstacle = "NamespaceNotSelected"
	AwaitingVictims      Obstacle = "AwaitingVictims"
	NeverFits            Obstacle = "NeverFits"
	InsufficientQuota    Obstacle = "InsufficientQuota"
	QuotaKeptForOthers   Obstacle = "QuotaKeptForOthers"
	AwaitingKueue        Obstacle = "AwaitingKueue"
	AdmissionBlocked     Obstacle = "AdmissionBlocked"
	AwaitingTurn         Obstacle = "AwaitingTurn"
)

// Diagnosis is why a workload holds no quota, with the amounts. The zero value means that nothing is in its way.
type Diagnosis struct {
	Obstacle Obstacle
	state.Cause

	// The rest is set for NeverFits and InsufficientQuota, and is about the first pod set that finds no flavor.
	PodSet string
	Lacks  []Lack
	// Exclusions are the phrases of the message that are not about amounts.
	Exclusions []string
	// Restraint is a sentence, if one of Usher's own rules keeps it from preempting.
	Restraint string
}

// Lack is a need, with that of earlier pod sets, which exceeds what is Available.
type Lack struct {
	quota.Key
	Need, Available int64
}

// Diagnose is Explain in full. It also tells a workload that lacks quota from one that would
// not fit if nothing else ran, and then describes what stands in its way for ever.
func (e *Explainer) Diagnose(w *state.Workload) Diagnosis {
	d := e.explain(w, obstacles{everyGroup: true})
	if d.Obstacle == AwaitingTurn && w.Queue().ClusterQueue.Spec.StrictFifo && e.head(w.Queue().ClusterQueue) == w {
		return Diagnosis{}
	}
	if d.Obstacle != InsufficientQuota {
		return d
	}
	cq := w.Queue().ClusterQueue
	p := e.passOf(cq.Tree)
	why := obstacles{everyGroup: true}
	a := p.placer(w, cq.Tree.NewUsage())
	if a.why = &why; a.assign().grade != fits {
		d = why.diagnosis(NeverFits, "")
	}
	for i, lack := range d.Lacks {
		d.Lacks[i].Available = p.held.Available(cq.Node, lack.Key)
	}
	return d
}

func (e *Explainer) head(cq *state.ClusterQueue) *state.Workload {
	if e.heads[cq] == nil {
		for w := range Line(e.state, cq, e.state.Time) {
			e.heads[cq] = w
			break
		}
	}
	return e.heads[cq]
}

func inadmissible(obstacle Obstacle, format string, args ...any) Diagnosis {
	return Diagnosis{Obstacle: obstacle, Cause: state.Cause{Reason: state.ReasonInadmissible, Message: fmt.Sprintf(format, args...)}}
}

func pending(obstacle Obstacle, format string, args ...any) Diagnosis {
	return Diagnosis{Obstacle: obstacle, Cause: state.Cause{Reason: state.ReasonPending, Message: fmt.Sprintf(format, args...)}}
}
