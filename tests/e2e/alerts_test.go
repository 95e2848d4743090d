package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

const alertsFile = "deploy/helm/usher/files/alerts.yaml"

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(rig.Root(t), path))
	check(t, err)
	return string(content)
}

func TestEachAlertHasItsEntry(t *testing.T) {
	var file struct {
		Groups []struct {
			Name  string
			Rules []struct {
				Alert, Expr, For    string
				Labels, Annotations map[string]string
			}
		}
	}
	check(t, yaml.UnmarshalStrict([]byte(readFile(t, alertsFile)), &file))
	var alerts, entries []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.Alert)
			check(t, expect.Is(rule.Annotations["runbook"], "docs/operations.md#"+strings.ToLower(rule.Alert)))
			if rule.Annotations["summary"] == "" || rule.Labels["severity"] == "" || regexp.MustCompile(`\bjob\b`).MatchString(rule.Expr) {
				t.Errorf("%s needs a summary and a severity, and must not depend on the name of a scrape job", rule.Alert)
			}
		}
	}
	for _, heading := range regexp.MustCompile(`(?m)^### (Usher\w+)$`).FindAllStringSubmatch(readFile(t, "docs/operations.md"), -1) {
		entries = append(entries, heading[1])
	}
	if len(alerts) == 0 || !slices.Equal(alerts, entries) {
		t.Errorf("the alerts are %v\nand the entries %v", alerts, entries)
	}
}
