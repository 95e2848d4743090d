package query

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/query/client"
	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// why is `usher why`.
type why struct {
	session
	timeline bool
}

func whyCommand() *cobra.Command {
	var c why
	cmd := &cobra.Command{
		Use:   "why [KIND/]NAME",
		Short: "Explain why a job waits, and when it will start",
		Long: `Explain why a job waits: what it lacks, who is ahead of it, who holds the quota, and when
it will start. For a job that has quota it shows the phase, and for a deleted one its timeline.

NAME is the job's or its Workload's. Without -n, a job that is not in the context's
namespace is looked for in the others that you may see.`,
		Example: `  usher why train-7
  usher why jobset/pretrain -n team-a --timeline`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one job: %s", cmd.UseLine())
			}
			return nil
		},
		ValidArgsFunction: c.completing(c.jobNames),
	}
	cmd.Flags().BoolVar(&c.timeline, "timeline", false, "also show what has happened to the job so far")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "look in every namespace that you may see, and favour none")
	return c.finish(cmd, "the job's `namespace`, in place of the context's", func(ctx context.Context, args []string) error {
		found, err := c.locate(ctx, args[0])
		switch {
		case err != nil:
			return err
		case found.live != nil:
			return c.explain(ctx, found.live)
		}
		return c.answer(found.past.Log, message(found.past), func(p *page) { p.past(found.past) })
	})
}

// explain does without the estimate or the timeline if it must, since the reason matters most.
func (c *why) explain(ctx context.Context, got *visibilityv1.GetWorkloadResponse) error {
	w := got.Workload
	document := object{"log": message(got.Log), "workload": message(w), "explanation": message(got.Explanation)}
	var estimated *visibilityv1.EstimateStartResponse
	var history *visibilityv1.GetTimelineResponse
	var err error
	if got.Explanation != nil {
		estimated, err = c.api.EstimateStart(client.Once(ctx), &visibilityv1.EstimateStartRequest{Namespace: w.Namespace, Name: w.Name, Kind: w.Kind})
		if err != nil {
			c.remark("Warning: there is no estimate of its start: %v", err)
		}
	}
	document["estimate"] = message(estimated.GetEstimate())
	if c.timeline {
		if history, err = c.api.GetTimeline(client.Once(ctx), &visibilityv1.GetTimelineRequest{Namespace: w.Namespace, Name: w.Name, Uid: w.Uid}); err != nil {
			c.remark("Warning: there is no timeline: %v", err)
		}
		document["events"], document["omittedEvents"] = messages(history.GetEvents()), history.GetOmittedEvents()
	}
	return c.answer(got.Log, document, func(p *page) {
		headline := fmt.Sprintf("%s in namespace %s is %s", nameOf(w), w.Namespace, w.Phase)
		if w.Since != nil {
			headline += ", for " + p.since(w.Since)
		}
		p.Lines("", headline+".")
		p.standing(w, got.Explanation, estimated.GetEstimate())
		p.obstacles(got.Explanation)
		p.timeline(history)
	})
}

func (p *page) past(history *visibilityv1.GetTimelineResponse) {
	w := history.Workload
	// History is a little behind the present, and cannot date what happened while the log was lost.
	headline := fmt.Sprintf("%s in namespace %s no longer exists.", nameOf(w), w.GetNamespace())
	if w.GetDeletionTime() != nil {
		headline = fmt.Sprintf("%s in namespace %s was deleted %s ago.", nameOf(w), w.Namespace, p.since(w.DeletionTime))
	}
	p.Lines("", headline)
	facts := p.Table("")
	facts.Fact("Outcome", w.GetOutcome())
	facts.Fact("LocalQueue", w.GetLocalQueue())
	facts.Fact("Requests", requests(w.GetTotalRequests(), w.GetPods()))
	p.timeline(history)
}

func (p *page) timeline(history *visibilityv1.GetTimelineResponse) {
	if len(history.GetEvents()) == 0 {
		return
	}
	title := "Timeline:"
	if history.OmittedEvents > 0 {
		title = fmt.Sprintf("Timeline, without the first %s:", terminal.Count(history.OmittedEvents, "event"))
	}
	table := p.Table(title, "TIME", "EVENT", "REASON", "DETAILS")
	for _, e := range history.Events {
		details := e.Message
		if len(e.Usage) > 0 {
			details = join(" ", details, "("+usage(e.Usage)+")")
		}
		table.Row(clock(e.Time), e.Type, e.Reason, details)
	}
}
