package whatif

import (
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// neverInLine stands for a workload that has been held back since it came, and has no row.
const neverInLine jobID = -1

// follow brings a workload's row up to date. Calling it twice does no harm.
func (b *LogBuilder) follow(s *state.State, w *state.Workload) {
	uid, over := w.Object.Uid, hasEnded(s, w)
	id, known := b.live[uid]
	if !known || id == neverInLine {
		switch {
		case over && known:
			b.summary.NeverInLine++
			delete(b.live, uid)
		case over:
		case w.Waiting() || w.Reservation != nil:
			b.live[uid] = b.add(s, w)
		case w.Epoch == 0:
			b.live[uid] = neverInLine
		}
		return
	}

	// An outage of its framework, or a backoff, is not its owner's doing.
	paused := w.Reservation == nil && w.Held != nil && !w.Unreachable && !s.Returning(w)
	j, begun := &b.jobs[id], b.recorded.outcomes[id].fate == started
	if over || paused {
		b.finish(s, id, w)
		if over || begun {
			delete(b.live, uid) // if it is resumed, that is another job
			delete(b.reranked, uid)
		}
		return
	}
	first := b.kinds[j.kind].fact.GetPriorityValue()
	if last, reranked := b.reranked[uid]; reranked && w.Priority != last || !reranked && w.Priority != first {
		b.reranked[uid], b.reranks = w.Priority, append(b.reranks, rerank{s.Time.UnixNano(), id, w.Priority})
	}
	if !begun && (w.Waiting() || w.Reservation != nil) {
		// Its wait so far was for something else, or was not wanted.
		if j.withdrawn != 0 || w.Waiting() && b.kindOf(w, first) != j.kind {
			b.recorded.leave(id)
			j.submitted, j.withdrawn, j.kind, j.early = s.Time.UnixNano(), 0, b.kindOf(w, w.Priority), false
			b.summary.Resubmissions++
		}
	}
	if j.withdrawn == 0 {
		b.recorded.follow(s, id, w)
	}
}

func hasEnded(s *state.State, w *state.Workload) bool {
	return w.Fact.Finished != nil || s.Workload(w.Object.Uid) != w
}

func (b *LogBuilder) add(s *state.State, w *state.Workload) jobID {
	j := job{submitted: s.Time.UnixNano(), createdUnix: w.QueuedUnix, runtime: unknownRuntime, kind: b.kindOf(w, w.Priority)}
	if s.Sequence == b.first.Sequence {
		j.submitted, j.early, j.carried = min(j.submitted, w.WaitingSince().UnixNano()), true, w.Reservation != nil
	}
	id := jobID(len(b.jobs))
	b.jobs, b.recorded.outcomes = append(b.jobs, j), append(b.recorded.outcomes, outcome{})
	b.recorded.follow(s, id, w)
	return id
}

// finish takes a job's run time from its last run, unless that was cut short for another job.
func (b *LogBuilder) finish(s *state.State, id jobID, w *state.Workload) {
	stay, present := b.recorded.stays[id]
	switch j := &b.jobs[id]; {
	case !present:
	case !stay.holds(), w.Stop != nil && w.Stop.Reason == state.StopPreempted:
		j.withdrawn = s.Time.UnixNano()
	case w.Stop != nil && w.Stop.Reason == state.StopOutOfTime:
		j.runtime = max(s.Time.Sub(stay.since), w.TimeLimit()+1) // all that is known is that it needed more
		b.summary.CutShort++
	case s.Time.Sub(stay.since) < stay.longest: // had it begun anew, it would have ended in that run
		j.runtime, j.resumes = stay.ran+s.Time.Sub(stay.since), true
	default:
		j.runtime = s.Time.Sub(stay.since)
	}
	b.recorded.leave(id)
}

func (b *LogBuilder) kindOf(w *state.Workload, priority int32) int32 {
	fact := &logv1.Workload{
		Demand: w.Fact.Demand, Charges: w.Fact.Charges, Reclaimable: w.Fact.Reclaimable,
		Priority: &logv1.Workload_PriorityValue{PriorityValue: priority}, MaxExecutionSeconds: w.Fact.MaxExecutionSeconds,
	}
	needs, err := proto.MarshalOptions{Deterministic: true}.Marshal(fact)
	if err != nil {
		panic(err) // the fold unmarshalled these messages
	}
	return b.intern(kindKey{tenant{w.Object.Namespace, w.Fact.Demand.GetQueue()}, string(needs)}, func() (*logv1.Workload, int64) {
		pods, totals := w.TotalRequests()
		totals[quota.Pods] = int64(pods)
		return fact, totals[b.resource]
	})
}
