package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// confirmTimeout bounds a direct request, which holds up all other facts.
const confirmTimeout = 5 * time.Second

// logged is what the log says of one object.
type logged struct {
	fact       *logv1.Object // nil if nothing
	firstSync  bool          // the log has never been synced
	epoch      uint64
	holdsQuota bool
	gone       bool // known to be deleted, and kept for its pods

	defers     bool // the cluster is Kueue's to schedule
	kueueEpoch uint64
	stopped    bool // its latest epoch is a stop
	admission  *logv1.Admission
	outdated   bool
}

func (t *Term) logged(uid string) (was logged) {
	t.log.Read(func(s *state.State) {
		was = logged{fact: s.Object(uid), firstSync: s.Synced == 0, defers: s.Defers()}
		if w := s.Workload(uid); w != nil {
			was.epoch, was.holdsQuota, was.gone = w.Epoch, w.Reservation != nil, w.Gone
			if was.kueueEpoch, was.stopped = w.KueueEpoch, w.Stop != nil; was.holdsQuota {
				was.admission, was.outdated = w.Reservation.Admission, w.Reservation.Outdated()
			}
		}
	})
	return was
}

// difference returns the events that bring the log up to date about one object.
func (t *Term) difference(ctx context.Context, c change) ([]*logv1.Event, error) {
	if c.kind == state.KindFramework {
		return t.frameworkDifference(c.uid), nil
	}
	if c.kind == state.KindArmadaCRD {
		return t.armadaCRDDifference(), nil
	}
	if c.kind == kindPods {
		return t.podsDifference(ctx, podgroup.Key(c.uid))
	}
	object, fact := t.cluster.sources[c.kind].look(c.uid)
	was := t.logged(c.uid)
	if w, ok := object.(*kueue.Workload); ok && was.defers {
		t.noticeKueue(w)
	} else if ok {
		t.noticeReservation(w)
	}
	switch {
	case t.cluster.gates(was.fact):
		t.backlog.add(podsChange(podgroup.KeyOfFact(was.fact)))
		return nil, nil
	case was.fact != nil && state.KindOf(was.fact) != c.kind:
		return nil, nil // a pod's label names something that is no job
	case object == nil && !was.gone && t.cluster.disabled(was.fact):
		return t.abandonment(was)
	case object == nil, object.GetDeletionTimestamp() != nil && (c.kind == state.KindJob || fact.GetWorkload() != nil):
		// A workload that is being deleted is not started any more, whatever holds it back.
		return t.deletion(ctx, c, object, was)
	case fact == nil:
		return withdrawal(object, was), nil
	case freesQuota(object, fact.GetWorkload(), was):
		pod, err := t.livePod(fact)
		if err != nil {
			return nil, err
		}
		fact.GetWorkload().Draining = pod != nil
	}

	var events []*logv1.Event
	if isCustom(was.fact) && was.fact.Version == standInVersion {
		// Its demand would seem to have changed, so it is adopted afresh, as the first sync would have.
		events, was = withdrawn(was.fact), logged{firstSync: true, defers: was.defers}
	}
	if job, ok := object.(frameworks.Job); ok {
		t.inherit(job, fact.GetWorkload(), was)
	}
	if job, ok := object.(*frameworks.Custom); ok {
		keepDemand(job, fact.GetWorkload(), was)
	}
	if c.kind == state.KindArmadaQueue {
		queues.NoticePruning(fact.GetArmadaQueue(), was.fact.GetArmadaQueue())
	}

	if t.isNews(fact, was) {
		events = append(events, observed(fact))
	}
	if adopted := t.adoption(object, fact.GetWorkload(), was); adopted != nil {
		events = append(events, adoptionEvent(adopted))
	}
	if lq, ok := object.(*kueue.LocalQueue); ok && was.firstSync {
		if usage := usageInStatus(lq); usage != nil {
			events = append(events, &logv1.Event{Kind: &logv1.Event_UsageAdopted{UsageAdopted: usage}})
		}
	}
	return events, nil
}

// freesQuota reports whether a fact about a job would complete its stop.
func freesQuota(object metav1.Object, fact *logv1.Workload, was logged) bool {
	if fact.GetFramework() == "" || fact.Running || fact.Draining || fact.StampEpoch < was.epoch {
		return false
	}
	stamp := frameworks.StampOf(object)
	return stamp.Stopped != "" && stamp.HasAdmission() && (was.holdsQuota || stamp.Epoch > was.epoch)
}

