package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kueuelease"
)

// Kueue's manifests and its chart both label its ConfigMap so, and keep the Configuration under that key.
const (
	kueueSelector    = "app.kubernetes.io/name=kueue"
	kueueSettingsKey = "controller_manager_config.yaml"
)

func (c *cluster) checkLease(ctx context.Context) []finding {
	const t topic = "Kueue"
	lease, err := kueuelease.Find(ctx, c.client, c.settings.KueueNamespace, c.settings.KueueLease)
	if lease == nil && err == nil {
		lease, err = kueuelease.Find(ctx, c.client, metav1.NamespaceAll, c.settings.KueueLease)
	}
	switch {
	case err != nil:
		return t.cannotTell(err).only()
	case lease == nil && c.observe:
		return t.says(warning, "Nobody holds its Lease %s, so nobody admits while Usher only observes", c.settings.KueueLease).
			fix("Start Kueue, or take over").only()
	case lease == nil:
		return t.says(ok, "It is not running: nobody holds its Lease %s", c.settings.KueueLease).only()
	case lease.Namespace != c.settings.KueueNamespace:
		return t.says(problem, "Lease %s/%s is live, and Usher heeds only the one in %s, so both could admit at once", lease.Namespace, lease.Name, c.settings.KueueNamespace).
			fix("If Kueue runs there, set leaderElection.resourceNamespace to %s in %s", lease.Namespace, cmp.Or(c.configFile, "Usher's Configuration")).only()
	case c.observe:
		return t.says(ok, "It is running: its Lease %s/%s is live", lease.Namespace, lease.Name).only()
	}
	return t.says(problem, "Its Lease %s/%s is live, and Usher admits nothing while it is", lease.Namespace, lease.Name).
		fix("Stop Kueue as docs/from-kueue.md says and wait for the Lease to lapse, or give --observe").only()
}

// hook is a webhook of either sort.
type hook struct {
	configuration, name string
	service             *registrationv1.ServiceReference
	rules               []registrationv1.RuleWithOperations
}

// isKueues holds for at least one webhook in each of Kueue's configurations, whatever a chart has named those.
func (h hook) isKueues() bool {
	return strings.HasSuffix(h.name, ".kb.io") && slices.ContainsFunc(h.rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, kueue.SchemeGroupVersion.Group) && slices.Contains(rule.Resources, "clusterqueues")
	})
}

func (c *cluster) hooks(ctx context.Context) (hooks []hook, _ error) {
	mutating, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configuration := range mutating.Items {
		for _, w := range configuration.Webhooks {
			hooks = append(hooks, hook{"mutatingwebhookconfiguration/" + configuration.Name, w.Name, w.ClientConfig.Service, w.Rules})
		}
	}
	validating, err := c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configuration := range validating.Items {
		for _, w := range configuration.Webhooks {
			hooks = append(hooks, hook{"validatingwebhookconfiguration/" + configuration.Name, w.Name, w.ClientConfig.Service, w.Rules})
		}
	}
	return hooks, nil
}

func (c *cluster) checkKueueWebhooks(ctx context.Context) []finding {
	const t topic = "Kueue"
	hooks, err := c.hooks(ctx)
	if err != nil {
		return t.cannotTell(err).only()
	}
	hooks = slices.DeleteFunc(hooks, func(h hook) bool { return !h.isKueues() })
	var names, dead []string
	for _, h := range slices.CompactFunc(hooks, func(a, b hook) bool { return a.configuration == b.configuration }) {
		if names = append(names, h.configuration); h.service != nil {
			if why, _ := c.whyUnserved(ctx, h.service.Namespace, h.service.Name); why != "" { // unknown counts as served
				dead = append(dead, h.configuration+": "+why)
			}
		}
	}
	remove := "kubectl delete " + strings.Join(names, " ")
	switch {
	case len(names) == 0:
		return t.says(ok, "It has no webhooks registered").only()
	case len(dead) > 0:
		return t.says(problem, "Its webhooks have nobody behind them, so jobs cannot be created").naming(dead...).fix("Start Kueue, or %s", remove).only()
	case c.observe:
		return t.says(ok, "Its webhooks are registered").only()
	}
	return t.says(problem, "Its webhooks are registered, and refuse every job while it is stopped").naming(names...).fix("As you take over, %s", remove).only()
}

func (c *cluster) checkKueueSettings(ctx context.Context) (found []finding) {
	const t topic = "Kueue"
	maps, err := c.client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: kueueSelector})
	if err != nil {
		return t.cannotTell(err).only()
	}
	for _, m := range maps.Items {
		text, has := m.Data[kueueSettingsKey]
		if !has {
			continue
		}
		name := fmt.Sprintf("ConfigMap %s/%s", m.Namespace, m.Name)
		switch theirs, warnings, err := config.Parse(kueueSettingsKey, []byte(text)); {
		case err != nil:
			found = append(found, t.says(warning, "Usher would refuse the Configuration in its %s", name).naming(strings.Split(err.Error(), "\n")...).
				fix("Mend those in the copy that you give to Usher"))
		case theirs.KueueLease != c.settings.KueueLease:
			found = append(found, t.says(problem, "Its %s names Lease %s, and Usher watches %s, so both could admit at once", name, theirs.KueueLease, c.settings.KueueLease).
				fix("Set leaderElection.resourceName to %s in %s", theirs.KueueLease, cmp.Or(c.configFile, "Usher's Configuration")))
		case len(warnings) > 0:
			found = append(found, t.says(warning, "Its %s has settings that Usher does not honour", name).naming(warnings...).
				fix("See that you can do without them before you take over"))
		default:
			found = append(found, t.says(ok, "Usher honours all of its %s", name))
		}
	}
	return found
}
