package past

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"usher.dev/usher/libs/audit"
)

func usageCommand() *cobra.Command {
	s := &session{}
	var by []string
	cmd := &cobra.Command{
		Use:   "usage [FILE...]",
		Short: "Add up resource-hours, waits and preemptions",
		Long: `Add up the quota that was reserved between two points, with the waits and preemptions in that time.

Sums are exact. The table rounds them; JSON and CSV also have them in full, in seconds.`,
		Example: `  usher audit usage --from 7d
  usher audit usage --from 2026-03 --to 2026-04 --tz Europe/Prague --by namespace,flavor -o csv`,
	}
	s.addSpan(cmd)
	cmd.Flags().StringSliceVar(&by, "by", []string{"namespace"}, "`what` has a row: namespace, queue, clusterqueue or flavor, or several with commas")
	return s.finish(cmd, func(ctx context.Context, files []string) error {
		grouping, err := parseGrouping(by)
		if err != nil {
			return err
		}
		source, err := s.open(files)
		if err != nil {
			return err
		}
		usage, err := audit.MeasureUsage(ctx, source, s.span, grouping)
		if err != nil {
			return err
		}
		return s.printBill(bill{usage, grouping, s.zone})
	}, "csv")
}

func parseGrouping(names []string) (by audit.Grouping, err error) {
	for _, name := range names {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "namespace":
			by.Namespace = true
		case "queue", "localqueue":
			by.Namespace, by.LocalQueue, by.ClusterQueue = true, true, true
		case "clusterqueue":
			by.ClusterQueue = true
		case "flavor":
			by.Flavor = true
		default:
			return by, fmt.Errorf("--by %q: must be namespace, queue, clusterqueue or flavor", name)
		}
	}
	if len(names) == 0 {
		err = errors.New("--by is empty: it must be namespace, queue, clusterqueue or flavor")
	}
	return by, err
}

func (s *session) printBill(b bill) error {
	from, to := s.span.From.Time, s.span.To.Time
	switch {
	case s.span.To.Sequence > b.Last:
		return fmt.Errorf("--to %d is a record's sequence, and the log ends at record %d; a date is written as 2026-03-01", s.span.To.Sequence, b.Last)
	case b.From.IsZero() && b.Until.IsZero():
		return errors.New("the log has no record in that span or before it")
	case from.After(b.Until):
		return fmt.Errorf("the log ends at %s, before --from (%s)", s.zone.clock(b.Until), s.zone.clock(from))
	case b.From.IsZero():
		return fmt.Errorf("the log has no record before %s", s.zone.clock(b.Until))
	}
	complete := true
	if !from.IsZero() && b.From.After(from) {
		complete = false
		s.remark("Warning: the log begins at %s, so the time before that is not counted.", s.zone.clock(b.From))
	}
	if to.After(b.Until) {
		complete = false
		s.remark("Warning: the log ends at %s, so the time after that is not counted.", s.zone.clock(b.Until))
	}
	if s.format.String() == "csv" {
		s.progress.Clear()
		return csv.NewWriter(s.stdout).WriteAll(b.sheet())
	}
	return s.answer(b.document(complete), b.draw)
}
