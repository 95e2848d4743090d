package past

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/replay"
)

// silence is several of ingest's heartbeats.
const silence = time.Minute

type stateAt struct {
	session
	filterFlags
	at    string
	limit limitFlag
}

func stateCommand() *cobra.Command {
	c := &stateAt{}
	cmd := &cobra.Command{
		Use:   "state --at POINT [FILE...]",
		Short: "Show the order, scores, quota and policy as they were",
		Example: `  usher audit state --at "2026-03-14 09:30" --queue gpus
  usher audit state --at 48210 2026-03.usher`,
	}
	cmd.Flags().StringVar(&c.at, "at", "", "a `point`: a date, a time, an age such as 7d, or a record's sequence; if unset, the log's end")
	c.addFilter(cmd, false)
	c.limit.add(cmd, "jobs of each list")
	return c.finish(cmd, c.run)
}

func (c *stateAt) run(ctx context.Context, files []string) error {
	filter, err := c.filter()
	if err != nil {
		return err
	}
	at, err := c.zone.parsePoint("--at", c.at, time.Now())
	if err != nil {
		return err
	}
	source, err := c.open(files)
	if err != nil {
		return err
	}
	var standing *audit.Standing
	_, err = replay.Fold(ctx, source, replay.At(at), func(step replay.Step) error {
		if replay.IsBeginning(step.State) {
			return errors.New("the log has no record as early as that; `usher log tail --from start` shows where it begins")
		}
		standing = audit.Describe(step.State, filter, c.limit.most())
		return nil
	})
	if err != nil {
		return err
	}
	if gap := at.Time.Sub(standing.Time); gap > silence {
		c.remark("Warning: the last record before %s is %s older, so this may not be how the cluster stood.", c.zone.clock(at.Time), terminal.Span(gap))
	}
	if filter != nil && len(standing.ClusterQueues)+len(standing.Outside.Items) == 0 {
		c.remark("No queue matches.")
	}
	return c.answer(standing, func(p *terminal.Page) { c.draw(p, standing) })
}

func (c *stateAt) draw(p *terminal.Page, s *audit.Standing) {
	facts := p.Table("")
	facts.Fact("Record", fmt.Sprint(s.Sequence))
	facts.Fact("Time", c.zone.clock(s.Time))
	facts.Fact("Digest", s.Digest.String())
	drawPolicy(facts, s.Policy.Message)
	for _, cohort := range s.Cohorts {
		traits := traits{}.add(cohort.Parent != "", "in %s", cohort.Parent).add(cohort.UsageBased, "ordered by past usage").ranked(cohort.Weight, cohort.Score)
		drawQuota(p, "Cohort "+cohort.Name+traits.String(), cohort.Quota)
	}
	for _, cq := range s.ClusterQueues {
		drawQuota(p, "ClusterQueue "+cq.Name+traitsOf(cq).String(), cq.Quota)
		if len(cq.LocalQueues) > 0 {
			tenants := p.Table("LocalQueues of "+cq.Name, "NAMESPACE", "NAME", "SCORE", "WEIGHT", "PENDING", "HOLDING", "USAGE")
			for _, lq := range cq.LocalQueues {
				usage := map[string]string{}
				for resource, consumed := range lq.Usage {
					usage[resource] = terminal.Consumed(resource, consumed)
				}
				tenants.Row(lq.Namespace, lq.Name, showScore(lq.Score), lq.Weight, lq.Pending, lq.Holding, terminal.Amounts(usage))
			}
		}
		drawJobs(p, "In line for "+cq.Name, "REQUESTS", cq.Line, s.Time)
		drawJobs(p, "Holding quota of "+cq.Name, "HOLDS", cq.Holders, s.Time)
	}
	drawJobs(p, "Waiting outside any line", "REQUESTS", s.Outside, s.Time)
}

func drawQuota(p *terminal.Page, title string, all []audit.Quota) {
	table := p.Table(title, "FLAVOR", "RESOURCE", "QUOTA", "USED", "FREE")
	for _, q := range all {
		table.Row(q.Flavor, q.Resource, q.Quota, q.Used, q.Free)
	}
}

func drawJobs(p *terminal.Page, title, amounts string, jobs audit.Jobs, now time.Time) {
	if len(jobs.Items) == 0 {
		return
	}
	if jobs.Omitted > 0 {
		title += fmt.Sprintf(" (the first %d of %d; see --limit)", len(jobs.Items), len(jobs.Items)+jobs.Omitted)
	}
	skip := 1 // the position, outside a line
	if jobs.Items[0].Position > 0 {
		skip = 0
	}
	table := p.Table(title, []any{"POSITION", "NAMESPACE", "NAME", "LOCALQUEUE", "PRIORITY", "FOR", "REASON", amounts}[skip:]...)
	for _, j := range jobs.Items {
		table.Row([]any{j.Position, j.Namespace, strings.ToLower(j.Kind) + "/" + j.Name, j.LocalQueue, j.Priority, terminal.Span(now.Sub(j.Since)), j.Reason, j.Amounts}[skip:]...)
	}
}

func showScore(score *audit.Score) string {
	if score == nil {
		return ""
	}
	return terminal.Number(float64(*score))
}
