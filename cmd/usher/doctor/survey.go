package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/pager"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// survey goes through the cluster's objects a page at a time, and keeps only names.
type survey struct {
	*cluster
	// served has each kind by its integration's name, the preferred version first.
	served     map[string][]servedKind
	namespaces map[string]labels.Set

	lacks  []lack
	found  []finding // one for each of lacks
	failed []finding
}

type servedKind struct {
	resource schema.GroupVersionResource
	kind     string
}

func (s *survey) discover(ctx context.Context) error {
	_, lists, err := s.client.Discovery().ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // an APIService that is down is another check's to report
		return err
	}
	s.served = map[string][]servedKind{}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				name := config.IntegrationOf(schema.GroupKind{Group: version.Group, Kind: resource.Kind})
				s.served[name] = append(s.served[name], servedKind{version.WithResource(resource.Name), resource.Kind})
			}
		}
	}
	return nil
}

func (s *survey) note(l lack, object string) {
	i := slices.Index(s.lacks, l)
	if i < 0 {
		status := s.atTakeover()
		if l.harmless {
			status = warning
		}
		i, s.lacks, s.found = len(s.lacks), append(s.lacks, l), append(s.found, features.says(status, "%s", l.message).fix("%s", l.fix))
	}
	s.found[i] = s.found[i].naming(object)
}

func (s *survey) noteTopology(object string) {
	if s.topologyOnQuotaAlone {
		s.note(ignoredTopology, object)
	} else {
		s.note(noTopology, object)
	}
}

func (s *survey) noteFact(fact *logv1.Workload, object string) {
	if fact.Finished != nil {
		return
	}
	if l, lacking := lackOf[frameworks.Lacking(fact)]; lacking {
		s.note(l, object)
	}
	if fact.WantsTopology {
		s.noteTopology(object)
	}
}

func nameOf(kind string, object metav1.Object) string {
	return kind + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

func (s *survey) each(ctx context.Context, resource schema.GroupVersionResource, options metav1.ListOptions, visit func(*unstructured.Unstructured) error) {
	s.page(ctx, resource, options, func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return s.dynamic.Resource(resource).List(ctx, page)
	}, func(object runtime.Object) error { return visit(object.(*unstructured.Unstructured)) })
}

func (s *survey) eachHeader(ctx context.Context, resource schema.GroupVersionResource, options metav1.ListOptions, visit func(metav1.Object)) {
	s.page(ctx, resource, options, func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return s.metadata.Resource(resource).List(ctx, page)
	}, func(object runtime.Object) error { visit(object.(metav1.Object)); return nil })
}

func (s *survey) page(ctx context.Context, resource schema.GroupVersionResource, options metav1.ListOptions, list pager.ListPageFunc, visit func(runtime.Object) error) {
	pages := pager.New(list)
	pages.PageBufferSize = 1
	if err := pages.EachListItem(ctx, options, visit); err != nil && !apierrors.IsNotFound(err) {
		s.failed = append(s.failed, features.cannotTell(fmt.Errorf("%s: %w", resource.GroupResource(), err)))
	}
}
