package state

import (
	"cmp"
	"fmt"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// NextDeadline is the earliest time at which a heartbeat would change a workload.
func (s *State) NextDeadline() (at time.Time, found bool) {
	w, found := s.timed.Min()
	if !found {
		return time.Time{}, false
	}
	return *w.deadline, true
}

// vouch notes a heartbeat. Deadlines pass only here, so that nobody is evicted for
// what ingest could not see. It goes by the record's own time: if that was held up,
// other writers have moved log time past what ingest knew.
func (s *State) vouch() {
	s.Vouched = s.Sequence
	if at := time.Unix(0, s.effects.Record.TimeUnixNano).UTC(); at.After(s.VouchedAt) {
		s.VouchedAt = at
	}
	for w, found := s.timed.Min(); found && s.passed(*w.deadline); w, found = s.timed.Min() {
		s.update(w, func() {})
		if w.Reservation != nil {
			s.free(w) // it may be open to preemption now
		}
	}
}

func (s *State) passed(deadline time.Time) bool {
	return !deadline.IsZero() && !deadline.After(s.VouchedAt)
}

// schedule sets w's next deadline, if it has one.
func (s *State) schedule(w *Workload) {
	var times [3]time.Time
	var next time.Time
	switch {
	case w.Reservation == nil:
		times = [3]time.Time{w.retryAt(), w.requeueAt(), w.coolsAt()}
	case w.Stop == nil && !w.Unreachable:
		times = [3]time.Time{w.EndsBy(), s.ReadyBy(w), w.Reservation.ProtectedUntil()}
		if w.StopCause == nil && s.whyTimedOut(w) != nil {
			next = s.VouchedAt // it awaits a heartbeat, and any will do
		}
	}
	for _, at := range times {
		if at.After(s.VouchedAt) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	if !next.IsZero() {
		w.deadline = new(next)
		s.timed.Set(w)
	}
}

func dueBefore(a, b *Workload) bool {
	return cmp.Or(a.deadline.Compare(*b.deadline), cmp.Compare(a.arrival, b.arrival)) < 0
}

func (w *Workload) retryAt() time.Time {
	if w.Refusal == nil {
		return time.Time{}
	}
	return w.Refusal.RetryAt
}

func (w *Workload) requeueAt() time.Time {
	if w.Stop == nil {
		return time.Time{}
	}
	return w.Stop.RequeueAt
}

// EndsBy is when its maximum execution time runs out, or zero if it has none or has
// not been seen to start.
func (w *Workload) EndsBy() time.Time {
	if r := w.Reservation; r != nil && !r.Started.IsZero() && w.Fact.MaxExecutionSeconds > 0 {
		return r.Started.Add(w.TimeLimit() - w.Ran)
	}
	return time.Time{}
}

// TimeLimit is its maximum execution time over all its runs, or zero if it has none.
func (w *Workload) TimeLimit() time.Duration {
	return time.Duration(w.Fact.MaxExecutionSeconds) * time.Second
}

// ReadyBy is when its pods must be ready, or zero.
func (s *State) ReadyBy(w *Workload) time.Time {
	switch r, policy := w.Reservation, s.Policy.GetPodsReady(); {
	case policy == nil, r.Ready, r.Started.IsZero():
	case r.ReadyChanged.IsZero() && r.Started.Before(r.Since):
		return r.Since.Add(time.Duration(policy.TimeoutNanos)) // adopted, and its past is unknown
	case r.ReadyChanged.IsZero():
		return r.Started.Add(time.Duration(policy.TimeoutNanos))
	case policy.RecoveryTimeoutNanos > 0:
		return r.ReadyChanged.Add(time.Duration(policy.RecoveryTimeoutNanos))
	}
	return time.Time{}
}

// ProtectedUntil is when its minimum runtime ends, or zero if it has none yet.
func (r *Reservation) ProtectedUntil() time.Time {
	if least := r.ClusterQueue.Spec.GetMinRuntimeNanos(); least > 0 && !r.AwaitsChecks() {
		return cmp.Or(r.Started, r.Admitted).Add(time.Duration(least))
	}
	return time.Time{}
}

// Protected reports whether a holder has yet to run for its queue's minimum runtime.
func (s *State) Protected(w *Workload) bool { return w.Reservation.ProtectedUntil().After(s.VouchedAt) }

// CoolingOff reports whether w has preempted so often that it may not again just yet.
func (s *State) CoolingOff(w *Workload) bool { return w.coolsAt().After(s.VouchedAt) }

// timedOut returns the holders that are past a time limit and not yet evicted.
func (s *State) timedOut() (found []*Workload) {
	for w := range s.timed.Scan {
		if !s.passed(*w.deadline) {
			break
		}
		found = append(found, w)
	}
	for w := range s.unjustified.all {
		if w.Reservation != nil && s.whyTimedOut(w) != nil {
			found = append(found, w)
		}
	}
	return found
}

func (s *State) whyTimedOut(w *Workload) *Cause {
	if s.passed(w.EndsBy()) {
		return &Cause{StopOutOfTime, fmt.Sprintf("It exceeded its maximum execution time of %s", w.TimeLimit())}
	}
	if !s.passed(s.ReadyBy(w)) {
		return nil
	}
	policy := s.Policy.PodsReady
	message := fmt.Sprintf("Its pods were not ready within %s", time.Duration(policy.TimeoutNanos))
	if !w.Reservation.ReadyChanged.IsZero() {
		message = fmt.Sprintf("Its pods did not recover within %s", time.Duration(policy.RecoveryTimeoutNanos))
	}
	if policy.BackoffLimit != nil && w.Timeouts >= *policy.BackoffLimit {
		return &Cause{StopNeverReady, fmt.Sprintf("%s, and it has reached its limit of %d retries", message, *policy.BackoffLimit)}
	}
	return &Cause{StopNotReady, message}
}

// backoff is the wait after the nth timeout.
func backoff(policy *logv1.PodsReady, n int32) time.Duration {
	seconds := min(int64(policy.GetBackoffBaseSeconds())<<min(max(0, n-1), 31), int64(policy.GetBackoffMaxSeconds()))
	return time.Duration(seconds) * time.Second
}
