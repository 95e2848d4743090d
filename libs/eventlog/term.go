package eventlog

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Role is who writes. One leader at a time holds each.
type Role string

// The roles that have no shards.
const (
	Ingest    Role = "ingest"
	Admission Role = "admission"
)

// QueueSync returns the role of one of queue-sync's shards.
func QueueSync(shard int) Role { return Role("queue-sync." + strconv.Itoa(shard)) }

// Journal is what a leader's logic needs of the log. A Term is the real one.
type Journal interface {
	Read(func(*state.State))
	Observe(Observer) (stop func())
	// Append stores a record and returns once it is folded. After an error the record
	// may or may not be in the log, and the term must end.
	Append(context.Context, Role, Batch) error
}

// Term is the log as one spell of leadership sees it: one history, and its roles' writers.
type Term struct {
	*Fold
	history *history
	writers map[Role]*writer
	claimed uint64 // the sequence of its last claim
}

// Lead claims the roles, and runs lead until that returns or the history is abandoned.
func (l *Log) Lead(ctx context.Context, policy *logv1.Policy, roles []Role, lead func(context.Context, *Term) error) error {
	term, err := l.Claim(ctx, policy, roles...)
	if err != nil {
		return err
	}
	ctx, unbind := term.history.bind(ctx)
	defer unbind()
	return lead(ctx, term)
}

// Claim starts a term: it fences the roles' earlier writers, and returns once the fold
// has all that they wrote. Only admission passes a policy.
func (l *Log) Claim(ctx context.Context, policy *logv1.Policy, roles ...Role) (*Term, error) {
	h, err := l.awaitHistory(ctx)
	if err != nil {
		return nil, err
	}
	asked, reconnects := time.Now(), l.conn.Stats().Reconnects
	stream, err := l.verify(ctx, h.trail)
	if err != nil {
		return nil, err
	}
	answered := time.Now()
	if err := checkSkew(asked, stream.CachedInfo().TimeStamp, answered); err != nil {
		l.skew.Store(&verdict{err, answered.Add(skewRecheck)})
		return nil, err
	}
	machine, _ := os.Hostname() // only people read it
	term := &Term{Fold: h.Fold, history: h, writers: map[Role]*writer{}}
	for _, role := range roles {
		w := &writer{log: l, history: h, subject: Subject(h.identity, role), checked: answered, verified: reconnects}
		if w.last, err = lastOn(ctx, stream, w.subject); err != nil {
			return nil, err
		}
		var claim Batch
		claim.Add(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{
			Role: string(role), Holder: fmt.Sprintf("%s/%d", machine, os.Getpid()), Policy: policy,
		}}})
		if sequence, record := h.position(); record == nil && sequence > 0 {
			claim.Basis = state.After(sequence).Basis() // tells readers that nothing before it is needed
		}
		if err := w.append(ctx, claim); err != nil {
			return nil, err
		}
		term.writers[role], term.claimed = w, w.last
	}
	return term, nil
}

// Append implements Journal. The role must be one that the term claimed.
func (t *Term) Append(ctx context.Context, role Role, batch Batch) error {
	return t.writers[role].append(ctx, batch)
}

// Reloaded returns when this process last found that the log had lost records, or the zero time.
func (t *Term) Reloaded() time.Time { return t.history.reloaded }

// AwaitVouched returns once ingest has vouched for the log since this term began. Until
// then the log may be an old backup, which no process can tell, and must not be acted on.
func (t *Term) AwaitVouched(ctx context.Context) error {
	return t.Await(ctx, func(s *state.State) bool { return s.Vouched > t.claimed })
}
