package catalog

import (
	"cmp"
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Kind is a namespaced kind that is no job.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// Misfit says why a schema will not do, or returns "".
	Misfit func(*apiextensionsv1.JSONSchemaProps) string
}

// Follower is to one Kind what a Catalog is to jobs, and its methods mean the same.
type Follower struct {
	source   *source
	onObject handlers[func(object *unstructured.Unstructured, deleted bool)]
	onStatus handlers[func()]
}

// Follow returns a follower that is available only while the service has the verbs, besides those that read.
func Follow(service string, cluster *rest.Config, client *kube.Client, kind Kind, verbs ...string) (*Follower, error) {
	connection, err := connect(service, cluster, client)
	if err != nil {
		return nil, err
	}
	f := &Follower{}
	f.source = newSource(connection, kind.Resource, f.viewChanged, f.objectChanged)
	f.source.kind, f.source.misfit, f.source.verbs = kind.Name, kind.Misfit, slices.Concat(readVerbs, verbs)
	return f, nil
}

// Run follows the CRD and its objects until ctx ends.
func (f *Follower) Run(ctx context.Context) { f.source.run(ctx) }

// Status says whether the objects can be seen.
func (f *Follower) Status() *logv1.Framework {
	view := f.source.view()
	return &logv1.Framework{State: view.state, Kind: f.source.kind, Message: frameworks.Shorten(view.message)}
}

// Find returns the object with that UID, or nil.
func (f *Follower) Find(uid string) *unstructured.Unstructured {
	if cache := f.source.view().cache; cache != nil {
		return cache.Find(uid)
	}
	return nil
}

// Get returns the object of that name, or nil.
func (f *Follower) Get(namespace, name string) *unstructured.Unstructured {
	if cache := f.source.view().cache; cache != nil {
		return cache.Get(namespace, name)
	}
	return nil
}

// Fetch reads an object from the API server.
func (f *Follower) Fetch(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := f.source.in(cmp.Or(f.source.view().version, f.source.resource.Version), namespace).Get(ctx, name, metav1.GetOptions{})
	return object, f.source.noted(err)
}

// List returns all objects, in the order in which they were last written.
func (f *Follower) List() []*unstructured.Unstructured { return listInOrder(f.source.view().cache) }

// OnChange calls handle for every object now cached, and then after each change, until ctx ends.
func (f *Follower) OnChange(ctx context.Context, handle func(object *unstructured.Unstructured, deleted bool)) {
	f.onObject.add(ctx, handle)
	for _, object := range f.List() {
		handle(object, false)
	}
}

// OnStatus calls handle after each change to the Status or the cache, until ctx ends.
func (f *Follower) OnStatus(ctx context.Context, handle func()) { f.onStatus.add(ctx, handle) }

// Exists asks the API server whether an object is there.
func (f *Follower) Exists(ctx context.Context, namespace, name, uid string) (bool, error) {
	return f.source.exists(ctx, namespace, name, uid)
}

// Ending asks the API server whether the CRD is gone or being deleted, which deletes all its objects.
func (f *Follower) Ending(ctx context.Context) (bool, error) {
	list, err := f.source.crds.List(ctx, byName(f.source.crdName()))
	return err == nil && (len(list.Items) == 0 || list.Items[0].DeletionTimestamp != nil), err
}

// Patch applies a JSON patch, and waits a little for the result to show in the cache.
func (f *Follower) Patch(ctx context.Context, object *unstructured.Unstructured, patch []byte, subresources ...string) (*unstructured.Unstructured, error) {
	written, err := f.source.in(object.GroupVersionKind().Version, object.GetNamespace()).
		Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, subresources...)
	if cache := f.source.view().cache; err == nil && cache != nil {
		cache.AwaitWrite(ctx, written)
	}
	return written, f.source.noted(err)
}

func (f *Follower) objectChanged(object *unstructured.Unstructured, deleted bool) {
	f.onObject.each(func(handle func(*unstructured.Unstructured, bool)) { handle(object, deleted) })
}

func (f *Follower) viewChanged() {
	for _, object := range f.List() {
		f.objectChanged(object, false)
	}
	f.onStatus.each(func(handle func()) { handle() })
}
