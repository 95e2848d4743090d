package state

import (
	"cmp"
	"strings"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kind is the kind of Kubernetes object that a fact describes.
type Kind string

// The kinds of fact.
const (
	KindNamespace             Kind = "Namespace"
	KindFlavor                Kind = "ResourceFlavor"
	KindClusterQueue          Kind = "ClusterQueue"
	KindLocalQueue            Kind = "LocalQueue"
	KindWorkloadPriorityClass Kind = "WorkloadPriorityClass"
	KindPodPriorityClass      Kind = "PriorityClass"
	KindJob                   Kind = "Job"
	KindWorkload              Kind = "Workload"
)

// KindOf returns the kind of object that o was read from.
func KindOf(o *logv1.Object) Kind {
	switch o.Kind.(type) {
	case *logv1.Object_CoreNamespace:
		return KindNamespace
	case *logv1.Object_Flavor:
		return KindFlavor
	case *logv1.Object_ClusterQueue:
		return KindClusterQueue
	case *logv1.Object_LocalQueue:
		return KindLocalQueue
	case *logv1.Object_WorkloadPriorityClass:
		return KindWorkloadPriorityClass
	case *logv1.Object_PodPriorityClass:
		return KindPodPriorityClass
	}
	if o.GetWorkload().GetFramework() != "" {
		return KindJob
	}
	return KindWorkload
}

// Name is how objects refer to one another.
type Name struct {
	Kind            Kind
	Namespace, Name string
}

func nameOf(o *logv1.Object) Name { return Name{KindOf(o), o.Namespace, o.Name} }

// CompareVersions orders two resourceVersions of one kind: decimals of any length.
func CompareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// IsNews reports whether the fold would accept o, which it does unless it has
// seen that version or a later one, of o or of an object that took its name.
func (s *State) IsNews(o *logv1.Object) bool {
	if t, buried := s.tombstones.byUID[o.Uid]; buried && (t.version == "" || CompareVersions(o.Version, t.version) <= 0) {
		return false
	}
	known := s.objects[o.Uid]
	if w := s.workloads[o.Uid]; w != nil && w.Gone {
		return false
	}
	if known == nil && o.GetWorkload() == nil {
		known = s.named[nameOf(o)]
	}
	return known == nil || CompareVersions(o.Version, known.Version) > 0
}

func (s *State) observe(o *logv1.Object) {
	if !s.IsNews(o) {
		return
	}
	// A Workload object is a workload or an edit, and a change of owner can turn
	// one into the other.
	if old := s.objects[o.Uid]; old != nil && (old.GetWorkload() == nil) != (o.GetWorkload() == nil) {
		s.remove(old)
	}
	s.objects[o.Uid] = o
	if o.GetWorkload() != nil {
		s.observeWorkload(o)
		return
	}
	name := nameOf(o)
	old := s.named[name]
	if old != nil && old.Uid != o.Uid { // deleted and re-created, and the Gone is yet to come
		delete(s.objects, old.Uid)
		s.tombstones.add(old.Uid, "", s.Time)
	}
	s.named[name] = o
	s.redefine(name, old, o)
}

func (s *State) withdraw(gone *logv1.Gone) {
	o := s.objects[gone.Uid]
	if o != nil && gone.Version != "" && CompareVersions(gone.Version, o.Version) <= 0 {
		return
	}
	s.tombstones.add(gone.Uid, gone.Version, s.Time)
	switch w := s.workloads[gone.Uid]; {
	case w != nil && w.Reservation != nil && gone.PodsRemain:
		if !w.Gone {
			s.update(w, func() { w.Gone = true })
		}
	case o != nil:
		s.remove(o)
	}
}

func (s *State) remove(o *logv1.Object) {
	delete(s.objects, o.Uid)
	if w := s.workloads[o.Uid]; w != nil {
		s.removeWorkload(w)
		return
	}
	name := nameOf(o)
	delete(s.named, name)
	s.redefine(name, o, nil)
}

// redefine passes a change on to whatever refers to the name. Either object may be nil.
func (s *State) redefine(name Name, old, o *logv1.Object) {
	switch name.Kind {
	case KindNamespace:
		prefix := queueKey(name.Name, "")
		s.localQueues.Ascend(prefix, func(key string, lq *LocalQueue) bool {
			if !strings.HasPrefix(key, prefix) {
				return false
			}
			s.reviseLocalQueue(lq)
			return true
		})
	case KindFlavor:
		for cq := range s.ClusterQueues() {
			if cq.Uses(name.Name) {
				s.reviseClusterQueue(cq)
			}
		}
	case KindClusterQueue:
		s.defineClusterQueue(name.Name, o.GetClusterQueue())
	case KindLocalQueue:
		s.defineLocalQueue(name.Namespace, name.Name, o.GetLocalQueue())
	case KindWorkloadPriorityClass:
		s.updateAll(func(w *Workload) bool { return w.Fact.GetWorkloadPriorityClass() == name.Name })
	case KindPodPriorityClass:
		before := s.podDefault
		s.podDefault = s.findPodDefault()
		defaultChanged := before != s.podDefault || name.Name == before
		s.updateAll(func(w *Workload) bool {
			return w.Fact.GetPodPriorityClass() == name.Name || defaultChanged && w.Fact.Priority == nil
		})
	case KindWorkload:
		for _, edit := range []*logv1.WorkloadEdit{old.GetWorkloadEdit(), o.GetWorkloadEdit()} {
			if w := s.workloads[edit.GetJobUid()]; w != nil {
				s.update(w, func() {})
			}
		}
	}
}

// findPodDefault follows Kubernetes: of several default classes, the lowest counts.
func (s *State) findPodDefault() string {
	var name string
	var value int32
	for _, o := range s.named {
		class := o.GetPodPriorityClass()
		if class.GetGlobalDefault() && (name == "" || cmp.Or(cmp.Compare(class.Value, value), strings.Compare(o.Name, name)) < 0) {
			name, value = o.Name, class.Value
		}
	}
	return name
}

// tombstoneLife bounds memory. A late fact comes only from a new ingest leader's
// lagging cache, which is seconds behind and withdraws the fact as it catches up.
const tombstoneLife = time.Hour

// tombstones remember withdrawn objects, so that a late fact cannot revive one.
type tombstones struct {
	byUID  map[string]tombstone
	oldest []tombstone
}

type tombstone struct {
	uid     string
	version string // empty if the object can never return
	expires time.Time
}

func (t *tombstones) add(uid, version string, now time.Time) {
	if old, found := t.byUID[uid]; found && (old.version == "" || version != "" && CompareVersions(version, old.version) <= 0) {
		return
	}
	stone := tombstone{uid, version, now.Add(tombstoneLife)}
	t.byUID[uid] = stone
	t.oldest = append(t.oldest, stone)
}

func (t *tombstones) expire(now time.Time) {
	for ; len(t.oldest) > 0 && t.oldest[0].expires.Before(now); t.oldest = t.oldest[1:] {
		if stone := t.oldest[0]; t.byUID[stone.uid] == stone {
			delete(t.byUID, stone.uid)
		}
	}
}
