package catalog

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/kube"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	available    = logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE
	notInstalled = logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED
	starting     = logv1.FrameworkState_FRAMEWORK_STATE_STARTING
	forbidden    = logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN
	notServed    = logv1.FrameworkState_FRAMEWORK_STATE_NOT_SERVED
	failing      = logv1.FrameworkState_FRAMEWORK_STATE_FAILING
)

// source follows one CRD, and the objects that it defines.
type source struct {
	*connection
	// resource has the version that is preferred.
	resource schema.GroupVersionResource
	// kind is what the CRD must call its objects, if that matters.
	kind   string
	verbs  []string
	misfit func(*apiextensionsv1.JSONSchemaProps) string

	onView   func()
	onObject func(object *unstructured.Unstructured, deleted bool)

	current atomic.Pointer[view]
	wake    chan struct{}
	// doubted says that a request was forbidden, so the rights must be reviewed.
	doubted atomic.Bool
}

// view is what a source shows at one moment.
type view struct {
	state   logv1.FrameworkState
	message string
	// version is set while one is served that fits, and cache once that has been listed.
	version string
	cache   *kube.Cache[*unstructured.Unstructured]
	misfits map[string]string // by version
}

func newSource(c *connection, resource schema.GroupVersionResource, onView func(), onObject func(*unstructured.Unstructured, bool)) *source {
	s := &source{connection: c, resource: resource, verbs: readVerbs, onView: onView, onObject: onObject, wake: make(chan struct{}, 1)}
	s.current.Store(&view{state: starting})
	return s
}

func (s *source) view() *view { return s.current.Load() }

func (s *source) crdName() string { return s.resource.GroupResource().String() }

func (s *source) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *source) doubtRights() {
	s.doubted.Store(true)
	s.signal()
}

// incarnation is what a cache belongs to. Its zero value has none.
type incarnation struct {
	crd     types.UID
	version string
}

func (s *source) run(ctx context.Context) {
	crds := startInformer(ctx, s.crds, kube.CacheOptions[*apiextensionsv1.CustomResourceDefinition]{
		FieldSelector: byName(s.crdName()).FieldSelector, Trim: s.digest,
	}, s.signal, func(*apiextensionsv1.CustomResourceDefinition, bool) { s.signal() })
	defer crds.stop()

	var (
		followed incarnation
		objects  *informer[*unstructured.Unstructured]
		denied   []string
	)
	defer func() { objects.stop() }()
	for ctx.Err() == nil {
		next, wanted := s.choose(crds.Get("", s.crdName()))
		if wanted != followed {
			s.show(next) // before the old cache freezes
			objects.stop()
			followed, objects, denied = wanted, s.follow(ctx, wanted), nil
			s.doubted.Store(true)
		}
		if objects != nil {
			if s.doubted.Swap(false) || denied != nil || apierrors.IsForbidden(objects.failure()) {
				denied = s.deniedVerbs(ctx, s.resource.GroupResource(), s.verbs)
			}
			s.judge(&next, objects, denied)
		}
		switch err := crds.failure(); {
		case apierrors.IsForbidden(err):
			next.state, next.message = forbidden, s.missingRule(crdResource, []string{"list", "watch"})
		case err != nil:
			next.state, next.message = failing, fmt.Sprintf("The CRD %s cannot be watched: %v", s.crdName(), err)
		case !crds.Filled():
			next = view{state: starting}
		}
		s.show(next)

		// Rights are not watched, so those that are missing are asked for again.
		var retry <-chan time.Time
		if denied != nil {
			retry = time.After(longestRetry)
		}
		select {
		case <-s.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (s *source) follow(ctx context.Context, wanted incarnation) *informer[*unstructured.Unstructured] {
	if wanted == (incarnation{}) {
		return nil
	}
	client := s.watcher.Resource(s.resource.GroupResource().WithVersion(wanted.version))
	return startInformer(ctx, client, kube.CacheOptions[*unstructured.Unstructured]{}, s.signal, s.onObject)
}

// judge completes the view of a CRD that is served.
func (s *source) judge(v *view, objects *informer[*unstructured.Unstructured], denied []string) {
	if objects.Filled() {
		v.cache = objects.Cache
	}
	switch err := objects.failure(); {
	case denied != nil:
		v.state, v.message = forbidden, s.missingRule(s.resource.GroupResource(), denied)
	case err != nil:
		v.state, v.message = failing, fmt.Sprintf("The API server does not list %s: %v", s.crdName(), err)
	case v.cache != nil:
		v.state = available
	}
}

func (s *source) show(next view) {
	old := s.current.Swap(&next)
	if old.state != next.state || old.message != next.message || old.version != next.version || old.cache != next.cache || !maps.Equal(old.misfits, next.misfits) {
		s.onView()
	}
}
