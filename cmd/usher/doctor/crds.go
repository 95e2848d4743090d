package doctor

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/deploy/crds"
	"usher.dev/usher/libs/install"
)

const oldVersion = "v1beta1"

type crd = apiextensionsv1.CustomResourceDefinition

func (c *cluster) checkCRDs(ctx context.Context) []finding {
	const t topic = "CRDs"
	present, missing, err := c.kueueCRDs(ctx)
	switch {
	case err != nil:
		return t.cannotTell(err).only()
	case len(present) == 0 && !c.observe && c.notInstalled():
		return t.says(ok, "There are none of Kueue's yet; installing Usher adds them").only()
	}
	var found []finding
	if len(missing) > 0 {
		f := t.says(problem, "Some of Kueue's are missing").naming(missing...)
		switch {
		case c.observe:
			f = f.fix("Observing installs nothing, and needs Kueue v0.15 or later")
		case c.notInstalled():
			f.Status, f.Fix = warning, "Installing Usher adds them"
		default:
			f = f.fix("Install Usher again, which adds them")
		}
		found = append(found, f)
	}
	for _, fault := range []struct {
		finding
		has func(*crd) bool
	}{
		{t.says(problem, "Some are being deleted, with all their objects").fix("Wait for that, and install them again"),
			func(d *crd) bool { return d.DeletionTimestamp != nil }},
		{t.says(problem, "Some are not established").fix("See their status for the name that conflicts"),
			func(d *crd) bool { return !apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established) }},
		{t.says(problem, "Some do not serve v1beta2").fix("Upgrade the Kueue that installed them to v0.15 or later"),
			func(d *crd) bool { return !apihelpers.HasServedCRDVersion(d, kueue.SchemeGroupVersion.Version) }},
		{t.says(warning, "Some may hold objects stored as v1beta1, which nobody can read while their conversion webhook is down").fix("Migrate them as docs/running.md says, under v1beta1"),
			func(d *crd) bool {
				return storesOldVersion(d) && (converterOf(d) != nil || crds.NeedsConversion(d.Spec.Names.Kind))
			}},
	} {
		for _, d := range present {
			if fault.has(d) {
				fault.finding = fault.naming(d.Name)
			}
		}
		if len(fault.Details) > 0 {
			found = append(found, fault.finding)
		}
	}
	return append(orElse(found, t.says(ok, "All %d of Kueue's serve v1beta2", len(present))), c.checkConversion(ctx, present)...)
}

func (c *cluster) kueueCRDs(ctx context.Context) (present []*crd, missing []string, _ error) {
	client, err := apiextensions.NewForConfig(c.rest)
	if err != nil {
		return nil, nil, err
	}
	files, _ := fs.Glob(crds.Files, "*.yaml") // the pattern is sound
	for _, file := range files {
		name := strings.TrimSuffix(file, "yaml") + kueue.SchemeGroupVersion.Group
		// Usher's own accounts may list them, and not get one.
		list, err := client.ApiextensionsV1().CustomResourceDefinitions().List(ctx, named(name))
		switch {
		case err != nil:
			return nil, nil, err
		case len(list.Items) == 0:
			missing = append(missing, name)
		default:
			present = append(present, &list.Items[0])
		}
	}
	return present, missing, nil
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

func storesOldVersion(d *crd) bool { return slices.Contains(d.Status.StoredVersions, oldVersion) }

func converterOf(d *crd) *apiextensionsv1.WebhookClientConfig {
	if conversion := d.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
		return conversion.Webhook.ClientConfig
	}
	return nil
}

func (c *cluster) checkConversion(ctx context.Context, present []*crd) []finding {
	const t topic = "conversion"
	var checks []check
	for _, d := range present {
		if len(d.Spec.Versions) > 1 && (apihelpers.HasServedCRDVersion(d, oldVersion) || storesOldVersion(d)) {
			checks = append(checks, func(ctx context.Context) []finding {
				switch why, err := c.whyUnconverted(ctx, d); {
				case err != nil:
					return t.cannotTell(err).only()
				case why != "":
					return t.says(problem, "%s: %s", d.Name, why).only()
				}
				return nil
			})
		}
	}
	if len(checks) == 0 {
		return nil
	}
	broken, found := t.says(problem, "The API server cannot convert v1beta1"), together(ctx, checks...)
	for _, f := range found {
		if f.Status == problem {
			broken = broken.naming(f.Message)
		}
	}
	if len(broken.Details) > 0 {
		return broken.fix("Start what is behind the webhook. If that was Kueue and it is gone for good, delete its Service and install Usher again, which then converts").only()
	}
	return orElse(found, t.says(ok, "The API server converts v1beta1"))[:1]
}

// whyUnconverted says why a CRD's objects cannot pass between its versions, or nothing.
func (c *cluster) whyUnconverted(ctx context.Context, d *crd) (string, error) {
	webhook := converterOf(d)
	switch {
	case webhook == nil && crds.NeedsConversion(d.Spec.Names.Kind):
		return "it has no conversion webhook, so renamed fields are dropped", nil
	case webhook == nil:
		return "", nil
	case webhook.Service != nil:
		if why, err := c.whyUnserved(ctx, webhook.Service.Namespace, webhook.Service.Name); why != "" || err != nil && !apierrors.IsForbidden(err) {
			return why, err
		}
	}
	// A list calls the webhook only if there is an object.
	var err error
	for _, version := range d.Spec.Versions {
		if version.Served && err == nil {
			_, err = c.metadata.Resource(schema.GroupVersionResource{Group: d.Spec.Group, Version: version.Name, Resource: d.Spec.Names.Plural}).List(ctx, metav1.ListOptions{Limit: 1})
		}
	}
	if err == nil && d.Spec.Names.Kind == "ClusterQueue" && apihelpers.HasServedCRDVersion(d, oldVersion) {
		// The admission webhooks come after conversion, and are other checks' to report.
		if err = install.TryConversion(ctx, c.rest); err != nil && isFromAdmission(err) {
			return "", nil
		}
	}
	if err == nil || apierrors.IsForbidden(err) {
		return "", err
	}
	return err.Error(), nil
}

func isFromAdmission(err error) bool {
	return strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "denied the request")
}
