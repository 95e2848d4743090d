package armadasync

import (
	"context"
	"slices"
	"time"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// No object stands behind the fact about the link, so turns alone order its editions.
const linkUID, linkVersion = "armada-link", "1"

// Patrol looks for drift, and tells the log how that goes, until ctx ends.
func (t *Term) Patrol(ctx context.Context) {
	// Readers need the settings sooner than a slow Armada would answer.
	if t.reportLink(nil) != nil || t.Client == nil {
		return
	}
	for retry := time.Duration(0); ; {
		err := t.compare(ctx)
		if ctx.Err() != nil {
			return
		}
		t.reachable.Report(err)
		pause, problem := t.Interval, ""
		if err != nil {
			retry = nextRetry(retry)
			pause, problem = min(retry, t.Interval), frameworks.Shorten(err.Error())
		} else if retry = 0; t.resources.Status().State == logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN {
			problem = t.resources.Status().Message // which ingest may not know
		}
		if t.reportLink(&problem) != nil {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// compare takes one listing, and schedules the names for which it would make a difference.
func (t *Term) compare(ctx context.Context) error {
	listing, err := t.Client.List(ctx)
	if err != nil {
		return err
	}
	live := queues.ByName(listing)
	for _, s := range t.situations() {
		if step := s.Plan(live[s.Name], 0); step.Report != nil || step.Writes() {
			t.agenda.doubt(s.Name)
			t.shards.Schedule(s.Name, 0)
		}
	}
	return nil
}

func (t *Term) link() *logv1.ArmadaLink {
	if t.Client == nil {
		return &logv1.ArmadaLink{}
	}
	return &logv1.ArmadaLink{Server: t.Client.Server(), Namespaces: t.Namespaces}
}

// reportLink logs our settings and the problem, if they are news. With nil, this server's last problem stands.
func (t *Term) reportLink(problem *string) error {
	if !t.shards.Own(linkUID) {
		return nil
	}
	link := t.link()
	fact := &logv1.Object{Uid: linkUID, Version: linkVersion, Kind: &logv1.Object_ArmadaLink{ArmadaLink: link}}
	var last *logv1.ArmadaLink
	t.shards.Log.Read(func(s *state.State) { last, fact.Turn = s.ArmadaLink(), s.NextTurn(linkUID, linkVersion) })
	if problem != nil {
		link.Problem = *problem
	} else if link.Server == last.GetServer() {
		link.Problem = last.GetProblem()
	}
	if link.Server == last.GetServer() && slices.Equal(link.Namespaces, last.GetNamespaces()) && queues.SameProblem(link.Problem, last.GetProblem()) {
		return nil
	}
	return t.shards.Append(linkUID, &logv1.Event{Kind: &logv1.Event_Observed{Observed: fact}})
}
