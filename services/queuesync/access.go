package queuesync

import (
	"context"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// accessProblem says why this replica cannot start and stop a framework's jobs, where ingest may
// not know. It knows as well as we do of a CRD that is missing or not served.
func (t *Term) accessProblem(framework string) (problem string, known bool) {
	switch status := t.Jobs.Status(framework); status.GetState() {
	case logv1.FrameworkState_FRAMEWORK_STATE_UNSPECIFIED:
		return "The configuration of the queue-sync service does not enable it", true
	case logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN:
		return status.Message, true
	case logv1.FrameworkState_FRAMEWORK_STATE_STARTING:
		return "", false
	}
	return "", true
}

// accessNews returns the fact that the log lacks about our access to a framework, or nil.
func (t *Term) accessNews(s *state.State, framework string) *logv1.Object {
	const version = "1" // no object stands behind it, so turns alone order these facts
	uid := "framework-access/" + framework
	problem, known := t.accessProblem(framework)
	if !known || problem == s.Object(uid).GetFrameworkAccess().GetProblem() || s.Framework(framework).GetKind() == "" {
		return nil
	}
	return &logv1.Object{
		Uid: uid, Name: framework, Version: version, Turn: s.NextTurn(uid, version),
		Kind: &logv1.Object_FrameworkAccess{FrameworkAccess: &logv1.FrameworkAccess{Problem: problem}},
	}
}

func (t *Term) sweepAccess(s *state.State) {
	for _, framework := range s.Frameworks() {
		if t.accessNews(s, framework) != nil {
			t.work.Queues.Add(accessName(framework))
		}
	}
}

// syncAccess tells the log, so that no quota goes to jobs that cannot be started.
func (t *Term) syncAccess(ctx context.Context, framework string) error {
	var fact *logv1.Object
	if t.log.Read(func(s *state.State) { fact = t.accessNews(s, framework) }); fact == nil {
		return nil
	}
	return t.report(ctx, placeOf(accessName(framework)), &logv1.Event{Kind: &logv1.Event_Observed{Observed: fact}})
}

func accessName(framework string) state.Name {
	return state.Name{Kind: state.KindFrameworkAccess, Name: framework}
}

// report appends an event in the role of the key's shard.
func (t *Term) report(ctx context.Context, key string, event *logv1.Event) error {
	err := t.log.Append(ctx, eventlog.QueueSync(shardOf(key)), eventlog.Batch{Events: []*logv1.Event{event}})
	if err != nil {
		t.end(err)
	}
	return err
}
