package past

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/replay"
)

// differs is the exit status for a log that is not as it should be. 1 means that Usher could not tell.
const differs terminal.ExitStatus = 2

func verifyCommand() *cobra.Command {
	s := &session{}
	var expected []string
	var strict bool
	cmd := &cobra.Command{
		Use:   "verify [FILE...]",
		Short: "Check the digests, make every decision again, and check quota",
		Long: `Fold the log, check its digests, make every decision again with the real scheduler, and check quota at every step.

It prints the last record's digest. Keep that where Usher's operators cannot write, and pass it to a
later run with --expect: any change to the records up to there then shows.

The exit status is 0 if all is well, 2 at the first difference, and 1 if it could not tell.`,
		Example: `  usher audit verify
  usher audit verify archive/*.usher --expect "$(cat kept-digest)"`,
	}
	cmd.Flags().StringSliceVar(&expected, "expect", nil, "a `digest` that an earlier run printed; may be repeated")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 2 also if a decision could not be recomputed")
	s.addSpan(cmd)
	return s.finish(cmd, func(ctx context.Context, files []string) error {
		if cmd.Flags().Changed("expect") && len(expected) == 0 {
			return errors.New("--expect is empty, so it would check nothing")
		}
		report, err := s.verify(ctx, files, expected)
		if err != nil {
			return err
		}
		if err := s.answer(report, func(p *terminal.Page) { s.drawReport(p, report) }); err != nil {
			return err
		}
		if !report.Verified || strict && report.Recomputed < report.Decisions {
			return differs
		}
		return nil
	})
}

func (s *session) verify(ctx context.Context, files, expected []string) (*audit.Report, error) {
	seals := make([]audit.Seal, len(expected))
	for i, text := range expected {
		if err := seals[i].UnmarshalText([]byte(text)); err != nil {
			return nil, fmt.Errorf("--expect %q: %w", text, err)
		}
	}
	source, err := s.open(files)
	if damage, ok := errors.AsType[*replay.Damage](err); ok {
		return audit.Unreadable(damage), nil
	} else if err != nil {
		return nil, err
	}
	return audit.Verify(ctx, source, s.span, seals...)
}

func (s *session) drawReport(p *terminal.Page, r *audit.Report) {
	title := "Verified."
	if r.Recomputed < r.Decisions {
		title = "Verified, but not every decision could be recomputed."
	}
	if d := r.Difference; d != nil {
		verdict := "NOT VERIFIED"
		if d.Sequence > 0 {
			verdict += fmt.Sprintf(" at record %d", d.Sequence)
		}
		sides := p.Table(verdict + ": " + d.Message)
		drawSide(sides, "Found", d.Found)
		drawSide(sides, "Expected", d.Expected)
		if title = "Before that:"; r.Records == 0 {
			return
		}
	}
	facts := p.Table(title)
	facts.Fact("Log", r.Log)
	facts.Fact("Records", describeRecords(r.After, r.Records))
	if r.Records > 0 {
		facts.Fact("Time", s.zone.clock(r.FirstTime)+" to "+s.zone.clock(r.LastTime))
	}
	if r.FromSnapshot {
		facts.Fact("Start", "a snapshot, which is taken on trust")
	}
	facts.Fact("Decisions", fmt.Sprintf("%d, of which %d were recomputed and %d were void", r.Decisions, r.Recomputed, r.Void))
	for _, e := range r.NotRecomputed {
		facts.Fact("Not recomputed", fmt.Sprintf("%d in records %d to %d, %s", e.Decisions, e.First, e.Last, e.Reason))
	}
	if lag := r.LongestLag; r.Lags > 0 {
		facts.Fact("Out of time", fmt.Sprintf("%s; record %d is dated %s before record %d, so one was held up or the other was dated ahead",
			terminal.Count(r.Lags, "record"), lag.Sequence, terminal.Span(time.Duration(lag.By)), lag.Behind))
	}
	if r.Adoptions > 0 {
		facts.Fact("Adoptions", fmt.Sprint(r.Adoptions, " found running in the cluster, and not decided in this log"))
	}
	if r.Snapshots > 0 {
		facts.Fact("Snapshots", fmt.Sprint(r.Snapshots, " equal to the fold"))
	}
	for _, seal := range r.Confirmed {
		facts.Fact("Confirmed", seal.String())
	}
	if r.Verified {
		facts.Fact("Digest", r.Digest.String())
	}
	if r.ExcessCount > 0 {
		title := fmt.Sprintf("Usage above quota that no decision caused, as when quota is lowered or running work is adopted (%d of %d):", len(r.Excesses), r.ExcessCount)
		excesses := p.Table(title, "RECORD", "TIME", "OF", "FLAVOR", "RESOURCE", "USAGE", "LIMIT")
		for _, e := range r.Excesses {
			excesses.Row(e.Sequence, s.zone.clock(e.Time), e.Of, e.Flavor, e.Resource, e.Usage, e.Limit)
		}
	}
}

func drawSide(b *terminal.Block, label string, side audit.Side) {
	if b.Fact(label, side.Summary); side.Detail != nil {
		b.Row(terminal.Ditto, string(side.Detail))
	}
}
