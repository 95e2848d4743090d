package queuesync

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// SweepPeriod is how often queue status and reasons for waiting are refreshed.
const SweepPeriod = time.Second

// swept is what the last sweep saw.
type swept struct {
	sequence uint64
	policy   *logv1.Policy
	blocked  bool
}

// Sweep finds the status that the log has outdated since the last sweep. However many
// admissions a queue saw meanwhile, it gets one write.
func (t *Term) Sweep() {
	last := t.swept
	t.log.Read(func(s *state.State) {
		t.swept = swept{s.Sequence, s.Policy, s.Blocker() != nil}
		if t.sweepAccess(s); last.sequence == 0 {
			t.sweepPodGroups(s)
		}
		explainer := scheduler.NewExplainer(s)
		changed := map[*state.Tree]bool{}
		for tree := range s.Trees() {
			changed[tree] = tree.Changed() > last.sequence || s.Vouched > last.sequence && slices.ContainsFunc(tree.Queues, (*state.ClusterQueue).Reserves)
		}
		outdated := func(lq *state.LocalQueue) bool {
			cq := lq.ClusterQueue
			return lq.Changed > last.sequence || cq != nil && (cq.Changed > last.sequence || changed[cq.Tree] || t.swept.blocked != last.blocked)
		}
		for cq := range s.ClusterQueues() {
			if cq.Changed > last.sequence {
				t.work.Queues.Add(state.Name{Kind: state.KindClusterQueue, Name: cq.Name})
			}
		}
		for _, cohort := range t.Cohorts.List() {
			// A tree that has lost its last queue is no longer among those that can change.
			if tree, _ := s.Cohort(cohort.Name); changed[tree] || s.Sequence > last.sequence && (tree == nil || len(tree.Queues) == 0) {
				t.work.Queues.Add(state.Name{Kind: state.KindCohort, Name: cohort.Name})
			}
		}
		for lq := range s.LocalQueues() {
			if lq.Changed > last.sequence || usageIsDue(s, lq, t.LocalQueues.Get(lq.Namespace, lq.Name)) {
				t.work.Queues.Add(localQueueName(lq.Namespace, lq.Name))
			}
			if outdated(lq) {
				t.sweepReasons(explainer, lq, lq.Changed > last.sequence)
			}
		}
	})
	// Retention and PodsReady follow the policy, and no workload changes with it.
	if last.sequence > 0 && !proto.Equal(last.policy, t.swept.policy) {
		for _, w := range t.Workloads.List() {
			t.work.Statuses.Add(t.keyOfObject(w))
		}
	}
	t.routineEvents.ForgetIdle(time.Now())
	sweepDeletions(t, state.KindFlavor, t.Flavors)
	sweepDeletions(t, state.KindAdmissionCheck, t.AdmissionChecks)
}

// sweepReasons looks at each waiting workload only if the line or one of its reasons has
// changed. Most changes in a cohort leave most of its lines as they were.
func (t *Term) sweepReasons(explainer *scheduler.Explainer, lq *state.LocalQueue, lineChanged bool) {
	var reasons []string // one for each shape
	for shape := range lq.Shapes() {
		reasons = append(reasons, reasonOfShape(explainer, shape))
	}
	if lq.Spec != nil {
		last, known := t.reasons.Swap(localQueueName(lq.Namespace, lq.Name), reasons)
		if known && !lineChanged && slices.Equal(last.([]string), reasons) {
			return
		}
	}
	for shape := range lq.Shapes() {
		cursor := shape.Cursor()
		for more := true; more; more = cursor.Next() {
			if w := cursor.Item(); w.Claimed == 0 {
				t.checkReason(w, reasons[0])
			} else {
				t.checkReason(w, reasonOf(explainer, w))
				t.forgetReasons(lq.Namespace, lq.Name)
			}
		}
		reasons = reasons[1:]
	}
}

// forgetReasons is for when a Workload may be given one that no sweep has seen.
func (t *Term) forgetReasons(namespace, queue string) {
	t.reasons.Delete(localQueueName(namespace, queue))
}

// reasonOfShape holds for all its workloads but those that have preempted others.
func reasonOfShape(explainer *scheduler.Explainer, shape *state.Shape) string {
	cursor := shape.Cursor()
	for more := true; more; more = cursor.Next() {
		if w := cursor.Item(); w.Claimed == 0 {
			return reasonOf(explainer, w)
		}
	}
	return ""
}

// reasonOf returns a waiting workload's message, which is empty if it is about to be admitted.
func reasonOf(explainer *scheduler.Explainer, w *state.Workload) string {
	if why := explainer.Explain(w); why != nil {
		return frameworks.Shorten(why.Message)
	}
	return ""
}

func (t *Term) checkReason(w *state.Workload, reason string) {
	if reason == "" {
		return
	}
	key := keyOf(w)
	object := t.Workloads.Get(key.Namespace, key.Name)
	if object == nil {
		return // it will have the current reason when it is created
	}
	if c := meta.FindStatusCondition(object.Status.Conditions, kueue.WorkloadQuotaReserved); c == nil || c.Message != reason {
		t.work.Statuses.Add(key)
	}
}

func localQueueName(namespace, name string) state.Name {
	return state.Name{Kind: state.KindLocalQueue, Namespace: namespace, Name: name}
}
