// Package catalog keeps the jobs of every enabled framework at hand, while their CRDs come,
// change and go. A Follower does the same for a kind that is no job.
//
// # Invariants
//
//   - A cache belongs to one incarnation and one version of a CRD, and ends with either.
//     Group, plural and version come from the CRD itself, since discovery trails it.
//   - A job that is not cached may still exist. Only a delete event or Exists says otherwise,
//     and Exists never takes an endpoint that is gone for an object that is.
//   - A framework's jobs show only once all that they are read from has been listed.
//   - No framework waits for another, and none has a part in the process's health.
package catalog

import (
	"context"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Catalog belongs to the process, and its handlers to a term. Its jobs are shared: copy one
// before changing it.
type Catalog struct {
	// Pods has the managed pods, and finds them by PodKey. It is nil unless a framework gates them.
	Pods      kube.View[*corev1.Pod]
	gated     []string
	followers map[string]*Follower

	client *kube.Client
	batch  kube.View[*batchv1.Job]

	connection *connection
	frameworks []*framework
	names      []string
	onJob      handlers[func(job frameworks.Job, deleted bool)]
	onStatus   handlers[func(framework string)]
}

// New returns a catalog of batch/v1 Jobs alone.
func New(client *kube.Client, jobs kube.View[*batchv1.Job]) *Catalog {
	return &Catalog{client: client, batch: jobs}
}

// Enable adds those kinds. Each is available only while the service has the verbs on it, besides
// those that read. Call it once, before Run.
func (c *Catalog) Enable(service string, cluster *rest.Config, definitions []*kinds.Definition, verbs ...string) (err error) {
	if c.connection, err = connect(service, cluster, c.client); err != nil {
		return err
	}
	for _, definition := range definitions {
		c.frameworks, c.names = append(c.frameworks, newFramework(c, definition, verbs)), append(c.names, definition.Name())
	}
	return nil
}

// Run follows the CRDs and their objects until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, follower := range c.followers {
		running.Go(func() { follower.Run(ctx) })
	}
	for _, f := range c.frameworks {
		for _, source := range f.sources {
			running.Go(func() { source.run(ctx) })
		}
	}
}

func (c *Catalog) framework(name string) *framework {
	if i := slices.Index(c.names, name); i >= 0 {
		return c.frameworks[i]
	}
	return nil
}

// Definition returns that of an enabled framework, or nil. Batch Jobs have none.
func (c *Catalog) Definition(framework string) *kinds.Definition {
	if f := c.framework(framework); f != nil {
		return f.definition
	}
	return nil
}

// Status says whether the jobs of a framework can be seen. It is nil for one that is not enabled.
func (c *Catalog) Status(framework string) *logv1.Framework {
	if framework == frameworks.BatchJob {
		return &logv1.Framework{State: available, Kind: "Job", ApiVersion: batchv1.SchemeGroupVersion.String()}
	}
	if f := c.framework(framework); f != nil {
		return f.status()
	}
	if slices.Contains(c.gated, framework) {
		return c.gatedStatus(framework)
	}
	return nil
}

// Starting reports whether any framework has yet to be listed, or to be found wanting.
func (c *Catalog) Starting() bool {
	return slices.ContainsFunc(slices.Concat(c.names, c.gated), func(name string) bool { return c.Status(name).State == starting })
}

// Find returns the job with that UID, or nil.
func (c *Catalog) Find(uid string) frameworks.Job {
	if job := c.batch.Find(uid); job != nil {
		return frameworks.Batch{Job: job}
	}
	for _, f := range c.frameworks {
		if cache := f.cache(); cache != nil {
			if object := cache.Find(uid); object != nil {
				return f.wrap(object)
			}
		}
	}
	return nil
}

// List returns all jobs, in no order.
func (c *Catalog) List() (jobs []frameworks.Job) {
	for _, job := range c.batch.List() {
		jobs = append(jobs, frameworks.Batch{Job: job})
	}
	for _, f := range c.frameworks {
		for _, object := range f.list() {
			jobs = append(jobs, f.wrap(object))
		}
	}
	return jobs
}

// Read returns the job that an object from elsewhere is, or nil if its kind is not enabled.
// The misfit says why a job of that version cannot be managed, if it cannot.
func (c *Catalog) Read(object *unstructured.Unstructured) (job *frameworks.Custom, misfit string) {
	kind := object.GroupVersionKind()
	f := c.framework(frameworks.NameOf(kind.GroupKind()))
	if f == nil {
		return nil, ""
	}
	return f.wrap(object), f.jobs.view().misfits[kind.Version]
}

// ProjectionOf is frameworks.ProjectionOf with the kinds that are enabled.
func (c *Catalog) ProjectionOf(w *kueue.Workload) (frameworks.Projected, bool) {
	if c.Pods != nil {
		return frameworks.ProjectionOf(w, append(slices.Clip(c.names), config.Pods)...)
	}
	return frameworks.ProjectionOf(w, c.names...)
}

// OnChange calls f for every job now cached, and then whenever one may read differently, until ctx ends.
func (c *Catalog) OnChange(ctx context.Context, f func(job frameworks.Job, deleted bool)) error {
	c.onJob.add(ctx, f)
	for _, framework := range c.frameworks {
		for _, object := range framework.list() {
			f(framework.wrap(object), false)
		}
	}
	return c.batch.OnChange(ctx, func(job *batchv1.Job, deleted bool) { f(frameworks.Batch{Job: job}, deleted) })
}

// OnStatus calls f after each change to a framework's Status or cache, until ctx ends. Jobs that
// have come into view are reported first, and those that went out of view are not reported.
func (c *Catalog) OnStatus(ctx context.Context, f func(framework string)) {
	c.onStatus.add(ctx, f)
	for name, follower := range c.followers {
		follower.OnStatus(ctx, func() { f(name) })
	}
}

// handlers are functions to call, each until its context ends.
type handlers[F any] struct {
	mu  sync.Mutex
	all []*F // replaced, never written to
}

func (h *handlers[F]) add(ctx context.Context, f F) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.all = append(slices.Clip(h.all), &f)
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.all = slices.DeleteFunc(slices.Clone(h.all), func(other *F) bool { return other == &f })
	})
}

func (h *handlers[F]) each(call func(F)) {
	h.mu.Lock()
	all := h.all
	h.mu.Unlock()
	for _, f := range all {
		call(*f)
	}
}
