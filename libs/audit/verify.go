// Package audit answers an auditor's questions from the log alone: whether each decision was the
// scheduler's, how things stood, what became of a job, and who used what.
//
// # Invariants
//
//   - No rule of scheduling is repeated here. A decision is made again by scheduler.Decide, from
//     the very state and time that its record names, and must come out the same to the bit.
//   - Whatever could not be checked is counted in the report, with the reason.
//   - Facts are taken on trust. Only a digest that was kept elsewhere shows that they are unchanged.
//   - Usage is summed in whole numbers, so any division of it adds up to the same total.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
)

// Verify checks a span of the log, and stops at the first difference. An error means that it could not tell.
func Verify(ctx context.Context, source replay.Source, span replay.Span, expected ...Seal) (*Report, error) {
	v := &verifier{report: newReport(), expected: slices.Clone(expected), over: map[place]bool{}}
	until, err := replay.Fold(ctx, &lookahead{source: source, verifier: v}, span, v.check)
	if err == nil {
		err = v.checkEnd(span.To, until)
	}
	if damage, ok := errors.AsType[*replay.Damage](err); ok {
		err = damaged(damage)
	}
	difference, found := errors.AsType[*Difference](err)
	if err != nil && !found {
		return nil, err
	}
	if v.report.Difference, v.report.Verified = difference, !found; !found {
		v.report.Digest = sealOf(v.state)
	}
	return v.report, nil
}

type verifier struct {
	report   *Report
	expected []Seal
	state    *state.State
	// judged is what was found of the next record's decisions, while the state was at their basis.
	judged judgement
	// linked is the last record whose digest a later one has confirmed, or else where the fold began.
	linked uint64
	// dated is the last record that set log time.
	dated uint64
	over  map[place]bool
}

func (v *verifier) check(step replay.Step) error {
	r, s := v.report, step.State
	if step.First() {
		r.Log, r.After, v.dated = step.Entry.Log, s.Sequence, s.Sequence
		if i := slices.IndexFunc(v.expected, func(seal Seal) bool { return seal.Sequence < s.Sequence }); i >= 0 {
			return fmt.Errorf("the digest of record %d cannot be checked, since what was read begins after record %d", v.expected[i].Sequence, s.Sequence)
		}
		v.noteExcesses(s, 0)
		return v.checkSeals(s)
	}
	judged := v.judged
	if judged.difference != nil {
		return judged.difference
	}
	if difference := checkQuota(s, step.Effects.Decisions); difference != nil {
		return difference
	}
	if err := v.checkSeals(s); err != nil {
		return err
	}

	if r.Records++; r.Records == 1 {
		r.FirstTime = s.Time
	}
	r.LastTime, r.Decisions, r.Void = s.Time, r.Decisions+judged.decisions, r.Void+judged.decisions-len(step.Effects.Decisions)
	if judged.whyNot != "" {
		r.except(judged, s.Sequence)
	} else {
		r.Recomputed += judged.decisions
	}
	for _, event := range step.Effects.Record.Events {
		if event.GetAdopted().GetAdmission() != nil {
			r.Adoptions++
		}
	}
	if lag := s.Time.Sub(time.Unix(0, step.Effects.Record.TimeUnixNano)); lag == 0 {
		v.dated = s.Sequence
	} else if lag > worthNoting {
		if r.Lags++; Seconds(lag) > r.LongestLag.By {
			r.LongestLag = Lag{s.Sequence, v.dated, Seconds(lag)}
		}
	}
	if mayExceed(step.Effects.Record) || len(v.over) > 0 {
		v.noteExcesses(s, s.Sequence)
	}
	return nil
}

func (v *verifier) checkSeals(s *state.State) error {
	for i := len(v.expected) - 1; i >= 0; i-- {
		if seal := v.expected[i]; seal.Sequence == s.Sequence {
			if seal.Digest != s.Digest {
				return &Difference{
					Kind: DigestDiffers, Sequence: s.Sequence, Message: fmt.Sprintf("record %d or one before it is not what it was when the digest was kept", s.Sequence),
					Found: Side{Summary: sealOf(s).String()}, Expected: Side{Summary: seal.String()},
				}
			}
			v.report.Confirmed, v.expected = append(v.report.Confirmed, seal), slices.Delete(v.expected, i, i+1)
		}
	}
	return nil
}

// checkEnd finds records that were cut off the end, which nothing in a log can show.
func (v *verifier) checkEnd(to replay.Point, until time.Time) error {
	if len(v.expected) == 0 {
		return nil
	}
	seal, last := v.expected[0], v.state.Sequence
	if to.Sequence > 0 && last == to.Sequence || !to.Time.IsZero() && !until.Before(to.Time) {
		return fmt.Errorf("the digest of record %d cannot be checked, since what was read ends at record %d", seal.Sequence, last)
	}
	return &Difference{
		Kind: DigestDiffers, Sequence: last + 1, Message: fmt.Sprintf("the log ends at record %d, and had reached record %d when the digest was kept", last, seal.Sequence),
		Found: Side{Summary: sealOf(v.state).String()}, Expected: Side{Summary: seal.String()},
	}
}
