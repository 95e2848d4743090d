package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// The resources that have objects.
const (
	namespaces         = "namespaces"
	flavors            = "resourceflavors"
	clusterQueues      = "clusterqueues"
	localQueues        = "localqueues"
	cohorts            = "cohorts"
	admissionChecks    = "admissionchecks"
	workloadPriorities = "workloadpriorityclasses"
	workloads          = "workloads"
	jobs               = "jobs"
	pods               = "pods"
	statefulSets       = "statefulsets"
	// gatedPods are kept apart from the pods of Jobs, as a label selector would keep them.
	gatedPods = "gated pods"
)

type object interface {
	metav1.Object
	runtime.Object
}

func nameOf(o object) string { return o.GetNamespace() + "/" + o.GetName() }

// store is etcd, for one resource. A stored object is never changed.
type store struct {
	api     *apiServer
	objects map[string]object
	sorted  []object // by name
	changes []change
}

type change struct {
	object  object
	deleted bool
	at      time.Time
}

func (s *store) list() []object { return s.sorted }

func (s *store) create(o object) object {
	o.SetUID(types.UID(fmt.Sprint(o.GetName(), ".", s.api.version)))
	o.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	o.SetGeneration(1)
	return s.commit(o, false)
}

// update takes o over. It removes an object that is being deleted once its last finalizer has gone.
func (s *store) update(o object) object {
	old := s.objects[nameOf(o)]
	// The first comparison is only quicker.
	if was, is := part(old, "Spec").Interface(), part(o, "Spec").Interface(); !reflect.DeepEqual(was, is) && !equality.Semantic.DeepEqual(was, is) {
		o.SetGeneration(old.GetGeneration() + 1)
	}
	return s.commit(o, o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0)
}

func (s *store) delete(o object) {
	if o.GetDeletionTimestamp() == nil {
		o = o.DeepCopyObject().(object)
		o.SetDeletionTimestamp(new(metav1.Now().Rfc3339Copy()))
		s.update(o)
	}
}

func (s *store) commit(o object, deleted bool) object {
	s.api.version++
	o.SetResourceVersion(strconv.Itoa(s.api.version))
	name := nameOf(o)
	i, found := slices.BinarySearchFunc(s.sorted, name, func(o object, name string) int { return strings.Compare(nameOf(o), name) })
	s.sorted = slices.Clone(s.sorted) // so that a caller can write while it ranges over a list
	if found {
		s.sorted = slices.Delete(s.sorted, i, i+1)
	}
	if delete(s.objects, name); !deleted {
		s.objects[name], s.sorted = o, slices.Insert(s.sorted, i, o)
	}
	s.changes = append(s.changes, change{o, deleted, time.Now()})
	s.api.noteChange(o, deleted)
	return o
}

func part(o object, name string) reflect.Value { return reflect.ValueOf(o).Elem().FieldByName(name) }

// all returns a store's objects with their type.
func all[T object](w *world, resource string) []T {
	stored := w.api.storeOf(resource).list()
	objects := make([]T, len(stored))
	for i, o := range stored {
		objects[i] = o.(T)
	}
	return objects
}

// edit updates a copy of o.
func edit[T object](w *world, resource string, o T, change func(T)) {
	o = o.DeepCopyObject().(T)
	change(o)
	w.api.storeOf(resource).update(o)
}
