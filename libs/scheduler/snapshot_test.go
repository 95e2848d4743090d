package scheduler_test

import (
	"reflect"
	"slices"
	"unique"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// restored returns the state as it comes back from a stored snapshot.
func restored(t failer, s *state.State) *state.State {
	t.Helper()
	data, err := proto.Marshal(s.Snapshot())
	if err == nil {
		s, err = state.RestoreEncoded(data)
	}
	if err != nil {
		t.Fatalf("restore a snapshot: %v", err)
	}
	return s
}

// mustBeSame compares every field, private ones too, so a field that is added to the
// state and not to the snapshot fails here.
func mustBeSame(t failer, what string, want, got *state.State) {
	t.Helper()
	if !cmp.Equal(want, got, wholeState) {
		t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got, wholeState))
	}
}

var wholeState = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmp.Comparer(proto.Equal),
	cmp.Comparer(func(a, b [256]state.Digest) bool { return a == b }),
	cmpopts.EquateEmpty(),
	cmpopts.IgnoreTypes(state.Effects{}),
	cmp.Comparer(func(a, b unique.Handle[state.Name]) bool { return a == b }),

	// These only save work, and what they hold depends on the past.
	cmpopts.IgnoreFields(state.State{}, "decoder", "shapes", "directory"),
	cmpopts.IgnoreFields(state.Shape{}, "needs"),

	// A tree's inner shape depends on its past, so only its items count.
	cmp.Transformer("Workloads", func(set btree.BTreeG[*state.Workload]) []string { return uids(set.Scan) }),
	cmp.Transformer("Roster", func(set btree.Map[uint64, *state.Workload]) []string { return uids(slices.Values(set.Values())) }),
	items[*state.ClusterQueue](), items[*state.LocalQueue](), items[*state.Shape](),

	// Quota is compared where the state lists its trees, and elsewhere by name.
	cmp.Comparer(func(a, b *quota.Tree) bool { return reflect.DeepEqual(a, b) }),
	cmp.Comparer(func(a, b *quota.Node) bool { return a == b || a != nil && b != nil && a.Name == b.Name }),

	// Queues are compared where the state lists them, and elsewhere by name.
	cmp.FilterPath(isReference, cmp.Options{
		cmp.Comparer(func(a, b *state.ClusterQueue) bool { return a == b || a != nil && b != nil && a.Name == b.Name }),
		cmp.Comparer(func(a, b *state.Tree) bool { return a == b || a != nil && b != nil && a.Root.Name == b.Root.Name }),
		cmp.Comparer(func(a, b *state.LocalQueue) bool {
			return a == b || a != nil && b != nil && a.Namespace == b.Namespace && a.Name == b.Name
		}),
	}),
}

func items[V any]() cmp.Option {
	return cmp.Transformer("Items", func(m btree.Map[string, V]) []V { return m.Values() })
}

func isReference(path cmp.Path) bool {
	within := []reflect.Type{reflect.TypeFor[state.Workload](), reflect.TypeFor[state.ClusterQueue](), reflect.TypeFor[state.LocalQueue](), reflect.TypeFor[state.Tree]()}
	return slices.ContainsFunc(path, func(step cmp.PathStep) bool { return slices.Contains(within, step.Type()) })
}
