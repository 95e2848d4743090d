package state

import (
	"iter"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Name is how objects refer to one another.
type Name struct {
	Kind            Kind
	Namespace, Name string
}

func nameOf(o *logv1.Object) Name { return Name{KindOf(o), o.Namespace, o.Name} }

// place is a name within one kind.
type place struct{ namespace, name string }

// registry holds objects by name. Each kind is apart, since the fold asks most often
// about those that have few objects or none.
type registry map[Kind]map[place]*logv1.Object

func (r registry) get(name Name) *logv1.Object { return r[name.Kind][place{name.Namespace, name.Name}] }

func (r registry) set(o *logv1.Object) {
	kind := KindOf(o)
	if r[kind] == nil {
		r[kind] = map[place]*logv1.Object{}
	}
	r[kind][place{o.Namespace, o.Name}] = o
}

func (r registry) delete(name Name) {
	if delete(r[name.Kind], place{name.Namespace, name.Name}); len(r[name.Kind]) == 0 {
		delete(r, name.Kind)
	}
}

// all yields the objects in no particular order.
func (r registry) all() iter.Seq[*logv1.Object] {
	return func(yield func(*logv1.Object) bool) {
		for _, objects := range r {
			for _, o := range objects {
				if !yield(o) {
					return
				}
			}
		}
	}
}
