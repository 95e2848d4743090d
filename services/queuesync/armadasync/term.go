package armadasync

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const available = logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE

// Shards is what a term has of queue-sync's.
type Shards struct {
	Log eventlog.Journal
	// Own reports whether a key is in one of them.
	Own func(key string) bool
	// Append logs an event in the key's shard. After an error the term is over.
	Append func(key string, event *logv1.Event) error
	// Schedule asks for a Sync of the name, unless another replica has it.
	Schedule func(name string, delay time.Duration)
	// Emit queues a Kubernetes Event.
	Emit func(subject corev1.ObjectReference, severity, reason, message string)
}

// Term is one spell in charge of some names. It starts no goroutine: its owner calls
// Patrol, and Sync for each name that is scheduled until that succeeds.
type Term struct {
	*Syncer
	shards Shards
	agenda agenda
}

// NewTerm returns a term that schedules names until ctx ends.
func (s *Syncer) NewTerm(ctx context.Context, shards Shards) *Term {
	t := &Term{Syncer: s, shards: shards, agenda: agenda{entries: map[string]entry{}}}
	var crd *logv1.Framework
	context.AfterFunc(ctx, shards.Log.Observe(func(s *state.State, effects state.Effects) {
		for _, name := range effects.ArmadaQueues {
			shards.Schedule(name, 0)
		}
		if now := s.ArmadaCRD(); now != crd {
			crd = now
			t.scheduleAll(s)
		}
	}))
	s.resources.OnStatus(ctx, func() { shards.Log.Read(t.scheduleAll) })
	s.resources.OnChange(ctx, func(object *unstructured.Unstructured, _ bool) { shards.Schedule(object.GetName(), 0) })
	shards.Log.Read(t.scheduleAll)
	s.metrics.count(ctx, t.verdicts)
	return t
}

func (t *Term) scheduleAll(s *state.State) {
	for q := range s.ArmadaQueues() {
		t.shards.Schedule(q.Name, 0)
	}
}

// Sync brings one name up to date: in Armada if there is reason to, and then in Kubernetes.
func (t *Term) Sync(ctx context.Context, name string) (err error) {
	var s queues.Situation
	var seen bool
	t.shards.Log.Read(func(state *state.State) { s, seen = t.situation(state, state.ArmadaQueue(name)), t.sees(state) })
	if !seen && len(s.Resources) > 0 {
		return nil // the CRD's return brings us back
	}
	if s.Deleting() {
		s.Freed = t.freed(s.Resources)
		if s.Uninstalling, err = t.resources.Ending(ctx); err != nil {
			return err
		}
	}
	if t.agenda.due(s, time.Now()) {
		err = t.settle(ctx, &s)
	}
	return errors.Join(err, t.project(ctx, s))
}

func (t *Term) freed(resources []*logv1.Object) (uids []string) {
	for _, r := range resources {
		if object := t.resources.Find(r.Uid); object != nil && r.GetArmadaQueue().Deleting && !slices.Contains(object.GetFinalizers(), queues.Finalizer) {
			uids = append(uids, r.Uid)
		}
	}
	return uids
}

// sees reports whether the log's resources are current, and ours to write to.
func (t *Term) sees(s *state.State) bool {
	return s.ArmadaCRD().GetState() == available && t.resources.Status().State == available
}

// situation goes by our own settings. The log's link is for those who only read.
func (t *Term) situation(s *state.State, q state.ArmadaQueue) queues.Situation {
	return queues.Situation{ArmadaQueue: q, Link: t.link(), Cluster: s.ClusterID()}
}

// situations returns those of our shards, or none while their resources cannot be seen.
func (t *Term) situations() (all []queues.Situation) {
	t.shards.Log.Read(func(s *state.State) {
		if !t.sees(s) {
			return
		}
		for q := range s.ArmadaQueues() {
			if t.shards.Own(q.Name) {
				all = append(all, t.situation(s, q))
			}
		}
	})
	return all
}

// verdicts counts our resources by their reasons.
func (t *Term) verdicts() map[string]int64 {
	counts := map[string]int64{}
	for _, s := range t.situations() {
		for _, resource := range s.Resources {
			if verdict := s.VerdictOn(resource); verdict != nil {
				counts[verdict.Reason]++
			}
		}
	}
	return counts
}