// isNews gives the fact its turn, and reports whether it would change the fold.
func (t *Term) isNews(fact *logv1.Object, was logged) (news bool) {
	if sameState(was.fact, fact) {
		return false
	}
	t.log.Read(func(s *state.State) {
		fact.Turn = s.NextTurn(fact.Uid, fact.Version)
		news = s.IsNews(fact)
	})
	return news
}

func observed(fact *logv1.Object) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Observed{Observed: fact}}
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
	if job, ok := object.(frameworks.Job); ok && was.holdsQuota {
		if now := job.Describe(); now.StampEpoch < was.epoch && now.Finished == nil && proto.Equal(now.Demand, was.fact.GetWorkload().GetDemand()) {
			return nil
		}
	}
	if object.GetResourceVersion() == was.fact.Version {
		return withdrawn(was.fact)
	}
	return gone(&logv1.Gone{Uid: was.fact.Uid, Version: object.GetResourceVersion()})
}

// deletion withdraws an object that is being deleted, or is not cached at all.
func (t *Term) deletion(ctx context.Context, c change, object metav1.Object, was logged) ([]*logv1.Event, error) {
	if was.fact == nil {
		return nil, nil
	}
	if object == nil && !c.deleted && !was.gone {
		// The last leader's cache may have been ahead of ours.
		if exists, err := t.exists(ctx, was.fact); errors.Is(err, catalog.ErrUnseen) {
			return nil, nil // we come back when that may have changed
		} else if exists || err != nil {
			return nil, err
		}
	}
	var podsRemain bool
	var start frameworks.Stamp
	if w, ok := object.(*kueue.Workload); ok {
		podsRemain, start = ownerRunsPods(w), frameworks.StampOf(w)
	} else if c.kind == state.KindJob {
		pod := t.cluster.cachedPod(was.fact)
		// One that waits may have been started by a decision that we have yet to fold.
		if was.holdsQuota || was.fact.GetWorkload().GetFinished() == nil {
			var err error
			if pod, err = t.livePod(was.fact); err != nil {
				return nil, err
			}
		}
		podsRemain, start = pod != nil || mayMakePods(object), t.lostStart(pod)
	}
	if adopted := adoptionOf(c.uid, start); podsRemain && !was.gone && start.Epoch > was.epoch {
		return append([]*logv1.Event{adoptionEvent(adopted)}, gone(&logv1.Gone{Uid: c.uid, PodsRemain: true})...), nil
	}
	if podsRemain && was.gone {
		return nil, nil
	}
	return gone(&logv1.Gone{Uid: c.uid, PodsRemain: podsRemain}), nil
}

// exists asks the API server about an object that is not cached.
func (t *Term) exists(ctx context.Context, o *logv1.Object) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	kind := state.KindOf(o)
	exists, err := t.cluster.sources[kind].exists(ctx, o)
	switch {
	case exists:
		t.lookAgain(objectKey{kind, o.Uid})
	case err != nil && (isCustom(o) || kind == state.KindArmadaQueue) && !errors.Is(err, catalog.ErrUnseen):
		// An error would fail the sync, and so hold up every other framework.
		t.logger.Warn("cannot confirm a deletion; trying again", "kind", cmp.Or(o.GetWorkload().GetFramework(), string(kind)), "uid", o.Uid, "error", err)
		t.lookAgain(objectKey{kind, o.Uid})
		return false, catalog.ErrUnseen
	}
	return exists, err
}

// lookAgain is for an answer that came from the API server, and that the cache lacks. No
// event may tell of its end: a cache that lists afresh never shows what came and went.
func (t *Term) lookAgain(key objectKey) { t.postponed.add(change{objectKey: key}) }

// mayMakePods reports whether a job that is being deleted can go on running. The Job controller
// stops at once, but the children of other kinds last as long as a finalizer holds their owner.
func mayMakePods(object metav1.Object) bool {
	job, ok := object.(*frameworks.Custom)
	return ok && !job.Suspended() && !job.Reading().Finished
}

// ownerRunsPods reports whether a standalone Workload that is being deleted still needs
// its quota. Its owner's controller gives up the admission once the pods have ended.
func ownerRunsPods(w *kueue.Workload) bool {
	return metav1.GetControllerOfNoCopy(w) != nil && w.Status.Admission != nil && frameworks.DescribeWorkload(w).Finished == nil
}
