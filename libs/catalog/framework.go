package catalog

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/frameworks/trainjob"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// framework is one enabled kind.
type framework struct {
	catalog    *Catalog
	name       string
	definition *kinds.Definition

	jobs *source
	// Only TrainJobs have these two.
	runtimes, clusterRuntimes *source
	sources                   []*source
}

func newFramework(c *Catalog, definition *kinds.Definition, verbs []string) *framework {
	f := &framework{catalog: c, name: definition.Name(), definition: definition}
	add := func(plural string, onObject func(*unstructured.Unstructured, bool)) *source {
		s := newSource(c.connection, schema.GroupVersionResource{Group: definition.Group, Version: definition.Version, Resource: plural}, f.viewChanged, onObject)
		f.sources = append(f.sources, s)
		return s
	}
	f.jobs = add(definition.Plural, f.jobChanged)
	f.jobs.kind, f.jobs.verbs = definition.Kind, slices.Concat(f.jobs.verbs, verbs)
	f.jobs.misfit = definition.Misfit
	if !definition.HasPodSets() {
		f.jobs.misfit = trainjob.Misfit
		f.runtimes, f.clusterRuntimes = add(trainjob.Runtimes, f.runtimeChanged), add(trainjob.ClusterRuntimes, f.runtimeChanged)
	}
	return f
}

// status is that of the first source that is not available.
func (f *framework) status() *logv1.Framework {
	status := &logv1.Framework{State: available, Kind: f.definition.Kind}
	for _, source := range f.sources {
		view := source.view()
		if source == f.jobs && view.version != "" {
			status.ApiVersion = f.definition.Group + "/" + view.version
		}
		if view.state != available {
			status.State, status.Message = view.state, frameworks.Shorten(view.message)
			break
		}
	}
	return status
}

// cache is nil until every source is listed: a TrainJob without its runtime would seem to have changed.
func (f *framework) cache() *kube.Cache[*unstructured.Unstructured] {
	if slices.ContainsFunc(f.sources, func(s *source) bool { return s.view().cache == nil }) {
		return nil
	}
	return f.jobs.view().cache
}

func (f *framework) list() []*unstructured.Unstructured { return listInOrder(f.cache()) }

// listInOrder returns objects in the order in which they were last written, which breaks ties in a queue.
func listInOrder(cache *kube.Cache[*unstructured.Unstructured]) []*unstructured.Unstructured {
	if cache == nil {
		return nil
	}
	objects := cache.List()
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return state.CompareVersions(a.GetResourceVersion(), b.GetResourceVersion())
	})
	return objects
}

func (f *framework) wrap(object *unstructured.Unstructured) *frameworks.Custom {
	if f.runtimes == nil {
		return frameworks.NewCustom(object, f.definition, nil)
	}
	// The job keeps these caches even if their CRDs change before it is read.
	namespaced, clusterWide := f.runtimes.view().cache, f.clusterRuntimes.view().cache
	return frameworks.NewCustom(object, f.definition, func(_, namespace, name string) *unstructured.Unstructured {
		cache := namespaced
		if namespace == "" {
			cache = clusterWide
		}
		if cache == nil {
			return nil
		}
		return cache.Get(namespace, name)
	})
}

func (f *framework) jobChanged(object *unstructured.Unstructured, deleted bool) {
	f.catalog.onJob.each(func(handle func(frameworks.Job, bool)) { handle(f.wrap(object), deleted) })
}

func (f *framework) runtimeChanged(runtime *unstructured.Unstructured, _ bool) {
	for _, object := range f.list() {
		clusterScoped, name, _ := trainjob.RuntimeOf(object.Object)
		if name == runtime.GetName() && (clusterScoped || object.GetNamespace() == runtime.GetNamespace()) {
			f.jobChanged(object, false)
		}
	}
}

func (f *framework) viewChanged() {
	for _, object := range f.list() {
		f.jobChanged(object, false)
	}
	f.catalog.onStatus.each(func(handle func(string)) { handle(f.name) })
}
