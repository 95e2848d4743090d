package webhook

import (
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
)

// A write to a Job's status can also change its labels, annotations and owners, and so its queue and its stamp.
// Only such writes are reviewed: the Job controller's own must not depend on Usher.
const notOnlyStatus = `request.?subResource.orValue("") == "" ||
  object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({}) ||
  object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({}) ||
  object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([])`

// Of a Workload, the mutating webhook guards only Usher's annotations. Most writes leave them alone, and are spared the call.
const touchesAnnotations = `request.resource.resource != "workloads" ||
  ["` + frameworks.StampAnnotation + `", "` + frameworks.ProjectedAnnotation + `"].exists(key,
    object.metadata.?annotations[?key] != (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]))`

// Registration says where the API server finds Handler, and what it keeps from it.
type Registration struct {
	// URL is where Handler is served, such as https://127.0.0.1:9443.
	URL string
	// CABundle verifies the serving certificate, in PEM.
	CABundle []byte
	// Namespace is Usher's own. Like kube-system it is left alone, so that an outage cannot block its own repair.
	Namespace string
	// Username is that of Usher's ServiceAccount, system:serviceaccount:NAMESPACE:NAME. Its writes are not reviewed.
	Username string
	// Settings says which kinds to review besides Jobs.
	Settings config.Config
}

// Configurations returns the objects that register Handler with the API server. Both are named "usher".
// Their rules for Kueue's kinds name v1beta2 alone: the API server converts a write in v1beta1 before it asks.
func Configurations(o Registration) (*registrationv1.MutatingWebhookConfiguration, *registrationv1.ValidatingWebhookConfiguration) {
	const create, update = registrationv1.Create, registrationv1.Update

	// One call both edits and judges a Job, since every Job in the cluster pays for it.
	// There is no objectSelector, because a Job without labels may belong to a default LocalQueue.
	jobs := o.mutating("jobs.usher.dev", jobsPath, rule(batchv1.SchemeGroupVersion, []string{"jobs", "jobs/status"}, create, update))
	jobs.MatchConditions = append(jobs.MatchConditions, registrationv1.MatchCondition{Name: "not-only-status", Expression: notOnlyStatus})
	// A rule needs no CRD, so it is there before the first job, in whichever version that comes.
	// A write to the status of a custom resource changes nothing else.
	for _, kind := range o.Settings.Frameworks {
		jobs.Rules = append(jobs.Rules, rule(schema.GroupVersion{Group: kind.Group, Version: "*"}, []string{kind.Plural}, create, update))
	}

	kueues := o.mutating("mutate.usher.dev", mutatePath,
		rule(kueue.SchemeGroupVersion, []string{"clusterqueues", "resourceflavors"}, create),
		rule(kueue.SchemeGroupVersion, []string{"workloads"}, create, update),
	)
	kueues.MatchConditions = append(kueues.MatchConditions, registrationv1.MatchCondition{Name: "touches-annotations", Expression: touchesAnnotations})

	mutating := &registrationv1.MutatingWebhookConfiguration{
		TypeMeta:   typeMeta("MutatingWebhookConfiguration"),
		ObjectMeta: metav1.ObjectMeta{Name: "usher"},
		Webhooks:   []registrationv1.MutatingWebhook{jobs, kueues},
	}
	mutating.Webhooks = append(mutating.Webhooks, o.gating()...)
	validating := &registrationv1.ValidatingWebhookConfiguration{
		TypeMeta:   typeMeta("ValidatingWebhookConfiguration"),
		ObjectMeta: metav1.ObjectMeta{Name: "usher"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:         "validate.usher.dev",
			ClientConfig: o.clientConfig(validatePath),
			Rules: []registrationv1.RuleWithOperations{
				rule(kueue.SchemeGroupVersion,
					[]string{"clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads", "workloads/status"}, create, update),
				// Only its controller is looked at, and that cannot change.
				rule(kueue.SchemeGroupVersion, []string{"admissionchecks"}, create),
			},
			MatchPolicy:             new(registrationv1.Equivalent),
			NamespaceSelector:       o.namespaceSelector(),
			MatchConditions:         o.matchConditions(),
			FailurePolicy:           new(registrationv1.Fail),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
	return mutating, validating
}

func (o Registration) mutating(name, path string, matches ...registrationv1.RuleWithOperations) registrationv1.MutatingWebhook {
	return registrationv1.MutatingWebhook{
		Name:                    name,
		ClientConfig:            o.clientConfig(path),
		Rules:                   matches,
		MatchPolicy:             new(registrationv1.Equivalent),
		NamespaceSelector:       o.namespaceSelector(),
		MatchConditions:         o.matchConditions(),
		FailurePolicy:           new(registrationv1.Fail),
		SideEffects:             new(registrationv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
		// A later webhook could add a queue label, or undo an edit of ours.
		ReinvocationPolicy: new(registrationv1.IfNeededReinvocationPolicy),
	}
}

func (o Registration) clientConfig(path string) registrationv1.WebhookClientConfig {
	return registrationv1.WebhookClientConfig{URL: new(strings.TrimSuffix(o.URL, "/") + path), CABundle: o.CABundle}
}

func (o Registration) namespaceSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key:      corev1.LabelMetadataName,
		Operator: metav1.LabelSelectorOpNotIn,
		Values:   slices.Compact([]string{metav1.NamespaceSystem, o.Namespace}),
	}}}
}

func (o Registration) matchConditions() []registrationv1.MatchCondition {
	return []registrationv1.MatchCondition{{Name: "not-usher", Expression: "request.userInfo.username != " + strconv.Quote(o.Username)}}
}

func rule(api schema.GroupVersion, resources []string, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: []string{api.Group}, APIVersions: []string{api.Version}, Resources: resources},
	}
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: registrationv1.SchemeGroupVersion.String(), Kind: kind}
}
