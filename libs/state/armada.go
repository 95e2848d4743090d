package state

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// recentArmadaChanges is how many the fold keeps of each queue. The log has them all.
const recentArmadaChanges = 10

// ArmadaQueue is all that the log says of one queue name. It never changes, and so may be kept.
type ArmadaQueue struct {
	Name string
	// Resources are the Queue resources of that name in all namespaces, the first to be made first.
	Resources []*logv1.Object
	// Standing is queue-sync's last word, or nil.
	Standing *logv1.ArmadaStanding
	// Recent are its latest changes, oldest first.
	Recent []*logv1.ArmadaPast
}

// Verdict returns the last about a resource, which may be about an earlier generation, or nil.
func (q ArmadaQueue) Verdict(uid string) *logv1.ArmadaVerdict {
	for _, verdict := range q.Standing.GetVerdicts() {
		if verdict.Uid == uid {
			return verdict
		}
	}
	return nil
}

// ArmadaQueue returns what is known of that name, which may be nothing else.
func (s *State) ArmadaQueue(name string) ArmadaQueue {
	q, _ := s.armadaQueues.Get(name)
	q.Name = name
	return q
}

// ArmadaQueues yields, by name, those that have a resource or a standing.
func (s *State) ArmadaQueues() iter.Seq[ArmadaQueue] { return values(&s.armadaQueues) }

// ArmadaCRD returns how far ingest can see Queue resources, or nil if their CRD is not installed.
func (s *State) ArmadaCRD() *logv1.Framework {
	return s.named.get(Name{Kind: KindArmadaCRD}).GetArmadaCrd()
}

// ArmadaLink returns what queue-sync last said of its connection, or nil.
func (s *State) ArmadaLink() *logv1.ArmadaLink {
	return s.named.get(Name{Kind: KindArmadaLink}).GetArmadaLink()
}

// ClusterID returns the UID of the namespace kube-system, which lasts as long as the cluster.
func (s *State) ClusterID() string {
	return s.named.get(Name{Kind: KindNamespace, Name: "kube-system"}).GetUid()
}

// CompareArmadaResources orders the resources of one name. Creation times are in whole
// seconds, and within one the version tells, since only a change to the spec moves it.
func CompareArmadaResources(a, b *logv1.Object) int {
	return cmp.Or(cmp.Compare(a.GetArmadaQueue().CreatedUnix, b.GetArmadaQueue().CreatedUnix),
		CompareVersions(a.Version, b.Version), cmp.Compare(a.Namespace, b.Namespace))
}

// defineArmadaResource takes nil for one that is gone.
func (s *State) defineArmadaResource(name Name, o *logv1.Object) {
	s.effects.ArmadaQueues = append(s.effects.ArmadaQueues, name.Name)
	s.changeArmadaQueue(name.Name, func(q *ArmadaQueue) {
		q.Resources = slices.DeleteFunc(slices.Clone(q.Resources), func(r *logv1.Object) bool { return r.Namespace == name.Namespace })
		if o != nil {
			q.Resources = append(q.Resources, o)
			slices.SortFunc(q.Resources, CompareArmadaResources)
		}
	})
}

func (s *State) reportArmada(report *logv1.ArmadaReported) {
	s.changeArmadaQueue(report.Standing.Name, func(q *ArmadaQueue) {
		if report.Standing.Ownership == nil && len(report.Standing.Verdicts) == 0 {
			q.Standing, q.Recent = nil, nil
			return
		}
		recent := slices.Clone(q.Recent)
		for _, change := range report.Changes {
			recent = append(recent, &logv1.ArmadaPast{Sequence: s.Sequence, TimeUnixNano: toNanos(s.Time), Change: change})
		}
		q.Standing, q.Recent = report.Standing, recent[max(0, len(recent)-recentArmadaChanges):]
	})
}

func (s *State) changeArmadaQueue(name string, change func(*ArmadaQueue)) {
	q := s.ArmadaQueue(name)
	if change(&q); len(q.Resources) == 0 && q.Standing == nil {
		s.armadaQueues.Delete(name)
	} else {
		s.armadaQueues.Set(name, q)
	}
}

func checkStanding(standing *logv1.ArmadaStanding) error {
	if standing.GetName() == "" {
		return errors.New("an Armada queue has no name")
	}
	return nil
}
