package kinds_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kinds"
)

const pod = "{spec: {containers: [{name: main}]}}"

// decode reads YAML as a client reads the API server's JSON.
func decode[T any](t testing.TB, text string) (decoded T) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// job returns the built-in definition of a kind, and its sample after edits of the form "path: YAML".
func job(t testing.TB, kind string, edits ...string) (*kinds.Definition, map[string]any) {
	t.Helper()
	samples, err := os.ReadFile("testdata/jobs.yaml")
	if err != nil {
		t.Fatal(err)
	}
	object := decode[map[string]map[string]any](t, string(samples))[kind]
	for _, edit := range edits {
		where, what, _ := strings.Cut(edit, ": ")
		path := kinds.Path(strings.Split(where, "."))
		path[:len(path)-1].Lookup(object).(map[string]any)[path[len(path)-1]] = decode[any](t, what)
	}
	all := config.BuiltinFrameworks()
	return all[slices.IndexFunc(all, func(d *kinds.Definition) bool { return d.Kind == kind })], object
}

// define returns a definition with the given keys, besides those that every test would repeat.
func define(t *testing.T, keys string) *kinds.Definition {
	t.Helper()
	if !strings.Contains(keys, "active:") {
		keys += "\nactive: false"
	}
	path := filepath.Join(t.TempDir(), "d.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: example.com/v1\nkind: Sweep\nsuspend: spec.suspend\n"+keys), 0o600); err != nil {
		t.Fatal(err)
	}
	defined, err := config.LoadDefinitions(path)
	if err != nil {
		t.Fatal(err)
	}
	return defined[0]
}

// podSets gives each as name=count, less what is reclaimable, plus its sidecars, and with ? if it is defaulted.
func podSets(r kinds.Reading) string {
	var words []string
	for _, set := range r.PodSets {
		word := fmt.Sprintf("%s=%d", set.Name, set.Count)
		if set.Reclaimable > 0 {
			word += fmt.Sprintf("-%d", set.Reclaimable)
		}
		for _, sidecar := range set.Sidecars {
			word += "+" + sidecar.Name
		}
		if set.Defaulted {
			word += "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func status(r kinds.Reading) string {
	var words []string
	for word, holds := range map[string]bool{"active": r.Active, "ready": r.Ready, "finished": r.Finished, "failed": r.Failed} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.TrimSpace(strings.Join(words, " ") + " " + r.Message)
}

// says reports whether got holds the part, or both are empty.
func says(got, part string) bool { return strings.Contains(got, part) && (got == "") == (part == "") }
