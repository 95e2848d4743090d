package queues

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/state"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Claim is one resource as the cluster has it, as a file proposes it, or both.
type Claim struct{ Current, Proposed *Queue }

// Outcome is what would become of a Claim.
type Outcome struct {
	Namespace string
	// Change is the write that would be made, or else drift that would stay, or nil.
	Change *logv1.ArmadaChange
	// Verdict is nil if there would be a write.
	Verdict *logv1.ArmadaVerdict
}

// Preview returns what queue-sync would make of the claims to one name. It has no log, so a
// finalizer stands for ownership. With no cluster ID, so does a Mark of the claim's namespace.
func Preview(name string, claims []Claim, live *armadapb.Queue, link *logv1.ArmadaLink, cluster string) (outcomes []Outcome) {
	s := Situation{ArmadaQueue: state.ArmadaQueue{Name: name, Standing: &logv1.ArmadaStanding{Name: name}}, Link: link, Cluster: cluster}
	for _, claim := range claims {
		resource := claim.resource()
		s.Resources = append(s.Resources, resource)
		own := &logv1.ArmadaOwnership{Namespace: resource.Namespace, Uid: resource.Uid, Server: link.Server, Applied: &logv1.ArmadaDefinition{}}
		switch mark := MarkOf(live); {
		case cluster == "" && mark.Namespace == resource.Namespace:
			s.Cluster, s.Standing.Ownership = mark.Cluster, own
		case claim.Current != nil && slices.Contains(claim.Current.Finalizers, Finalizer):
			s.Standing.Ownership = own
			claim.recall(own, live)
		}
	}
	slices.SortFunc(s.Resources, state.CompareArmadaResources)

	step := s.Plan(live, 0)
	if step.Report != nil {
		s.Standing = step.Report.Standing
	}
	for _, resource := range s.Resources {
		outcome := Outcome{Namespace: resource.Namespace, Verdict: s.VerdictOn(resource)}
		if own := s.Standing.Ownership; own.GetUid() == resource.Uid && step.Writes() {
			outcome.Change, outcome.Verdict = own.Writing.Change, nil
		} else if own.GetUid() == resource.Uid && outcome.Verdict.GetReason() == ReasonDrifted {
			outcome.Change = own.Drift
		}
		// An Armada that stores no labels would seem to have lost every Mark.
		if change := outcome.Change; change != nil {
			change.Differences = slices.DeleteFunc(change.Differences, func(d *logv1.ArmadaDifference) bool { return isMarkField(d.Field) })
			if len(change.Differences) == 0 && change.Kind != TakenOver && change.Kind != Released {
				outcome.Change, outcome.Verdict = nil, newVerdict(resource, ReasonSynced, "")
			}
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

// resource returns the fact that ingest would log.
func (c Claim) resource() *logv1.Object {
	var q Queue
	if c.Current == nil {
		q.Name, q.Namespace = c.Proposed.Name, c.Proposed.Namespace
		q.UID, q.CreationTimestamp = types.UID("new in "+q.Namespace), metav1.Unix(math.MaxUint32, 0)
	} else {
		q = *c.Current
	}
	if c.Proposed != nil {
		q.Spec = c.Proposed.Spec
	}
	return &logv1.Object{
		Uid: string(q.UID), Namespace: q.Namespace, Name: q.Name, Version: cmp.Or(q.ResourceVersion, "1"),
		Kind: &logv1.Object_ArmadaQueue{ArmadaQueue: Describe(&q)},
	}
}

// recall fills in what the owner's status shows to have been applied.
func (c Claim) recall(own *logv1.ArmadaOwnership, live *armadapb.Queue) {
	ready := meta.FindStatusCondition(c.Current.Status.Conditions, ConditionReady)
	applied := Describe(c.Current).Definition
	if ready == nil || ready.ObservedGeneration != c.Current.Generation || applied == nil {
		return
	}
	if ready.Reason == ReasonSynced || ready.Reason == ReasonDrifted || ready.Reason == ReasonNotStored {
		own.Applied, own.Generation = applied, c.Current.Generation
	}
	if ready.Reason == ReasonNotStored && live != nil {
		own.Dropped = lacking(overlay(live, applied, nil, MarkOf(live)), live)
	}
}
