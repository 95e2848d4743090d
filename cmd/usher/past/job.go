package past

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
)

// limitFlag is the value of --limit.
type limitFlag uint

func (l *limitFlag) add(cmd *cobra.Command, what string) {
	cmd.Flags().UintVar((*uint)(l), "limit", 50, "show at most `N` "+what+", and count the rest; 0 shows all")
}

func (l limitFlag) most() int { return int(min(cmp.Or(uint(l), math.MaxInt32), math.MaxInt32)) }

func jobCommand() *cobra.Command {
	s := &session{}
	var namespace string
	var limit limitFlag
	cmd := &cobra.Command{
		Use:   "job NAMESPACE/NAME [FILE...]",
		Short: "Tell a job's story: each wait, who passed it, and who preempted it",
		Long:  "Tell the story of every job that has had this name, or whose Workload has, whether or not it still exists.",
		Example: `  usher audit job team-a/train
  usher audit job team-a/train archive/*.usher --from 2026-03`,
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "the job's `namespace`, if only its NAME is given")
	limit.add(cmd, "events of each type")
	s.addSpan(cmd)
	return s.finish(cmd, func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return errors.New("name the job, as NAMESPACE/NAME")
		}
		name, err := qualify(&namespace, args[0])
		if err != nil {
			return err
		} else if namespace == "" {
			return fmt.Errorf("%q names no namespace: the job comes first, as NAMESPACE/NAME", name)
		}
		source, err := s.open(args[1:])
		if err != nil {
			return err
		}
		stories, err := audit.Stories(ctx, source, s.span, namespace, name, limit.most())
		if err != nil {
			return err
		} else if len(stories) == 0 {
			return fmt.Errorf("no job or Workload %s/%s is in what was read of the log; `usher log tail --namespace %[1]s` shows which are", namespace, name)
		}
		return s.answer(map[string][]*audit.Story{"items": stories}, func(p *terminal.Page) {
			for _, story := range stories {
				s.drawStory(p, story)
			}
		})
	})
}

func (s *session) drawStory(p *terminal.Page, story *audit.Story) {
	seconds := func(n audit.Seconds) string { return terminal.Span(time.Duration(n)) }
	facts := p.Table(story.String())
	facts.Fact("UID", story.UID)
	facts.Fact("Created", s.zone.clock(story.Created))
	facts.Fact("Asked for", fmt.Sprintf("%s in LocalQueue %s, at priority %d", cmp.Or(story.Requests, "nothing"), story.LocalQueue, story.Priority))
	facts.Fact("Waited", seconds(story.Waited))
	facts.Fact("Held quota", seconds(story.Held))
	facts.Fact("Passed by", tally(story.PassedBy, "%d of %s"))
	facts.Fact("Not shown", tally(story.Omitted, "%d %s events (see --limit)"))

	events := p.Table("", "RECORD", "TIME", "EVENT", "REASON", "FOR", "MESSAGE")
	for _, m := range story.Moments {
		var lasted string
		if m.Lasted != nil {
			lasted = seconds(*m.Lasted)
		}
		events.Row(m.Sequence, s.zone.clock(m.Time), m.Type, m.Reason, lasted, m.Message)
	}
}

// tally puts the largest count first.
func tally[K ~string](counts map[K]int, format string) string {
	var parts []string
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprintf(format, counts[key], key))
	}
	return strings.Join(parts, ", ")
}
