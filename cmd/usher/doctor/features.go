package doctor

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/frameworks/trainjob"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/podgroup"
)

const features topic = "features"

func (c *cluster) checkFeatures(ctx context.Context) []finding {
	s := &survey{cluster: c, namespaces: map[string]labels.Set{}}
	if err := s.discover(ctx); err != nil {
		return features.cannotTell(err).only()
	}
	s.lookAtQueues(ctx)
	s.lookAtJobs(ctx)
	s.lookAtUnmanaged(ctx)
	s.each(ctx, kueue.SchemeGroupVersion.WithResource("workloads"), metav1.ListOptions{}, s.lookAtWorkload)
	if len(s.failed) > 0 {
		unread := s.failed[0]
		unread.Message = "Some kinds could not be read"
		for _, f := range s.failed {
			unread = unread.naming(f.Message)
		}
		s.found = append(s.found, unread)
	}
	return orElse(s.found, features.says(ok, "Nothing asks for one that Usher lacks"))
}

func (s *survey) lookAtQueues(ctx context.Context) {
	each := func(resource, field string, visit func(value any, object string)) {
		s.each(ctx, kueue.SchemeGroupVersion.WithResource(resource), metav1.ListOptions{}, func(o *unstructured.Unstructured) error {
			if value := (kinds.Path{"spec", field}).Lookup(o.Object); value != nil {
				visit(value, nameOf(o.GetKind(), o))
			}
			return nil
		})
	}
	each("resourceflavors", "topologyName", func(_ any, object string) { s.noteTopology(object) })
	each("clusterqueues", "concurrentAdmissionPolicy", func(_ any, object string) { s.note(noConcurrency, object) })
	each("admissionchecks", "controllerName", func(controller any, object string) {
		switch controller {
		case kueue.MultiKueueControllerName:
			s.note(lackOf[frameworks.MultiKueue], object)
		case kueue.ProvisioningRequestControllerName:
			s.note(noProvisioning, object)
		}
	})
}

// lookAtJobs reads the jobs of the enabled kinds as ingest would.
func (s *survey) lookAtJobs(ctx context.Context) {
	if !s.settings.ManagedJobsNamespaceSelector.Empty() {
		s.eachHeader(ctx, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, metav1.ListOptions{}, func(o metav1.Object) { s.namespaces[o.GetName()] = o.GetLabels() })
	}
	var queued metav1.ListOptions
	if !s.settings.ManageJobsWithoutQueueName {
		queued.LabelSelector = frameworks.QueueLabel
	}
	look := func(job frameworks.Job) {
		if !s.isPart(job) && frameworks.WhyNotQueued(s.settings, job, s.namespaces[job.GetNamespace()]) == "" {
			s.noteFact(job.Describe(), nameOf(job.GroupVersionKind().Kind, job))
		}
	}
	if s.settings.BatchJobs {
		resource := batchv1.SchemeGroupVersion.WithResource("jobs")
		s.page(ctx, resource, queued, func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
			return s.client.BatchV1().Jobs("").List(ctx, page)
		}, func(o runtime.Object) error { look(frameworks.Batch{Job: o.(*batchv1.Job)}); return nil })
	}
	for _, definition := range s.settings.Frameworks {
		versions := s.served[definition.Name()]
		if len(versions) == 0 {
			continue
		}
		resource := versions[max(0, slices.IndexFunc(versions, func(k servedKind) bool { return k.resource.Version == definition.Version }))].resource
		var runtimes frameworks.Runtimes
		if !definition.HasPodSets() {
			runtimes = s.runtimes(ctx, resource.GroupVersion())
		}
		s.each(ctx, resource, queued, func(o *unstructured.Unstructured) error {
			look(frameworks.NewCustom(o, definition, runtimes))
			return nil
		})
	}
}

func (s *survey) runtimes(ctx context.Context, version schema.GroupVersion) frameworks.Runtimes {
	byName := map[string]*unstructured.Unstructured{}
	for _, resource := range []string{trainjob.ClusterRuntimes, trainjob.Runtimes} {
		s.each(ctx, version.WithResource(resource), metav1.ListOptions{}, func(o *unstructured.Unstructured) error {
			byName[o.GetNamespace()+"/"+o.GetName()] = o
			return nil
		})
	}
	return func(_, namespace, name string) *unstructured.Unstructured { return byName[namespace+"/"+name] }
}

func (s *survey) enabled(integration string) bool {
	return integration == frameworks.BatchJob && s.settings.BatchJobs || s.settings.Gates(integration) ||
		slices.ContainsFunc(s.settings.Frameworks, func(d *kinds.Definition) bool { return d.Name() == integration })
}

func integrationOf(owner *metav1.OwnerReference) string {
	return config.IntegrationOf(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
}

// isPart reports whether an object only inherits its queue from an owner, which is the one to name.
func (s *survey) isPart(object metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return false
	}
	name := integrationOf(owner)
	return name == "apps/replicaset" || name != config.Pods && (s.enabled(name) || slices.Contains(config.Integrations(), name))
}

// lookAtUnmanaged finds what names a queue, and is of a kind that only Kueue would hold back.
func (s *survey) lookAtUnmanaged(ctx context.Context) {
	for _, integration := range config.Integrations() {
		if s.enabled(integration) || len(s.served[integration]) == 0 {
			continue
		}
		served, queued := s.served[integration][0], metav1.ListOptions{LabelSelector: frameworks.QueueLabel}
		if integration == config.Pods {
			queued.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
		}
		podGroups := map[string]bool{}
		s.eachHeader(ctx, served.resource, queued, func(o metav1.Object) {
			switch group := o.GetNamespace() + "/" + o.GetLabels()[podgroup.GroupLabel]; {
			case s.isPart(o) || frameworks.OffLimits(s.settings, o.GetNamespace()) || podGroups[group]:
			case o.GetLabels()[podgroup.GroupLabel] == "":
				s.note(lackFor(integration), nameOf(served.kind, o))
			default:
				podGroups[group] = true
				s.note(lackFor(integration), "pod group "+group)
			}
		})
	}
}

func (s *survey) lookAtWorkload(object *unstructured.Unstructured) error {
	var w kueue.Workload
	if err := kinds.Convert(object.Object, &w); err != nil {
		return nil //nolint:nilerr // A quantity out of range is its owner's to mend, and no feature.
	}
	fact, name := frameworks.DescribeWorkload(&w), nameOf("Workload", &w)
	if fact.Finished != nil {
		return nil
	}
	if (kinds.Path{"spec", "preemptionGates"}).Lookup(object.Object) != nil {
		s.note(noGates, name)
	}
	owner := metav1.GetControllerOfNoCopy(&w)
	if owner == nil && len(w.OwnerReferences) > 0 {
		if _, gated := podgroup.Kinds[integrationOf(&w.OwnerReferences[0])]; gated {
			owner = &w.OwnerReferences[0] // a group of pods has no controller
		}
	}
	switch {
	case owner == nil, slices.Contains(catalog.WithPods(s.settings.Gated), integrationOf(owner)):
		s.noteFact(fact, name)
	case s.enabled(integrationOf(owner)): // its job has been looked at
	case slices.Contains(config.Integrations(), integrationOf(owner)):
		s.note(lackFor(integrationOf(owner)), name+", of "+owner.Kind+" "+owner.Name)
	default:
		s.note(foreignOwner, name+", of "+owner.Kind+" "+owner.Name)
		s.noteFact(fact, name)
	}
	return nil
}
