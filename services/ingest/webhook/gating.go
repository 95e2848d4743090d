package webhook

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/podgroup"
)

// asksForQueue picks what cannot start without Usher anyway: it names a queue, is managed, or is made by
// something that does. Only that may be refused while Usher is down.
const asksForQueue = `[object, oldObject].exists(o, o != null && (
  ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/managed"].exists(key, key in o.metadata.?labels.orValue({})) ||
  "kueue.x-k8s.io/pod-suspending-parent" in o.metadata.?annotations.orValue({})))`

// touchesQueueing keeps from Usher the many writes to a pod that leave its gates, its size, and Kueue's and Usher's keys alone.
const touchesQueueing = `request.operation == "CREATE" || request.resource.resource != "pods" ||
  request.?subResource.orValue("") == "resize" ||
  object.spec.?schedulingGates != oldObject.spec.?schedulingGates ||
  [object, oldObject].exists(o,
    o.metadata.?labels.orValue({}).exists(key, key.matches("^(kueue.x-k8s.io|usher.dev|leaderworkerset.sigs.k8s.io)/") &&
      object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
    o.metadata.?annotations.orValue({}).exists(key, key.matches("^(kueue.x-k8s.io|usher.dev|leaderworkerset.sigs.k8s.io)/") &&
      object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))`

// notManaged does not leave out all that asks for a queue. If a later webhook adds the label, only
// a webhook that was called before is called again.
const notManaged = `!("kueue.x-k8s.io/managed" in object.metadata.?labels.orValue({}))`

// unlabelledTimeout bounds what a silent Usher adds to the creation of a pod that asks nothing of it.
const unlabelledTimeout = 5

// gating returns the webhooks for pods, and for the objects that make them, if the settings enable any.
func (o Registration) gating() []registrationv1.MutatingWebhook {
	const create, update = registrationv1.Create, registrationv1.Update
	if len(o.Settings.Gated) == 0 {
		return nil
	}
	asking := o.mutating("pods.usher.dev", jobsPath, rule(corev1.SchemeGroupVersion, []string{"pods", "pods/resize", "pods/status"}, create, update))
	asking.MatchConditions = append(asking.MatchConditions,
		registrationv1.MatchCondition{Name: "asks-for-queue", Expression: asksForQueue}, registrationv1.MatchCondition{Name: "touches-queueing", Expression: touchesQueueing})

	// The rest is seen for the sake of default LocalQueues and manageJobsWithoutQueueName. Only with
	// the latter does it wait for Usher, and then only in the namespaces that Usher manages.
	rest := o.mutating("unlabelled.usher.dev", jobsPath)
	rest.MatchConditions = append(rest.MatchConditions, registrationv1.MatchCondition{Name: "not-managed", Expression: notManaged})
	if rest.TimeoutSeconds = new(int32(unlabelledTimeout)); !o.Settings.ManageJobsWithoutQueueName {
		rest.FailurePolicy = new(registrationv1.Ignore)
	}
	for _, framework := range o.Settings.Gated {
		resource := podgroup.Resource(framework)
		if rest.Rules = append(rest.Rules, rule(resource.GroupVersion(), []string{resource.Resource}, create)); framework != config.Pods {
			asking.Rules = append(asking.Rules, rule(resource.GroupVersion(), []string{resource.Resource}, create, update))
		}
	}
	managed := o.managedNamespaces()
	rest.NamespaceSelector.MatchExpressions = slices.Concat(rest.NamespaceSelector.MatchExpressions, managed)
	return []registrationv1.MutatingWebhook{asking, rest}
}

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// managedNamespaces spells out managedJobsNamespaceSelector again.
func (o Registration) managedNamespaces() (expressions []metav1.LabelSelectorRequirement) {
	requirements, _ := o.Settings.ManagedJobsNamespaceSelector.Requirements()
	for _, r := range requirements {
		expressions = append(expressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operators[r.Operator()], Values: slices.Sorted(slices.Values(r.ValuesUnsorted()))})
	}
	return expressions
}
