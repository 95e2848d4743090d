package catalog

import (
	"context"
	"errors"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/libs/frameworks"
)

// ErrUnseen says that a kind's objects cannot be asked about now. OnStatus tells when that may have changed.
var ErrUnseen = errors.New("its framework is not available")

func (s *source) in(version, namespace string) dynamic.ResourceInterface {
	return s.objects.Resource(s.resource.GroupResource().WithVersion(version)).Namespace(namespace)
}

// of returns the framework and client for a job that this catalog gave out.
func (c *Catalog) of(job frameworks.Job) (*framework, dynamic.ResourceInterface) {
	kind := job.GroupVersionKind()
	f := c.framework(frameworks.NameOf(kind.GroupKind()))
	return f, f.jobs.in(kind.Version, job.GetNamespace())
}

// noted has the rights reviewed after a request that was forbidden. An open watch outlives its own.
func (s *source) noted(err error) error {
	if apierrors.IsForbidden(err) {
		s.doubtRights()
	}
	return err
}

// Exists asks the API server whether a job is there.
func (c *Catalog) Exists(ctx context.Context, framework, namespace, name, uid string) (bool, error) {
	if framework == frameworks.BatchJob {
		job, err := c.Get(ctx, framework, namespace, name)
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil && string(job.GetUID()) == uid, err
	}
	f := c.framework(framework)
	if f == nil || f.jobs.view().state == available && f.status().State != available {
		return false, ErrUnseen
	}
	return f.jobs.exists(ctx, namespace, name, uid)
}

func (s *source) exists(ctx context.Context, namespace, name, uid string) (bool, error) {
	switch view := s.view(); {
	case view.state == notInstalled:
		// Our cache may be behind whoever saw the object. While there is a CRD, it may be there.
		list, err := s.crds.List(ctx, byName(s.crdName()))
		return err == nil && len(list.Items) == 1 && apihelpers.IsCRDConditionTrue(&list.Items[0], apiextensionsv1.Established), err
	case view.state != available:
		return false, ErrUnseen
	default:
		// A get would answer NotFound for a version that is no longer served, too.
		list, err := s.in(view.version, namespace).List(ctx, byName(name))
		return err == nil && len(list.Items) == 1 && string(list.Items[0].GetUID()) == uid, s.noted(err)
	}
}

func byName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// Get reads a job from the API server.
func (c *Catalog) Get(ctx context.Context, framework, namespace, name string) (frameworks.Job, error) {
	if framework == frameworks.BatchJob {
		job, err := c.client.BatchV1().Jobs(namespace).Get(ctx, name, metav1.GetOptions{})
		return frameworks.Batch{Job: job}, err
	}
	f := c.framework(framework)
	if f == nil {
		return nil, ErrUnseen
	}
	version := f.jobs.view().version
	if version == "" {
		version = f.definition.Version // the CRD may be newer than our cache
	}
	object, err := f.jobs.in(version, namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, f.jobs.noted(err)
	}
	return f.wrap(object), nil
}

// Patch applies a JSON patch, and waits a little for the result to show in the cache.
func (c *Catalog) Patch(ctx context.Context, job frameworks.Job, patch []byte, subresources ...string) error {
	if _, isBatch := job.(frameworks.Batch); isBatch {
		written, err := c.client.BatchV1().Jobs(job.GetNamespace()).Patch(ctx, job.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, subresources...)
		if err == nil {
			c.batch.AwaitWrite(ctx, written)
		}
		return err
	}
	f, client := c.of(job)
	written, err := client.Patch(ctx, job.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, subresources...)
	if cache := f.cache(); err == nil && cache != nil {
		cache.AwaitWrite(ctx, written)
	}
	return f.jobs.noted(err)
}

// Delete deletes a job and all that it owns, if it is still as it was seen.
func (c *Catalog) Delete(ctx context.Context, job frameworks.Job) error {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(job.GetUID()), ResourceVersion: new(job.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if _, isBatch := job.(frameworks.Batch); isBatch {
		return c.client.BatchV1().Jobs(job.GetNamespace()).Delete(ctx, job.GetName(), options)
	}
	_, client := c.of(job)
	return client.Delete(ctx, job.GetName(), options)
}
