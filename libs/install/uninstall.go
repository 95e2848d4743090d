package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/kueuelease"
)

// releasers is how many objects are patched at once.
const releasers = 16

// finalized are Kueue's kinds that get a finalizer. Those that need converting are among them.
var finalized = []string{"admissionchecks", "clusterqueues", "localqueues", "resourceflavors", "workloads"}

// Uninstall removes all that would block a cluster once Usher has stopped: its webhooks, its APIServices, its part in
// converting v1beta1, and its finalizers. It deletes no CRD and none of their objects, and goes on after a failure.
// Kueue's finalizer stays if kueueLease is live.
func Uninstall(ctx context.Context, cluster *rest.Config, namespace string, kueueLease types.NamespacedName) error {
	cluster = unthrottled(cluster)
	u := uninstaller{kueueLease: kueueLease}
	var errs [5]error
	u.core, errs[0] = kubernetes.NewForConfig(cluster)
	u.objects, errs[1] = dynamic.NewForConfig(cluster)
	u.lists, errs[2] = metadata.NewForConfig(cluster)
	u.crds, errs[3] = apiextensions.NewForConfig(cluster)
	u.api, errs[4] = NewKueueAPI(cluster, namespace)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if ingest, err := u.core.AppsV1().Deployments(namespace).Get(ctx, "usher-ingest", metav1.GetOptions{}); ignoreNotFound(err) != nil {
		return fmt.Errorf("see whether Usher has stopped: %w", err)
	} else if err == nil && ingest.DeletionTimestamp == nil {
		return fmt.Errorf("namespace %s still has Usher's Deployments: run `helm uninstall`, or delete its manifests first", namespace)
	}
	return u.run(ctx)
}

// CheckUninstall fails if objects could not be read once Usher has stopped. It changes nothing.
func CheckUninstall(ctx context.Context, cluster *rest.Config) error {
	client, err := apiextensions.NewForConfig(cluster)
	if err != nil {
		return err
	}
	var errs []error
	for _, plural := range finalized {
		crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, kueue.Resource(plural).String(), metav1.GetOptions{})
		if err == nil && convertedByUsher(crd) && storesOldVersion(crd) {
			err = fmt.Errorf("some %s may be stored as v1beta1, and only Usher converts them: migrate them as docs/running.md says, and then uninstall", plural)
		}
		errs = append(errs, ignoreNotFound(err))
	}
	return errors.Join(errs...)
}

type uninstaller struct {
	core    kubernetes.Interface
	objects dynamic.Interface
	lists   metadata.Interface
	crds    apiextensions.Interface
	api     *KueueAPI

	kueueLease types.NamespacedName
}

func (u *uninstaller) run(ctx context.Context) error {
	errs := []error{u.api.Remove(ctx)}
	for _, resource := range webhookResources {
		errs = append(errs, ignoreNotFound(u.objects.Resource(resource).Delete(ctx, name, metav1.DeleteOptions{})))
	}
	finalizer := kueue.ResourceInUseFinalizerName
	lease, err := kueuelease.Find(ctx, u.core, u.kueueLease.Namespace, u.kueueLease.Name)
	if errs = append(errs, err); lease != nil {
		slog.Info("leaving a finalizer to Kueue, which is running and uses it too", "finalizer", finalizer, "lease", u.kueueLease.String())
		finalizer = ""
	}
	for _, plural := range finalized {
		errs = append(errs, u.release(ctx, kueue.SchemeGroupVersion.WithResource(plural), finalizer))
	}
	return errors.Join(append(errs, u.release(ctx, armada, queues.Finalizer))...)
}

// release frees a kind, and each of its objects, from Usher.
func (u *uninstaller) release(ctx context.Context, resource schema.GroupVersionResource, finalizer string) (err error) {
	defer func() {
		if err = ignoreNotFound(err); err != nil {
			err = fmt.Errorf("%s: %w", resource.GroupResource(), err)
		}
	}()
	oldVersionIsOff, err := u.stopConverting(ctx, resource.GroupResource().String())
	if err != nil {
		return err
	}
	edit := func(object metav1.Object) kube.Patch {
		patch := kube.FinalizerPatch(object, finalizer, false)
		// Server-side apply fails on an object with an entry in a version that it cannot convert.
		entries := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool {
			return oldVersionIsOff && entry.APIVersion == resource.Group+"/"+oldVersion
		})
		switch len(entries) {
		case len(object.GetManagedFields()):
		case 0: // An empty list would mean no change.
			patch.Set("/metadata/managedFields", []metav1.ManagedFieldsEntry{{}})
		default:
			patch.Set("/metadata/managedFields", entries)
		}
		return patch
	}

	var patches errgroup.Group
	patches.SetLimit(releasers)
	count := 0
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return u.lists.Resource(resource).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if listed := item.(*metav1.PartialObjectMetadata); len(edit(listed)) > 0 {
			count++
			patches.Go(func() error {
				return ignoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
					return patchLive(ctx, u.objects.Resource(resource).Namespace(listed.Namespace), listed.Name,
						func(live *unstructured.Unstructured, patch *kube.Patch) { *patch = edit(live) })
				}))
			})
		}
		return nil
	})
	if err = errors.Join(err, patches.Wait()); err == nil {
		slog.Info("released", "kind", resource.GroupResource().String(), "objects", count)
	}
	return err
}

// stopConverting turns v1beta1 off if it needs Usher, and reports whether it is off now.
func (u *uninstaller) stopConverting(ctx context.Context, crdName string) (off bool, _ error) {
	definitions := u.crds.ApiextensionsV1().CustomResourceDefinitions()
	crd, err := definitions.Get(ctx, crdName, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	old := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == oldVersion })
	switch {
	case old < 0:
		return false, nil
	case !convertedByUsher(crd):
		return conversionWebhook(crd) == nil && !crd.Spec.Versions[old].Served, nil
	case storesOldVersion(crd):
		return false, errors.New("some objects may be stored as v1beta1, and would lose fields without a converter: " +
			"install Usher or Kueue again, migrate them as docs/running.md says, and then uninstall")
	}
	var patch kube.Patch
	patch.Test("/spec/versions/"+strconv.Itoa(old)+"/name", oldVersion)
	patch.Set("/spec/versions/"+strconv.Itoa(old)+"/served", false)
	patch.Set("/spec/conversion", apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter})
	body, err := patch.JSON()
	if err == nil {
		_, err = definitions.Patch(ctx, crdName, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: name})
	}
	return true, err
}
