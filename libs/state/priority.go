package state

import (
	"cmp"
	"fmt"
	"strings"
	"unique"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Class is the priority class that it resolved to, if any.
func (w *Workload) Class() Name {
	if w.class == (unique.Handle[Name]{}) {
		return Name{}
	}
	return w.class.Value()
}

func (w *Workload) setClass(class Name) {
	if class == (Name{}) {
		w.class = unique.Handle[Name]{}
	} else if class != w.Class() {
		w.class = unique.Make(class)
	}
}

// resolvePriority returns a cause if w names a class that it has never found. A
// class that is deleted later leaves its value behind, as it does in a Pod.
func (s *State) resolvePriority(w *Workload, edit *logv1.WorkloadEdit) (unresolved *Cause) {
	var class Name
	switch p := w.Fact.Priority.(type) {
	case *logv1.Workload_WorkloadPriorityClass:
		class = Name{Kind: KindWorkloadPriorityClass, Name: p.WorkloadPriorityClass}
	case *logv1.Workload_PodPriorityClass:
		class = Name{Kind: KindPodPriorityClass, Name: p.PodPriorityClass}
	case nil:
		class = Name{Kind: KindPodPriorityClass, Name: s.podDefault}
	}
	switch o := s.named.get(class); {
	case class.Name == "":
		w.setClass(Name{})
		w.ClassPriority = w.Fact.GetPriorityValue()
	case o != nil:
		w.setClass(class)
		w.ClassPriority = cmp.Or(o.GetWorkloadPriorityClass(), o.GetPodPriorityClass()).Value
	case class != w.Class():
		w.setClass(Name{})
		w.ClassPriority = 0
		unresolved = &Cause{ReasonInadmissible, fmt.Sprintf("%s %s does not exist", class.Kind, class.Name)}
	}
	w.Priority = w.ClassPriority
	if edit != nil && edit.Priority != nil {
		w.Priority = *edit.Priority
	}
	return unresolved
}

// findPodDefault follows Kubernetes: of several default classes, the lowest counts.
func (s *State) findPodDefault() string {
	var name string
	var value int32
	for _, o := range s.named[KindPodPriorityClass] {
		class := o.GetPodPriorityClass()
		if class.GetGlobalDefault() && (name == "" || cmp.Or(cmp.Compare(class.Value, value), strings.Compare(o.Name, name)) < 0) {
			name, value = o.Name, class.Value
		}
	}
	return name
}
