package past

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/replay"
)

type takeover struct{ session }

func takeoverCommand() *cobra.Command {
	c := &takeover{}
	return c.finish(&cobra.Command{
		Use:   "takeover [FILE...]",
		Short: "List the jobs that Usher would stop if it took over from Kueue now",
		Long: `List the jobs that Usher would stop if it took over from Kueue now, apart from any that it would
preempt under the queues' own policies. The exit status is 1 if there are some.`,
	}, c.run)
}

func (c *takeover) run(ctx context.Context, files []string) error {
	source, err := c.open(files)
	if err != nil {
		return err
	}
	var found audit.Takeover
	if _, err = replay.Fold(ctx, source, replay.At(replay.Point{}), func(step replay.Step) error {
		switch s := step.State; {
		case s.Synced == 0:
			return errors.New("the log does not show the whole cluster yet; is ingest running?")
		case !s.Defers():
			return errors.New("there is nothing to take over: Usher is not observing, and has not found Kueue running")
		}
		found = audit.ForeseeTakeover(step.State)
		return nil
	}); err != nil {
		return err
	}
	if err := c.answer(found, func(p *terminal.Page) { c.draw(p, found) }); err != nil || len(found.Stops) == 0 {
		return err
	}
	return terminal.ExitStatus(1)
}

func (c *takeover) draw(p *terminal.Page, found audit.Takeover) {
	facts := p.Table("")
	facts.Fact("As of", c.zone.clock(found.Time))
	facts.Fact("Would keep", terminal.Count(found.Kept, "workload"))
	facts.Fact("Would stop", terminal.Count(len(found.Stops), "workload"))
	if len(found.Stops) == 0 {
		return
	}
	table := p.Table("", "NAMESPACE", "NAME", "REASON", "MESSAGE")
	for _, stop := range found.Stops {
		table.Row(stop.Namespace, strings.ToLower(stop.Kind)+"/"+stop.Name, stop.Reason, stop.Message)
	}
}
