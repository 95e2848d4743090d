package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kinds"
)

// sweep is a definition to merge into others.
const sweep = "{apiVersion: example.com/v1, kind: Sweep, suspend: spec.suspend, podSets: [{template: spec.template}], active: false}"

func sweepWith(keys string) string { return "{<<: " + sweep + ", " + keys + "}" }

func resourcesOf(definitions []*kinds.Definition) string {
	var names []string
	for _, d := range definitions {
		names = append(names, d.Plural+"/"+d.Version)
	}
	return strings.Join(names, " ")
}

func TestIntegrations(t *testing.T) {
	const appWrapper = "workload.codeflare.dev/appwrapper"
	for _, test := range []struct {
		yaml, want            string
		unsupported, warnings []string
	}{
		{"frameworks: [ray.io/rayjob, batch/job, kubeflow.org/mpijob, ray.io/rayjob]", "mpijobs/v2beta1 rayjobs/v1", nil, nil},
		{"frameworks: [batch/job, trainer.kubeflow.org/trainjob]", "jobsets/v1alpha2 trainjobs/v1alpha1", nil, nil},
		{"frameworks: [batch/job, " + appWrapper + ", pod]", "", []string{appWrapper}, []string{"appwrapper is not supported"}},
		{"definitions: [" + sweep + "]", "sweeps/v1", nil, nil},
		{"frameworks: [batch/job, example.com/sweep], definitions: [" + sweep + "]", "sweeps/v1", nil, nil},
		{"frameworks: [batch/job, " + appWrapper + "], definitions: [" + sweepWith("apiVersion: workload.codeflare.dev/v1, kind: AppWrapper") + "]", "appwrappers/v1", nil, nil},
		{"frameworks: [batch/job, ray.io/rayjob], definitions: [" + sweepWith("apiVersion: ray.io/v2, kind: RayJob") + "]", "rayjobs/v2", nil, nil},
		{"definitions: [" + sweepWith("kind: Study") + ", " + sweepWith("kind: Batch") + ", " + sweepWith("kind: Assay") + "]", "assays/v1 batches/v1 studies/v1", nil, nil},
		{"definitions: [" + sweepWith("kind: Analysis, plural: analyses") + "]", "analyses/v1", nil, nil},
		{"controllers: {ray.io/rayjob: [ray]}", "", nil, []string{"not enabled"}},
	} {
		t.Run(test.yaml, func(t *testing.T) {
			got, warnings, problems := load(t, header+"integrations: {"+test.yaml+"}")
			if resourcesOf(got.Frameworks) != test.want || !slices.Equal(got.Unsupported, test.unsupported) || !got.BatchJobs {
				t.Errorf("got %q, unsupported %q, problems %q", resourcesOf(got.Frameworks), got.Unsupported, problems)
			}
			wantLines(t, warnings, test.warnings)
		})
	}
}

func TestControllersReplaceTheDefaultInThatFileAlone(t *testing.T) {
	for _, test := range []struct{ controllers, want string }{
		{"{ray.io/rayjob: [ray]}", "ray"},
		{"{}", "system:serviceaccount:default:kuberay-operator"},
	} {
		got, _, problems := load(t, header+"integrations: {controllers: "+test.controllers+", frameworks: [ray.io/rayjob]}")
		if problems != nil || got.Frameworks[0].Controllers[0] != test.want {
			t.Errorf("%s: got %+v, problems %q", test.controllers, got.Frameworks, problems)
		}
	}
}

