package admission

import (
	"context"
	"slices"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
)

// tidyPeriod is how often deleted queues' series are dropped if no scrape does it.
const tidyPeriod = time.Minute

// reporter runs a term's passes, and tells of them in metrics, logs and traces.
type reporter struct {
	service *host.Service
	log     eventlog.Journal
	witness *witness
	tidied  time.Time
}

// report returns a term's reporter, and a function to call when the term is over.
func (m *metrics) report(log eventlog.Journal, service *host.Service) (r *reporter, end func()) {
	witness, end := m.watch(log)
	return &reporter{service, log, witness, time.Now()}, end
}

func (r *reporter) pass(ctx context.Context, term *Term) error {
	var attempt bool
	r.log.Read(func(s *state.State) { attempt = hasWork(s, term.settled) })
	began := time.Now()
	err := term.Pass(ctx)
	stored, decisions, metrics := time.Now(), r.witness.takeDecisions(), r.witness.metrics

	if admitted := slices.ContainsFunc(decisions, func(d decision) bool { return d.verb == admit || d.verb == reserve }); admitted || attempt && err == nil {
		metrics.counters.countAttempt(admitted, stored.Sub(began))
	}
	for i := range decisions {
		decisions[i].announce(ctx, r.service, began, stored)
	}
	if stored.Sub(r.tidied) > tidyPeriod {
		r.tidied = stored
		metrics.forgetDeletedQueues()
	}
	return err
}

// hasWork reports whether a pass is an attempt in Kueue's sense. Most only follow a heartbeat.
func hasWork(s *state.State, settled uint64) bool {
	for tree := range s.Trees() {
		if tree.Changed() > settled && slices.ContainsFunc(tree.Queues, func(cq *state.ClusterQueue) bool { return cq.Pending() > 0 }) {
			return true
		}
	}
	return false
}
