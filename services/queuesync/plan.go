package queuesync

import (
	"maps"
	"time"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// plan is what the log says of one workload, copied out so that no request to the
// API server holds up the fold.
type plan struct {
	fact *logv1.Workload
	gone bool

	epoch uint64
	// admission is set while it holds quota, which it does until a stop is done.
	admission  *logv1.Admission
	admittedAt time.Time
	stop       *state.Stop
	// doomed says that a stop is called for and has yet to be decided.
	doomed bool

	class         state.Name
	classPriority int32
	evictions     map[string]int32

	// These two are set by explained only.
	why *state.Cause
	// requeued says that whatever stopped it no longer keeps it from being admitted.
	requeued bool
}

// planFor returns nil if the log has no such workload.
func (t *Term) planFor(uid string, explained bool) (p *plan) {
	t.log.Read(func(s *state.State) {
		w := s.Workload(uid)
		if w == nil {
			return
		}
		p = &plan{
			fact: w.Fact, gone: w.Gone, epoch: w.Epoch, doomed: w.StopCause != nil,
			class: w.Class, classPriority: w.ClassPriority, evictions: maps.Clone(w.Evictions),
		}
		if r := w.Reservation; r != nil {
			p.admission, p.admittedAt = r.Admission, r.Since
		}
		if w.Stop != nil {
			p.stop = new(*w.Stop)
		}
		if explained {
			p.why = scheduler.Explain(s, w)
			p.requeued = w.Waiting() && (p.why == nil || p.why.Reason == state.ReasonPending)
		}
	})
	return p
}

// starting reports whether the latest epoch is a start that still stands.
func (p *plan) starting() bool { return p.admission != nil && p.stop == nil && !p.doomed }

func (p *plan) stopping() bool { return p.stop != nil && !p.stop.Done }