func TestWrongDefinitions(t *testing.T) {
	for keys, want := range map[string]string{
		"apiVersion: v1":                     ".apiVersion: must be a group and a version",
		"apiVersion: batch/v1, kind: Job":    ".apiVersion: batch is not the group of a CRD",
		"apiVersion: kueue.x-k8s.io/v1beta2": ".apiVersion: the kinds of kueue.x-k8s.io are Usher's own",
		"kind: my.Kind":                      ".kind: must be a kind",
		"plural: Sweeps":                     ".plural: must be a resource's name",
		"suspend: null":                      ": needs suspend",
		"suspend: .spec.suspend":             `.suspend: must start with "spec."`,
		"suspend: spec.*.suspend":            ".suspend: must name one field",
		"active: null":                       ": needs active",
		"active: ''":                         ".active: must be a CEL expression",
		"active: size(object)":               ".active: must give bool, but gives int",
		"active: 'object.?status.done'":      ".active: must give bool, but gives optional",
		"active: status.done":                ".active: not valid CEL, at its column 1: undeclared reference to 'status'",
		"active: object.a ==":                ".active: not valid CEL, at its column 12: Syntax error",
		"active: !object.done true":          ".active: YAML takes a leading ! for a tag",
		"active: item.done":                  ".active: not valid CEL",
		"finishd: true":                      `.finishd: unknown key (did you mean "finished"?)`,
		"failed: true":                       ".failed: is read only once the job has finished",
		"refuse: [{when: true}]":             ".refuse[0]: needs message",

		"controllers: ['system:serviceaccount:operator']": ".controllers[0]: must be a user's name",

		"podSets: null":        ": needs podSets",
		"podSets: []":          ".podSets: needs at least one entry",
		"podSets: [spec.t]":    ".podSets[0]: must be a mapping",
		"podSets: [{name: a}]": ".podSets[0]: needs template",
		"podSets: [{template: spec..t, count: item.n}]":                 `.podSets[0].template: cannot be read from "..t" on`,
		"podSets: [{template: spec.*.*}]":                               ".podSets[0].template: may hold only one wildcard",
		"podSets: [{template: 'spec.t[*]'}]":                            ".podSets[0]: needs nameFrom",
		"podSets: [{template: spec.*, name: a}]":                        ".podSets[0].name: would name every match",
		"podSets: [{template: spec.t, name: a_b}]":                      ".podSets[0].name: must be a name",
		"podSets: [{template: spec.t, name: a, nameFrom: object.n}]":    ".podSets[0].name: cannot be combined",
		"podSets: [{template: spec.t, count: -1}]":                      ".podSets[0].count: must be from 0",
		"podSets: [{template: spec.t, count: 1.5}]":                     ".podSets[0].count: must give int, but gives double",
		"podSets: [{template: spec.t, count: item.n}]":                  ".podSets[0].count: not valid CEL",
		"podSets: [{template: spec.t, default: {spec: {}}}]":            ".podSets[0].default: must be a CEL expression, in quotes",
		"podSets: [{template: spec.t, sidecars: object}]":               ".podSets[0].sidecars: must give list",
		"podSets: [{template: spec.t}, {template: spec.u}]":             ".podSets[1]: an earlier pod set has the name main",
		"podSets: [{template: spec.t}, {template: spec.t, name: b}]":    ".podSets[1]: an earlier pod set has the template spec.t",
		"apiVersion: trainer.kubeflow.org/v1, kind: TrainJob, podSets:": ": needs podSets",
	} {
		t.Run(keys, func(t *testing.T) {
			_, _, problems := load(t, header+"integrations: {definitions: ["+sweepWith(keys+" ")+"]}")
			wantLines(t, problems, []string{"c.yaml:3: integrations.definitions[0]" + want})
		})
	}
}

func TestWrongIntegrations(t *testing.T) {
	for keys, want := range map[string]string{
		"definitions: [" + sweep + ", " + sweep + "]":                                  "definitions[1]: example.com/sweep is already defined",
		"definitions: [" + sweep + ", " + sweepWith("kind: Run, plural: sweeps") + "]": "sweeps is already the plural of example.com/sweep",
		"definitions: [" + sweep + "], frameworks: [example.com/sweeps]":               `(did you mean "example.com/sweep"?)`,

		"controllers: {ray.io/rayjobs: [a]}": `unknown framework (did you mean "ray.io/rayjob"?)`,
		"controllers: {pod: [a]}":            "no controllers to name",
		"controllers: {ray.io/rayjob: a}":    "must be a list",
	} {
		_, _, problems := load(t, header+"integrations: {"+keys+"}")
		wantLines(t, problems, []string{want})
	}
}

func TestLoadDefinitions(t *testing.T) {
	fromWindows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("# Ours.\r\n" + sweep + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for contents, want := range map[string][]string{
		sweep:       {"sweeps/v1"},
		fromWindows: {"sweeps/v1"},
		header + "integrations: {frameworks: [ray.io/rayjob], definitions: [" + sweep + "]}": {"sweeps/v1 rayjobs/v1"},

		"":                         {"the file is empty; it needs at least apiVersion and kind"},
		header:                     {"no kind with a definition"},
		sweep + "\n---\n" + sweep:  {"it must hold the definition alone"},
		"{metadata: {}, spec: {}}": {"this is a Kubernetes object"},
		"apiVersion: example.com/v1\nkind: Sweep\nsuspend: suspend\nactive: 1": {
			"d.yaml:1: needs podSets", "d.yaml:3: suspend: must start", "d.yaml:4: active: must give bool",
		},
	} {
		path := filepath.Join(t.TempDir(), "d.yaml")
		if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := config.LoadDefinitions(path); err != nil {
			wantLines(t, strings.Split(err.Error(), "\n"), want)
		} else {
			wantLines(t, []string{resourcesOf(got)}, want)
		}
	}
	if got, err := config.LoadDefinitions("ray.io/rayjob"); resourcesOf(got) != "rayjobs/v1" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := config.LoadDefinitions("ray.io/RayJobs"); err == nil || !strings.Contains(err.Error(), `did you mean "ray.io/rayjob"`) {
		t.Errorf("got %v", err)
	}
}
