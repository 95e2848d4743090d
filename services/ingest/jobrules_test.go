package ingest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
)

func parse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(manifest, "~", "kueue.x-k8s.io/")), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// The ways round quota are tried on a real cluster, in tests/e2e.
func TestTheJobWebhook(t *testing.T) {
	const (
		waiting = `{metadata: {labels: {~queue-name: a%s}}, spec: {suspend: true}}`
		running = `{metadata: {labels: {~queue-name: a%s}}}`
		partial = `{metadata: {labels: {~queue-name: a}, annotations: {~job-min-parallelism: "1"}}, spec: {parallelism: %d, suspend: %t}}`
	)
	following := func(value, spec string) string {
		return fmt.Sprintf(`{metadata: {labels: {~queue-name: a}, annotations: {~job-completions-equal-parallelism: %q}}, spec: {parallelism: 4, %s}}`, value, spec)
	}
	with := func(job, moreLabels string) string { return fmt.Sprintf(job, moreLabels) }
	rules := jobRules{
		settings: config.Config{Namespace: "usher-system", BatchJobs: true, ManagedJobsNamespaceSelector: labels.SelectorFromSet(labels.Set{"on": "true"})},
		namespaceLabels: func(_ context.Context, name string) (map[string]string, error) {
			return map[string]string{"on": fmt.Sprint(name != "off")}, nil
		},
		hasDefaultQueue: func(namespace string) bool { return namespace == "defaulted" || namespace == "off" },
	}
	for _, c := range []struct{ old, job, want string }{
		{"", with(running, ""), "suspended in a"},
		{"", `{}`, "running in "},
		{"", `metadata: {namespace: defaulted}`, "suspended in default"},
		{"", `metadata: {namespace: "off"}`, "running in "},
		{"", `metadata: {namespace: "off", labels: {~queue-name: a}}`, "running in a"},
		{"", `metadata: {namespace: usher-system, labels: {~queue-name: a}}`, "running in a"},
		{"", with(running, "_B"), "RFC 1123"},
		{"", with(running, ", ~max-exec-time-seconds: 1h"), "positive whole number"},
		{"", with(running, ", ~max-exec-time-seconds: '60'"), "suspended in a"},
		{"", `{metadata: {labels: {~queue-name: a}, annotations: {~job-min-parallelism: "4"}}, spec: {parallelism: 4}}`, "below spec.parallelism"},
		{"", `{metadata: {labels: {~queue-name: a}, annotations: {~job-min-parallelism: "2"}}, spec: {parallelism: 4}}`, "suspended in a"},
		{"", following("maybe", "completionMode: Indexed, completions: 4"), "true or false"},
		{"", following("true", "completions: 4"), "is Indexed"},
		{"", following("true", "completionMode: Indexed, completions: 5"), "equals spec.parallelism"},
		{"", following("true", "completionMode: Indexed, completions: 4"), "suspended in a"},
		{following("true", "completionMode: Indexed, completions: 4"), following("false", "completionMode: Indexed, completions: 4"), "only while the Job is suspended"},
		{fmt.Sprintf(partial, 2, false), fmt.Sprintf(partial, 4, false), "only while the Job is suspended"},
		{fmt.Sprintf(partial, 2, true), fmt.Sprintf(partial, 4, true), "suspended in a"},
		{"", with(running, ", ~prebuilt-workload-name: w"), "cannot be admitted"},

		{with(waiting, ""), with(waiting, "b"), "suspended in ab"},
		{with(running, ""), with(running, "b"), "only while the Job is suspended"},
		{`{}`, with(running, ""), "only while the Job is suspended"},
		{with(waiting, ""), `spec: {suspend: true}`, "suspended in "},
		{with(running, ""), with(running, ", ~max-exec-time-seconds: '60'"), "only while the Job is suspended"},
		{with(waiting, ""), with(waiting, ", ~priority-class: high"), "suspended in a"},
		{with(running, ""), with(running, ", ~priority-class: high"), "cannot be added"},
		{with(running, ", ~priority-class: low"), with(running, ", ~priority-class: high"), "running in a"},
		{with(waiting, ", ~priority-class: low"), with(waiting, ""), "cannot be removed"},
		{with(running, "_B"), with(running, "_B, other: label"), "running in a_B"},
		{`spec: {suspend: true}`, `spec: {suspend: false}`, "running in "},
	} {
		var old metav1.Object
		if c.old != "" {
			old = parse[batchv1.Job](t, c.old)
		}
		job := parse[batchv1.Job](t, c.job)
		warnings, err := rules.review(t.Context(), "tenant", old, job)

		state := map[bool]string{true: "suspended", false: "running"}[frameworks.Suspended(job)]
		got := state + " in " + job.Labels[frameworks.QueueLabel]
		ok := got == c.want
		if err != nil || len(warnings) > 0 {
			got = fmt.Sprint(warnings, err)
			ok = strings.Contains(got, c.want)
		}
		if !ok {
			t.Errorf("from %s to %s: got %q, want %q", c.old, c.job, got, c.want)
		}
	}
}
