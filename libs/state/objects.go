package state

import (
	"strings"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kind is the kind of Kubernetes object that a fact describes.
type Kind string

// The kinds of fact.
const (
	KindNamespace             Kind = "Namespace"
	KindFlavor                Kind = "ResourceFlavor"
	KindCohort                Kind = "Cohort"
	KindAdmissionCheck        Kind = "AdmissionCheck"
	KindClusterQueue          Kind = "ClusterQueue"
	KindLocalQueue            Kind = "LocalQueue"
	KindWorkloadPriorityClass Kind = "WorkloadPriorityClass"
	KindPodPriorityClass      Kind = "PriorityClass"
	KindJob                   Kind = "Job"
	KindWorkload              Kind = "Workload"
	KindFramework             Kind = "Framework"
	KindFrameworkAccess       Kind = "FrameworkAccess"
	KindArmadaQueue           Kind = "Queue"
	KindArmadaCRD             Kind = "ArmadaCRD"
	KindArmadaLink            Kind = "ArmadaLink"
	KindKueue                 Kind = "Kueue"
)

// KindOf returns the kind of object that o was read from.
func KindOf(o *logv1.Object) Kind {
	switch o.Kind.(type) {
	case *logv1.Object_CoreNamespace:
		return KindNamespace
	case *logv1.Object_Flavor:
		return KindFlavor
	case *logv1.Object_Cohort:
		return KindCohort
	case *logv1.Object_AdmissionCheck:
		return KindAdmissionCheck
	case *logv1.Object_ClusterQueue:
		return KindClusterQueue
	case *logv1.Object_LocalQueue:
		return KindLocalQueue
	case *logv1.Object_WorkloadPriorityClass:
		return KindWorkloadPriorityClass
	case *logv1.Object_PodPriorityClass:
		return KindPodPriorityClass
	case *logv1.Object_Framework:
		return KindFramework
	case *logv1.Object_FrameworkAccess:
		return KindFrameworkAccess
	case *logv1.Object_ArmadaQueue:
		return KindArmadaQueue
	case *logv1.Object_ArmadaCrd:
		return KindArmadaCRD
	case *logv1.Object_ArmadaLink:
		return KindArmadaLink
	case *logv1.Object_Kueue:
		return KindKueue
	}
	if o.GetWorkload().GetFramework() != "" {
		return KindJob
	}
	return KindWorkload
}

func (s *State) observe(o *logv1.Object) {
	if !s.IsNews(o) {
		return
	}
	// A Workload object is a workload or an edit, and a change of owner can turn
	// one into the other.
	if old := s.Object(o.Uid); old != nil && (old.GetWorkload() == nil) != (o.GetWorkload() == nil) {
		s.remove(old)
	}
	if o.GetWorkload() != nil {
		s.observeWorkload(o)
		return
	}
	name := nameOf(o)
	old := s.named.get(name)
	if old != nil && old.Uid != o.Uid { // deleted and re-created, and the Gone is yet to come
		delete(s.objects, old.Uid)
		s.tombstones.add(old.Uid, edition{}, s.Time)
	}
	s.objects[o.Uid] = o
	s.named.set(o)
	s.redefine(name, old, o)
}

func (s *State) withdraw(gone *logv1.Gone) {
	o, at := s.Object(gone.Uid), edition{gone.Version, gone.Turn}
	if o != nil && at.version != "" && !at.follows(editionOf(o)) {
		return
	}
	s.tombstones.add(gone.Uid, at, s.Time)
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
	if w := s.workloads[o.Uid]; w != nil {
		s.removeWorkload(w)
		return
	}
	name := nameOf(o)
	delete(s.objects, o.Uid)
	s.named.delete(name)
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
		s.reprice(name.Name)
		for cq := range s.ClusterQueues() {
			if cq.Uses(name.Name) {
				s.reviseClusterQueue(cq)
			}
		}
	case KindAdmissionCheck:
		for cq := range s.ClusterQueues() {
			if cq.Needs(name.Name) {
				s.reviseClusterQueue(cq)
			}
		}
	case KindFramework, KindFrameworkAccess:
		s.redefineFramework(name, old)
	case KindArmadaQueue:
		s.defineArmadaResource(name, o)
	case KindKueue:
		s.redefineKueue()
	case KindCohort:
		s.uprooted = true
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
