package ingest

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// confirmTimeout bounds a direct request, which holds up all other facts.
const confirmTimeout = 5 * time.Second

// logged is what the log says of one object.
type logged struct {
	fact       *logv1.Object // nil if nothing
	news       bool          // the fold would accept the cached version
	firstSync  bool          // the log has never been synced
	epoch      uint64
	holdsQuota bool
	gone       bool // known to be deleted, and kept for its pods
}

// difference returns the events that bring the log up to date about one object.
func (t *Term) difference(ctx context.Context, c change) ([]*logv1.Event, error) {
	object, fact := t.cluster.sources[c.kind].look(c.uid)
	var was logged
	t.log.Read(func(s *state.State) {
		if fact != nil {
			fact.Turn = s.TurnToReturn(fact.Uid, fact.Version)
		}
		was = logged{fact: s.Object(c.uid), news: fact != nil && s.IsNews(fact), firstSync: s.Synced == 0}
		if w := s.Workload(c.uid); w != nil {
			was.epoch, was.holdsQuota, was.gone = w.Epoch, w.Reservation != nil, w.Gone
		}
	})
	switch {
	case was.fact != nil && state.KindOf(was.fact) != c.kind:
		return nil, nil // a pod's label names something that is no Job
	case object == nil, object.GetDeletionTimestamp() != nil && (c.kind == state.KindJob || fact.GetWorkload() != nil):
		// A workload that is being deleted starts no more pods, whatever holds it back.
		return t.deletion(ctx, c, object, was)
	case fact == nil:
		return withdrawal(object, was), nil
	case was.holdsQuota && looksStopped(fact.GetWorkload()) && t.cluster.seesPods(fact):
		// A Job's status trails its newest pods. This fact would free their quota, so
		// it waits for the last of them to end, which brings us back.
		return nil, nil
	}

	var events []*logv1.Event
	if was.news && !sameState(was.fact, fact) {
		events = append(events, &logv1.Event{Kind: &logv1.Event_Observed{Observed: fact}})
	}
	if adopted := t.adoption(object, fact.GetWorkload(), was); adopted != nil {
		events = append(events, &logv1.Event{Kind: &logv1.Event_Adopted{Adopted: adopted}})
	}
	if lq, ok := object.(*kueue.LocalQueue); ok && was.firstSync {
		if usage := usageInStatus(lq); usage != nil {
			events = append(events, &logv1.Event{Kind: &logv1.Event_UsageAdopted{UsageAdopted: usage}})
		}
	}
	return events, nil
}

func looksStopped(w *logv1.Workload) bool {
	return w.GetFramework() != "" && !w.Running && !w.Draining
}

func sameState(old, fact *logv1.Object) bool {
	return old != nil && proto.Equal(&logv1.Object{Kind: old.Kind}, &logv1.Object{Kind: fact.Kind})
}

func gone(e *logv1.Gone) []*logv1.Event { return []*logv1.Event{{Kind: &logv1.Event_Gone{Gone: e}}} }

// withdrawal takes out of the log an object that exists, but no longer concerns Usher.
func withdrawal(object metav1.Object, was logged) []*logv1.Event {
	if was.fact == nil || state.CompareVersions(object.GetResourceVersion(), was.fact.Version) < 0 {
		return nil
	}
	// A start cannot test the namespace's labels, so one that is on its way will land.
	if job, ok := object.(*batchv1.Job); ok && was.holdsQuota {
		if now := frameworks.DescribeJob(job); now.StampEpoch < was.epoch && now.Finished == nil && proto.Equal(now.Demand, was.fact.GetWorkload().GetDemand()) {
			return nil
		}
	}
	e := &logv1.Gone{Uid: was.fact.Uid, Version: object.GetResourceVersion()}
	if e.Version == was.fact.Version {
		e.Turn = was.fact.Turn + 1
	}
	return gone(e)
}

// deletion withdraws an object that is being deleted, or is not cached at all.
func (t *Term) deletion(ctx context.Context, c change, object metav1.Object, was logged) (_ []*logv1.Event, err error) {
	if was.fact == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if object == nil && !c.deleted && !was.gone {
		// The last leader's cache may have been ahead of ours.
		if exists, err := t.cluster.sources[c.kind].exists(ctx, was.fact); exists || err != nil {
			return nil, err
		}
	}
	var podsRemain bool
	if w, ok := object.(*kueue.Workload); ok {
		podsRemain = was.holdsQuota && ownerRunsPods(w)
	} else if was.holdsQuota && c.kind == state.KindJob {
		if podsRemain, err = t.cluster.hasPods(ctx, was.fact); err != nil {
			return nil, err
		}
	}
	if podsRemain && was.gone {
		return nil, nil
	}
	return gone(&logv1.Gone{Uid: c.uid, PodsRemain: podsRemain}), nil
}

// ownerRunsPods reports whether a standalone Workload that is being deleted still needs
// its quota. Its owner's controller gives up the admission once the pods have ended.
func ownerRunsPods(w *kueue.Workload) bool {
	return metav1.GetControllerOfNoCopy(w) != nil && w.Status.Admission != nil && frameworks.DescribeWorkload(w).Finished == nil
}
