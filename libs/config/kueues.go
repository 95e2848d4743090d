package config

import (
	"slices"
	"strings"

	k8sschema "k8s.io/apimachinery/pkg/runtime/schema"
)

// Pods is the name of Kueue's integration for plain Pods and pod groups.
const Pods = "pod"

// Integrations returns the names of all of Kueue's, sorted.
func Integrations() []string { return enabled{}.known(batchJob) }

// Lacks reports whether Kueue has that integration and Usher does not come with it.
func Lacks(integration string) bool { return slices.Contains(lacking, integration) }

// IntegrationOf returns the name that a kind has, or would have, in integrations.frameworks.
func IntegrationOf(kind k8sschema.GroupKind) string {
	name := strings.ToLower(kind.Kind)
	if (kind.Group == "" || kind.Group == "apps") && Lacks(name) {
		return name
	}
	return kind.Group + "/" + name
}
