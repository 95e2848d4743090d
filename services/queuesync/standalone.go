package queuesync

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

// A Workload that has no job is started by one write to its status, which holds the stamp too.
// A stop may have to change its spec, so that is stamped in a patch first, and its status follows.

// longestMessage is the API's limit on a condition's.
const longestMessage = 32768

// standaloneStep returns the patch that must come before its status, or nil.
func standaloneStep(w *kueue.Workload, p *plan) *step {
	stamp := frameworks.StampOf(w)
	var s step
	switch {
	case isOver(w) || stamp.Epoch >= p.epoch:
		return nil
	case p.stopping(), p.stop != nil && p.epoch == p.kueueEpoch:
		stamp.Epoch, stamp.Stopped, stamp.DeactivatedGeneration = p.epoch, p.stop.Reason, 0
		if p.stop.Deactivating && (w.Spec.Active == nil || *w.Spec.Active) {
			stamp.DeactivatedGeneration = w.Generation + 1
		}
		s = step{patch: stamping(w, stamp), action: stops}
		if p.stop.Deactivating {
			// The stamp is written once, so this is too, and whoever reactivates it has the last word.
			s.patch.Set("/spec/active", false)
		}
	case p.reserved() && len(startStamp(p).String()) > longestMessage && proto.Equal(frameworks.DescribeWorkload(w).Demand, p.fact.Demand):
		s.patch = stamping(w, startStamp(p))
	default:
		return nil
	}
	// A start may be on its way into the status. Once that shows, an owner cannot dodge the stop by editing.
	if seen := frameworks.StampOf(w); !seen.Started() || seen.Epoch+1 != p.epoch {
		s.patch.Test("/metadata/resourceVersion", w.ResourceVersion)
	}
	return &s
}

func startStamp(p *plan) frameworks.Stamp { return frameworks.NewStartStamp(p.epoch, p.admission) }

func isOver(w *kueue.Workload) bool {
	return w.DeletionTimestamp != nil || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
}

// syncStandalone writes its status, which is as careful and as urgent as a job's start.
func (t *Term) syncStandalone(ctx context.Context, object *kueue.Workload, p *plan) error {
	if _, mirrorsJob := t.Jobs.ProjectionOf(object); mirrorsJob || p == nil || p.doomed || isOver(object) {
		return nil
	}
	fact, owned := frameworks.DescribeWorkload(object), metav1.GetControllerOfNoCopy(object) != nil
	if fact.StampEpoch > p.epoch || fact.StampEpoch < p.epoch && p.stop != nil || !proto.Equal(fact.Demand, p.fact.Demand) {
		return nil
	}
	next := object.DeepCopy()
	switch {
	case p.stopping() && owned && fact.Running && !neverAdmitted(object):
		// Its owner's controller stops the pods, and then clears the admission.
		setEvicted(next, p)
	case p.stopping():
		p.admission = nil
		setStatus(next, p)
	default:
		setStatus(next, p)
	}
	var does action
	if p.reserved() && fact.StampEpoch < p.epoch {
		// Not through setCondition, which would shorten it.
		stamped := condition(next, frameworks.StampCondition, true, state.Cause{Reason: kueue.WorkloadQuotaReserved}, time.Time{})
		stamped.Message = startStamp(p).String()
		if meta.SetStatusCondition(&next.Status.Conditions, stamped); p.starting() {
			does = starts
		}
	}
	ctx, span := t.begin(ctx, does, p)
	_, err := t.writeStatus(ctx, object, next, p)
	if t.finish(ctx, span, does, object, p, err); isRefusal(err, p) && p.reserved() && !fact.Running {
		return t.refuseStart(ctx, object, p, err)
	}
	return err
}

// neverAdmitted reports whether its owner cannot have started pods on the quota that it holds.
func neverAdmitted(w *kueue.Workload) bool {
	c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted)
	return c != nil && c.Status == metav1.ConditionFalse && c.Reason == unsatisfiedChecks
}
