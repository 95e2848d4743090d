package ingest

import (
	"context"
	"slices"
	"strings"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// No object stands behind a fact about a framework, so it has a UID of our making and one version.
const (
	frameworkUID     = "framework/"
	frameworkVersion = "1"
)

func frameworkChange(name string) change {
	return change{objectKey: objectKey{state.KindFramework, frameworkUID + name}}
}

// frameworkNames lists those that the configuration names.
func (c *Cluster) frameworkNames() []string {
	settings := c.jobRules.settings
	names := slices.Concat(settings.Unsupported, catalog.WithPods(settings.Gated))
	if settings.BatchJobs {
		names = append(names, frameworks.BatchJob)
	}
	for _, definition := range settings.Frameworks {
		names = append(names, definition.Name())
	}
	return names
}

func (t *Term) watchFrameworks(ctx context.Context) {
	t.cluster.Jobs.OnStatus(ctx, func(string) {
		t.reframed.Store(true)
		t.backlog.signal()
	})
}

// reframe looks at all that a change to a framework can affect without an event. The frameworks
// come last, so that none is available in the log while the facts about its jobs are old.
func (t *Term) reframe() {
	var uids []string
	t.log.Read(func(s *state.State) {
		for o := range s.Objects() {
			if isCustom(o) {
				uids = append(uids, o.Uid)
			}
		}
	})
	for _, job := range t.cluster.Jobs.List() {
		if t.cluster.jobRules.unreviewedOwner(job) != nil {
			uids = append(uids, string(job.GetUID()))
		}
	}
	slices.Sort(uids)
	for _, uid := range uids {
		t.backlog.add(change{objectKey: objectKey{state.KindJob, uid}})
	}
	for _, name := range t.cluster.frameworkNames() {
		t.backlog.add(frameworkChange(name))
	}
}

// frameworkDifference returns the event that brings the log up to date about one framework.
func (t *Term) frameworkDifference(uid string) []*logv1.Event {
	name, was := strings.TrimPrefix(uid, frameworkUID), t.logged(uid)
	var status *logv1.Framework
	switch settings := t.cluster.jobRules.settings; {
	case slices.Contains(settings.Unsupported, name):
		status = &logv1.Framework{
			State:   logv1.FrameworkState_FRAMEWORK_STATE_UNSUPPORTED,
			Message: "Usher has no definition of it, so its jobs run without admission",
		}
	case slices.Contains(t.cluster.frameworkNames(), name):
		status = t.cluster.Jobs.Status(name)
	case was.fact == nil:
		return nil
	case name != frameworks.BatchJob && t.holdsQuota(name):
		status = &logv1.Framework{
			State: logv1.FrameworkState_FRAMEWORK_STATE_DISABLED, Kind: was.fact.GetFramework().GetKind(),
			Message: "The configuration no longer names it. Its jobs keep their quota until their pods end",
		}
	default:
		return withdrawn(was.fact)
	}
	fact := &logv1.Object{Uid: uid, Name: name, Version: frameworkVersion, Kind: &logv1.Object_Framework{Framework: status}}
	if !t.isNews(fact, was) {
		return nil
	}
	return []*logv1.Event{observed(fact)}
}

func (t *Term) holdsQuota(framework string) (holds bool) {
	t.log.Read(func(s *state.State) {
		for cq := range s.ClusterQueues() {
			for w := range cq.Holders() {
				holds = holds || w.Fact.Framework == framework
			}
		}
	})
	return holds
}

// disabled reports whether the fact is about a job of a kind that is no longer watched.
func (c *Cluster) disabled(o *logv1.Object) bool {
	return isCustom(o) && c.Jobs.Status(o.GetWorkload().Framework) == nil
}

// isCustom reports whether the fact is about a job whose framework can come and go.
func isCustom(o *logv1.Object) bool {
	framework := o.GetWorkload().GetFramework()
	return framework != "" && framework != frameworks.BatchJob
}

// abandonment withdraws a job of a disabled framework, once its pods have ended. It returns if that is enabled again.
func (t *Term) abandonment(was logged) ([]*logv1.Event, error) {
	if was.holdsQuota {
		if pod, err := t.livePod(was.fact); pod != nil || err != nil {
			return nil, err
		}
		t.postponed.add(frameworkChange(was.fact.GetWorkload().Framework))
	}
	return withdrawn(was.fact), nil
}

// withdrawn takes a fact out of the log at its own version.
func withdrawn(fact *logv1.Object) []*logv1.Event {
	return gone(&logv1.Gone{Uid: fact.Uid, Version: fact.Version, Turn: fact.Turn + 1})
}
