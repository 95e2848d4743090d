package doctor

import (
	"context"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/podgroup"
)

// webhookConfiguration is the name of both of Usher's.
const webhookConfiguration = "usher"

func (c *cluster) checkWebhooks(ctx context.Context) []finding {
	const t topic = "webhooks"
	mutating, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, webhookConfiguration, metav1.GetOptions{})
	switch absent := apierrors.IsNotFound(err); {
	case absent && c.observe:
		return t.says(ok, "Usher has none, as it only observes").only()
	case absent && len(c.accounts) == 0:
		return t.says(ok, "Usher has none yet").only()
	case absent:
		return t.says(problem, "Usher's are not registered, so jobs start without admission").fix("Install Usher again, or give --observe if it only observes").only()
	case err != nil:
		return t.cannotTell(err).only()
	case c.observe:
		return t.says(problem, "Usher's are registered, though it is only to observe").
			fix("kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration %s", webhookConfiguration).only()
	}
	var unguarded []string
	for _, kind := range c.settings.Frameworks {
		if !covers(mutating, kind.Group, kind.Plural) {
			unguarded = append(unguarded, kind.Name())
		}
	}
	for _, framework := range c.settings.Gated {
		if resource := podgroup.Resource(framework); !covers(mutating, resource.Group, resource.Resource) {
			unguarded = append(unguarded, framework)
		}
	}
	found := c.probeWebhooks(ctx).only()
	if len(unguarded) > 0 {
		found = append(found, t.says(problem, "Usher's do not see some enabled kinds, whose jobs start without admission").naming(unguarded...).
			fix("Install Usher again with this Configuration"))
	}
	return found
}

func covers(configuration *registrationv1.MutatingWebhookConfiguration, group, plural string) bool {
	return slices.ContainsFunc(configuration.Webhooks, func(webhook registrationv1.MutatingWebhook) bool {
		return slices.ContainsFunc(webhook.Rules, func(rule registrationv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, group) && slices.Contains(rule.Resources, plural)
		})
	})
}

func (c *cluster) probeWebhooks(ctx context.Context) finding {
	const t topic = "webhooks"
	switch err := install.ProbeWebhooks(ctx, c.rest); {
	case err == nil:
		return t.says(ok, "The API server gets answers from Usher's")
	case apierrors.IsForbidden(err):
		return t.cannotTell(err)
	case strings.Contains(err.Error(), `.kb.io"`):
		return t.says(unknown, "One of Kueue's is in the way: %v", err)
	default:
		return t.says(problem, "%v", err).fix("Start ingest, and see that the API server can reach it and trusts its certificate. Until then jobs cannot be created")
	}
}
