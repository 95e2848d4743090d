package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// phase is where a workload stands, since when, and why.
type phase struct {
	name            string
	since           time.Time
	reason, message string
}

// describeWorkload leaves the positions unset. The caller must be allowed to see w.
func (v *view) describeWorkload(w *state.Workload) *visibilityv1.Workload {
	size, now := v.sizeOf(w), v.phaseOf(w)
	out := &visibilityv1.Workload{
		Namespace:     w.Object.Namespace,
		Name:          w.Object.Name,
		Kind:          v.state.KindOfJob(w),
		Uid:           w.Object.Uid,
		Framework:     w.Fact.Framework,
		WorkloadName:  w.Fact.WorkloadName,
		ClusterQueue:  v.clusterQueueOf(w),
		LocalQueue:    w.Fact.Demand.GetQueue(),
		Priority:      w.Priority,
		CreationTime:  &timestamppb.Timestamp{Seconds: w.Fact.CreatedUnix},
		Pods:          size.pods,
		TotalRequests: maps.Clone(size.totals),
		Phase:         now.name,
		Since:         timestamp(now.since),
		Reason:        now.reason,
		Message:       now.message,
		Evictions:     maps.Clone(w.Evictions),
	}
	if limit := w.TimeLimit(); limit > 0 {
		out.TimeLimit = durationpb.New(limit)
	}
	if w.Reservation != nil {
		out.Usage = describeUsage(w.Reservation.Amounts())
	}
	return out
}

// size is what a workload asks for.
type size struct {
	pods   int32
	totals map[string]string
}

// sizeOf works it out once for each shape.
func (v *view) sizeOf(w *state.Workload) size {
	var key string // of none, if it does not wait
	if w.Waiting() {
		key = w.Shape().Key
	}
	if _, known := v.sizes[key]; !known || key == "" {
		pods, totals := w.TotalRequests()
		v.sizes[key] = size{pods, describeTotals(totals)}
	}
	return v.sizes[key]
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func (v *view) clusterQueueOf(w *state.Workload) string {
	if w.Reservation != nil {
		return w.Reservation.ClusterQueue.Name
	}
	if lq := v.state.LocalQueue(w.Object.Namespace, w.Fact.Demand.GetQueue()); lq != nil {
		return lq.Spec.GetClusterQueue()
	}
	return ""
}

func (v *view) phaseOf(w *state.Workload) phase {
	switch r, finished := w.Reservation, w.Fact.Finished; {
	case finished != nil:
		return phase{name: "Finished", reason: finished.Reason, message: finished.Message}
	case r == nil:
		reason, message := v.whyWaiting(w)
		return phase{"Pending", w.WaitingSince(), reason, message}
	case w.Gone:
		return phase{name: "Stopping", reason: "Deleted", message: "It was deleted, and keeps its quota until its pods have ended"}
	case w.Stop != nil:
		return phase{"Stopping", w.Stop.Time, w.Stop.Reason, w.Stop.Message}
	case r.AwaitsChecks():
		return phase{"Reserved", r.Since, "AwaitingChecks", v.whyUnchecked(w)}
	case r.Ready:
		return phase{"Running", r.Since, "PodsReady", "It is admitted, and its pods are ready"}
	case r.Started.IsZero():
		return phase{"Starting", r.Since, "NotStarted", "It is admitted, and the cluster does not show it started yet"}
	default:
		return phase{"Starting", r.Since, "PodsNotReady", v.whyNotReady(w)}
	}
}

// need is what look-alikes in one ClusterQueue have in common.
type need struct {
	queue *state.ClusterQueue
	shape string
}

type wording struct{ reason, message string }

// whyWaiting words a lack of quota once for all look-alikes, of which a page is mostly made.
func (v *view) whyWaiting(w *state.Workload) (reason, message string) {
	if !inLine(w) || !v.explainer.Typical(w) {
		return v.word(w, v.diagnose(w))
	}
	key := need{w.Queue().ClusterQueue, w.Shape().Key}
	if known, found := v.lacks[key]; found {
		return known.reason, known.message
	}
	d := v.diagnose(w)
	if reason, message = v.word(w, d); d.Obstacle == scheduler.InsufficientQuota || d.Obstacle == scheduler.NeverFits {
		v.lacks[key] = wording{reason, message}
	}
	return reason, message
}

func (v *view) word(w *state.Workload, d scheduler.Diagnosis) (reason, message string) {
	switch {
	case d.Obstacle == "" && v.state.Synced == 0:
		return "AwaitingSync", "The workload fits, and waits for Usher to have read the whole cluster"
	case d.Obstacle == "":
		return "AwaitingDecision", "The workload fits, and waits for admission's next decision"
	case d.PodSet == "" && len(d.Lacks)+len(d.Exclusions) == 0:
		return string(d.Obstacle), d.Message
	}
	opening := "Not enough quota is free"
	if d.Obstacle == scheduler.NeverFits {
		opening = "It can never fit"
	}
	if len(w.Fact.Demand.PodSets) > 1 {
		opening += " (pod set " + d.PodSet + ")"
	}
	if slices.ContainsFunc(w.Fact.Demand.PodSets, func(p *logv1.PodSet) bool { return p.MinCount > 0 }) {
		opening += ", even at its smallest size"
	}
	message = opening + ": " + strings.Join(append(phraseLacks(w.Queue().ClusterQueue, d), d.Exclusions...), "; ")
	if d.Restraint != "" {
		message += ". " + d.Restraint
	}
	return string(d.Obstacle), message
}

// phraseLacks says each need once, however many flavors lack it.
func phraseLacks(cq *state.ClusterQueue, d scheduler.Diagnosis) []string {
	var needs []string
	has := map[string][]string{}
	for _, lack := range d.Lacks {
		need := quota.Format(lack.Resource, lack.Need) + " " + lack.Resource
		if has[need] == nil {
			needs = append(needs, need)
		}
		amount := quota.Format(lack.Resource, lack.Available) + " free"
		if d.Obstacle == scheduler.NeverFits {
			amount = "at most " + quota.Format(lack.Resource, cq.Node.Potential(lack.Key))
		}
		has[need] = append(has[need], amount+" in "+lack.Flavor)
	}
	if len(needs) == 0 {
		return nil
	}
	needs = each(needs, func(need string) string { return fmt.Sprintf("%s (%s)", need, strings.Join(has[need], ", ")) })
	return []string{"it needs " + strings.Join(needs, " and ")}
}

func (v *view) whyUnchecked(w *state.Workload) string {
	var open []string
	for _, verdict := range v.state.Verdicts(w) {
		if verdict.State != logv1.CheckState_CHECK_STATE_READY {
			open = append(open, verdict.Check)
		}
	}
	return "It has quota, and waits for admission checks: " + cmp.Or(strings.Join(open, ", "), "all have just passed")
}

func (v *view) whyNotReady(w *state.Workload) string {
	message := "It is admitted, but its pods are not ready. Usher has done its part: see the pods' own events"
	switch {
	case !w.Reservation.ReadyChanged.IsZero():
		message = "It is admitted, but some of its pods are no longer ready"
	case w.Standalone():
		message = "It is admitted, and its owner has not said that its pods are ready"
	}
	if deadline := v.state.ReadyBy(w); !deadline.IsZero() {
		message += ". It will be evicted at " + deadline.Format(time.RFC3339) + " unless they are ready by then"
	}
	return message
}
