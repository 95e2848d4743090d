package state

import (
	"cmp"
	"iter"
	"strings"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// WorkloadsFrom yields workloads by namespace, name and UID, beginning at those.
func (s *State) WorkloadsFrom(namespace, name, uid string) iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		s.directory.Ascend(&Workload{Object: &logv1.Object{Namespace: namespace, Name: name, Uid: uid}}, yield)
	}
}

// PodGroup returns the group of pods whose Workload has that name, or nil. A lone pod is no group.
func (s *State) PodGroup(namespace, name string) *Workload {
	for w := range s.podGroupsFrom(namespace, name) {
		if w.Object.Namespace == namespace && w.Fact.WorkloadName == name {
			return w
		}
		break
	}
	return nil
}

// PodGroups yields those of one namespace whose names begin with prefix.
func (s *State) PodGroups(namespace, prefix string) iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		for w := range s.podGroupsFrom(namespace, prefix) {
			if w.Object.Namespace != namespace || !strings.HasPrefix(w.Fact.WorkloadName, prefix) || !yield(w) {
				return
			}
		}
	}
}

// AllPodGroups yields them all, by namespace and name.
func (s *State) AllPodGroups() iter.Seq[*Workload] { return s.podGroups.Scan }

func (s *State) podGroupsFrom(namespace, name string) iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		s.podGroups.Ascend(&Workload{Object: &logv1.Object{Namespace: namespace}, Fact: &logv1.Workload{WorkloadName: name}}, yield)
	}
}

// Held yields, by arrival, the workloads that are Held.
func (s *State) Held() iter.Seq[*Workload] { return s.held.Scan }

// KindOfJob returns the kind of object that was submitted. If ingest has not said
// which that is, the framework's name still tells two jobs of one name apart.
func (s *State) KindOfJob(w *Workload) string {
	switch w.Fact.Framework {
	case "":
		return string(KindWorkload)
	case "batch/job":
		return string(KindJob)
	case "pod":
		if group := w.Fact.PodGroup; group != nil && !group.Lone {
			return "PodGroup"
		}
	}
	return cmp.Or(s.Framework(w.Fact.Framework).GetKind(), w.Fact.Framework)
}

// NamedTo is what a message about reader calls w. Whoever may read one namespace's
// messages learns no names from another's.
func (w *Workload) NamedTo(reader *Workload) string {
	if w.Object.Namespace != reader.Object.Namespace {
		return "a workload of another namespace"
	}
	return w.Object.Namespace + "/" + w.Object.Name
}

func (s *State) addWorkload(w *Workload) {
	s.workloads[w.Object.Uid] = w
	s.directory.Set(w)
	if group := w.Fact.PodGroup; group != nil && !group.Lone {
		s.podGroups.Set(w)
	}
}

func groupedBefore(a, b *Workload) bool {
	return cmp.Or(strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Fact.WorkloadName, b.Fact.WorkloadName),
		strings.Compare(a.Object.Uid, b.Object.Uid)) < 0
}

func namedBefore(a, b *Workload) bool {
	if a.Object.Namespace != b.Object.Namespace {
		return a.Object.Namespace < b.Object.Namespace
	}
	return cmp.Or(strings.Compare(a.Object.Name, b.Object.Name), strings.Compare(a.Object.Uid, b.Object.Uid)) < 0
}
