package audit

import (
	"bytes"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// judgement is what is found of one record's decisions.
type judgement struct {
	decisions int
	// whyNot is why they were not recomputed, if they were not.
	whyNot     string
	difference *Difference
}

// judge is called with the state as near to the record's basis as it can be.
func (l *lookahead) judge(sequence uint64, record *logv1.Record) (j judgement) {
	for _, event := range record.Events {
		if isDecision(event) {
			j.decisions++
		}
	}
	broken := func(format string, args ...any) *Difference {
		return &Difference{Kind: RuleBroken, Message: fmt.Sprintf(format, args...)}
	}
	switch s, basis := l.state, record.Basis.GetSequence(); {
	case record.Basis == nil:
		j.difference = broken("it holds decisions, and does not say what they were made from")
	case j.decisions < len(record.Events):
		j.difference = broken("it holds both decisions and facts, which no writer does")
	case basis < l.decided:
		j.difference = broken("it was decided from record %d, without knowing of the decisions in record %d", basis, l.decided)
	case basis < l.began:
		j.whyNot = "made from a state before the first that was read"
	case basis < s.Sequence:
		j.whyNot = "logged too long after the state that they were made from"
	case basis > s.Sequence:
		j.difference = broken("it claims to be decided from record %d, which is not before it", basis)
	case !bytes.Equal(record.Basis.Digest, s.Digest[:]):
		j.difference = &Difference{
			Kind:    DigestDiffers,
			Message: fmt.Sprintf("it was decided from other records than these: it, or one of records %d to %d, was changed", min(l.linked+1, basis), basis),
			Found:   Side{Summary: sealOf(s).String()}, Expected: Side{Summary: fmt.Sprintf("%d:%x", basis, record.Basis.Digest)},
		}
	default:
		l.linked = basis
		if version := s.Policy.GetSchedulerVersion(); version != scheduler.Version && s.Policy != nil {
			j.whyNot = fmt.Sprintf("made by scheduler version %d, and this is version %d", version, scheduler.Version)
		} else {
			j.difference = recompute(s, record)
		}
		if j.difference == nil {
			j.difference = checkRules(s, record.Events)
		}
	}
	if j.difference != nil {
		j.difference.Sequence = sequence
	}
	return j
}

// recompute runs the pass that a record holds, from its basis s.
func recompute(s *state.State, record *logv1.Record) *Difference {
	logged, done := record.Events, 0
	differs := func(found, expected *logv1.Event) *Difference {
		return &Difference{
			Kind: DecisionDiffers, Found: sideOf(s, found), Expected: sideOf(s, expected),
			Message: fmt.Sprintf("its decision %d is not what the scheduler decides from record %d", done+1, s.Sequence),
		}
	}
	for event := range scheduler.Decide(s, time.Unix(0, record.TimeUnixNano), record.Settled) {
		switch {
		case done == len(logged) && proto.Size(record) >= state.FullRecord:
			return nil // the rest was left to the next pass
		case done == len(logged):
			return differs(nil, event)
		case !proto.Equal(logged[done], event):
			return differs(logged[done], event)
		}
		done++
	}
	if done < len(logged) {
		return differs(logged[done], nil)
	}
	return nil
}
