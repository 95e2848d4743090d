package config

import (
	"slices"
	"strings"

	k8sschema "k8s.io/apimachinery/pkg/runtime/schema"
)

// The integrations whose pods a scheduling gate holds.
const (
	// Pods is for plain Pods and pod groups.
	Pods             = "pod"
	Deployments      = "deployment"
	StatefulSets     = "statefulset"
	LeaderWorkerSets = "leaderworkerset.x-k8s.io/leaderworkerset"
)

var gated = []string{Deployments, LeaderWorkerSets, Pods, StatefulSets}

// Gates reports whether one of those is enabled.
func (c *Config) Gates(integration string) bool { return slices.Contains(c.Gated, integration) }

// Integrations returns the names of all of Kueue's, sorted.
func Integrations() []string { return enabled{}.known(batchJob) }

// Lacks reports whether Kueue has that integration and Usher does not come with it.
func Lacks(integration string) bool { return slices.Contains(lacking, integration) }

// IntegrationOf returns the name that a kind has, or would have, in integrations.frameworks.
func IntegrationOf(kind k8sschema.GroupKind) string {
	name := strings.ToLower(kind.Kind)
	if (kind.Group == "" || kind.Group == "apps") && slices.Contains(gated, name) {
		return name
	}
	return kind.Group + "/" + name
}
