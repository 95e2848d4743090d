package state

import (
	"cmp"
	"iter"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// directory is all workloads by namespace, name and UID. Keeping that order is a quarter of the
// cost of a submission, and most services never need it, so it begins when it is first asked for.
type directory struct {
	begin sync.Once // since readers may come together
	// namespaces is nil until then.
	namespaces *btree.Map[string, *folder]
}

// folder is one namespace's. It has the names in it, so that a search fetches no workload from memory.
type folder = btree.BTreeG[listing]

type listing struct {
	name     string
	workload *Workload
}

func listedBefore(a, b listing) bool {
	if order := strings.Compare(a.name, b.name); order != 0 {
		return order < 0
	}
	return a.workload.Object.Uid < b.workload.Object.Uid
}

func (d *directory) add(w *Workload) {
	if d.namespaces != nil {
		d.ensure(w.Object.Namespace).Set(listing{w.Object.Name, w})
	}
}

func (d *directory) ensure(namespace string) *folder {
	f, found := d.namespaces.Get(namespace)
	if !found {
		f = btree.NewBTreeGOptions(listedBefore, btree.Options{NoLocks: true})
		d.namespaces.Set(namespace, f)
	}
	return f
}

func (d *directory) remove(w *Workload) {
	if d.namespaces == nil {
		return
	}
	f, _ := d.namespaces.Get(w.Object.Namespace)
	if f.Delete(listing{w.Object.Name, w}); f.Len() == 0 {
		d.namespaces.Delete(w.Object.Namespace)
	}
}

// KeepDirectory spares the first call of WorkloadsFrom its sorting. It counts as a read.
func (s *State) KeepDirectory() {
	s.directory.begin.Do(func() {
		s.directory.namespaces = &btree.Map[string, *folder]{}
		byNamespace := map[string][]listing{}
		for _, w := range s.workloads {
			byNamespace[w.Object.Namespace] = append(byNamespace[w.Object.Namespace], listing{w.Object.Name, w})
		}
		for namespace, listings := range byNamespace { // so that each folder stays in the processor's cache
			f := s.directory.ensure(namespace)
			for _, l := range listings {
				f.Set(l)
			}
		}
	})
}

// WorkloadsFrom yields workloads by namespace, name and UID, beginning at those. Where the order
// does not matter, Workloads is cheaper.
func (s *State) WorkloadsFrom(namespace, name, uid string) iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		s.KeepDirectory()
		more := true
		visit := func(l listing) bool { more = yield(l.workload); return more }
		s.directory.namespaces.Ascend(namespace, func(at string, f *folder) bool {
			if at == namespace {
				f.Ascend(listing{name, &Workload{Object: &logv1.Object{Uid: uid}}}, visit)
			} else {
				f.Scan(visit)
			}
			return more
		})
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
func (s *State) Held() iter.Seq[*Workload] { return s.held.all }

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
	s.directory.add(w)
	if group := w.Fact.PodGroup; group != nil && !group.Lone {
		s.podGroups.Set(w)
	}
}

// replaceFact allows for a new name, which Kubernetes never gives an object, but a log might.
func (s *State) replaceFact(w *Workload, o *logv1.Object) {
	renamed := s.directory.namespaces != nil && (o.Namespace != w.Object.Namespace || o.Name != w.Object.Name)
	if renamed {
		s.directory.remove(w)
	}
	if w.Object, w.Fact = o, o.GetWorkload(); renamed {
		s.directory.add(w)
	}
}

func groupedBefore(a, b *Workload) bool {
	return cmp.Or(strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Fact.WorkloadName, b.Fact.WorkloadName),
		strings.Compare(a.Object.Uid, b.Object.Uid)) < 0
}
