package queuesync

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/state"
)

// setEvicted shows the plan's stop. It must come before the admission is taken away.
func setEvicted(w *kueue.Workload, p *plan) {
	closeChecks(w)
	setCondition(w, kueue.WorkloadEvicted, true, p.stop.Reason, p.stop.Message, p.stop.Time)
	if p.stop.PreemptionReason != "" {
		setCondition(w, kueue.WorkloadPreempted, true, p.stop.PreemptionReason, p.stop.Message, p.stop.Time)
	} else if p.stop.Reason != state.StopPreempted { // a rebuilt log knows no more than the reason
		supersede(w, kueue.WorkloadPreempted, p.stop.Time)
	}
}

// endEviction shows that a new reservation has followed the last stop.
func endEviction(w *kueue.Workload, at time.Time) {
	if evicted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted); evicted != nil && evicted.Status == metav1.ConditionTrue {
		setRequeued(w, state.Cause{Reason: evicted.Reason}, true)
	}
	supersede(w, kueue.WorkloadEvicted, at)
	supersede(w, kueue.WorkloadPreempted, at)
}

func supersede(w *kueue.Workload, kind string, at time.Time) {
	if c := meta.FindStatusCondition(w.Status.Conditions, kind); c != nil && c.Status == metav1.ConditionTrue {
		setCondition(w, kind, false, kueue.WorkloadQuotaReserved, "Previously: "+c.Message, at)
	}
}

// requeueReasons is how Kueue words the end of each cause of eviction.
var requeueReasons = map[string]string{
	state.StopDeactivated:  kueue.WorkloadReactivated,
	state.StopClusterQueue: kueue.WorkloadClusterQueueRestarted,
	state.StopLocalQueue:   kueue.WorkloadLocalQueueRestarted,
	state.StopNotReady:     kueue.WorkloadBackoffFinished,
	state.StopCheckRetry:   kueue.WorkloadBackoffFinished,
}

func setRequeued(w *kueue.Workload, stop state.Cause, requeued bool) {
	if reason, _ := state.SplitStopReason(stop.Reason); requeued {
		stop = state.Cause{Reason: cmp.Or(requeueReasons[reason], reason), Message: "The workload is back in its queue"}
	}
	setCondition(w, kueue.WorkloadRequeued, requeued, stop.Reason, stop.Message, time.Time{})
}

// setHistory shows what earlier runs have left behind. A rebuilt log starts from it.
func setHistory(w *kueue.Workload, p *plan) {
	w.Status.AccumulatedPastExecutionTimeSeconds, w.Status.RequeueState = nil, nil
	if seconds := int32(p.ran / time.Second); seconds > 0 {
		w.Status.AccumulatedPastExecutionTimeSeconds = &seconds
	}
	var requeue kueue.RequeueState
	if p.timeouts > 0 {
		requeue.Count = new(p.timeouts)
	}
	if !p.requeueAt.IsZero() {
		requeue.RequeueAt = new(metav1.NewTime(p.requeueAt.Truncate(time.Second))) // as it will be stored
	}
	if requeue != (kueue.RequeueState{}) {
		w.Status.RequeueState = &requeue
	}
	setEvictionCounts(w, p.evictions)
}

// setEvictionCounts never lowers a count: a log that was rebuilt has seen fewer.
func setEvictionCounts(w *kueue.Workload, counts map[string]int32) {
	for _, full := range slices.Sorted(maps.Keys(counts)) {
		if w.Status.SchedulingStats == nil {
			w.Status.SchedulingStats = &kueue.SchedulingStats{}
		}
		stats := w.Status.SchedulingStats
		reason, cause := state.SplitStopReason(full)
		kind := kueue.WorkloadSchedulingStatsEviction{Reason: reason, UnderlyingCause: kueue.EvictionUnderlyingCause(cause)}
		i := slices.IndexFunc(stats.Evictions, func(e kueue.WorkloadSchedulingStatsEviction) bool {
			return e.Reason == kind.Reason && e.UnderlyingCause == kind.UnderlyingCause
		})
		if i < 0 {
			i, stats.Evictions = len(stats.Evictions), append(stats.Evictions, kind)
		}
		stats.Evictions[i].Count = max(stats.Evictions[i].Count, counts[full])
	}
}
