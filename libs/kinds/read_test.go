package kinds_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"usher.dev/usher/libs/kinds"
)

func TestPodSetRules(t *testing.T) {
	for _, test := range []struct{ rules, spec, want, defect string }{
		{"{template: spec.t}", "t: POD", "main=1", ""},
		{"{template: 'spec.t[1]', name: Head, count: 3, reclaimable: 1}", "t: [0, POD]", "head=3-1", ""},
		{"{template: spec.t.*}", "t: {b: POD, A: POD}", "a=1 b=1", ""},
		{`{template: 'spec.t[*]', nameFrom: '"p" + string(key)', when: key > 0}`, "t: [0, POD]", "p1=1", ""},
		{"{template: spec.t, reclaimable: object.spec.r}", "t: POD, r: -1", "main=1", ""},
		{"{template: spec.t, nameFrom: 'object.spec.m.map(k, k).join()'}", "t: POD, m: {e: 0, d: 0, c: 0, b: 0, a: 0}", "abcde=1", ""},
		{"{template: spec.t, default: object.spec.d}", "d: POD", "main=1?", ""},
		{"{template: spec.t, sidecars: object.spec.s}", "t: POD, s: [{name: log}]", "main=1+log", ""},
		{"{template: spec.t}, {template: spec.m.*}", "t: POD", "main=1", ""},

		{"{template: spec.t}", "", "", "spec.t is missing"},
		{"{template: spec.t}", "t: 1", "", "spec.t must be a pod template"},
		{"{template: spec.t}", "t: {spec: {}}", "", "spec.t: it has no containers"},
		{"{template: spec.t}", "t: {spec: {containers: 1}}", "", "spec.containers"},
		{"{template: spec.t.*}", "", "", "it has no pod sets"},
		{"{template: spec.t.*}", "t: [POD]", "", "spec.t must be a map"},
		{"{template: 'spec.t[*]', nameFrom: item.name}", "t: {a: POD}", "", "spec.t must be a list"},
		{"{template: 'spec.t[*]', nameFrom: item.name}", "t: [POD]", "", "podSets[0].nameFrom, for spec.t[0]: no such key: name"},
		{"{template: spec.t.*}", "t: {a: POD, A: POD}", "", `spec.t.A and spec.t.a are both named "a"`},
		{"{template: spec.t.*}", "t: {a_b: POD}", "", `but is "a_b"`},
		{"{template: spec.t}, {template: spec.t, name: b, when: true}", "t: POD", "", "share the template"},
		{"{template: spec.t}, {template: spec.u, name: b, when: object.spec.b}", "t: POD", "", "podSets[1].when"},
		{"{template: spec.t, count: object.spec.c}", "t: POD", "", "podSets[0].count, for spec.t: no such key: c"},
		{"{template: spec.t, count: object.spec.c}", "t: POD, c: '2'", "", "must give int, but gives string"},
		{"{template: spec.t, count: object.spec.c}", "t: POD, c: 1.5", "", "must give int, but gives double"},
		{"{template: spec.t, count: object.spec.c}", "t: POD, c: -1", "", "-1 is not from 0"},
		{"{template: spec.t, count: object.spec.c}", "t: POD, c: 4294967297", "", "4294967297 is not from 0"},
		{"{template: spec.t, count: object.spec.c * 4}", "t: POD, c: 4611686018427387904", "", "overflow"},
		{"{template: spec.t, default: object.spec.d}", "d: {}", "", "podSets[0].default"},
		{"{template: spec.t, sidecars: object.spec.s}", "t: POD, s: [1]", "", "podSets[0].sidecars"},
	} {
		d := define(t, "active: true\npodSets: ["+test.rules+"]")
		got := d.Read(decode[map[string]any](t, "spec: {suspend: true, "+strings.ReplaceAll(test.spec, "POD", pod)+"}"))
		if podSets(got) != test.want || !says(got.Defect, test.defect) || !got.Suspended || status(got) != "active ready" {
			t.Errorf("%s on %s: got %q with defect %q, and %q", test.rules, test.spec, podSets(got), got.Defect, status(got))
		}
	}
}

func TestAMissingStatusOnlyLeavesNotes(t *testing.T) {
	d := define(t, "podSets: [{template: spec.t, reclaimable: object.status.done}]\nactive: object.status.pods > 0\nfinished: object.spec")
	got := d.Read(decode[map[string]any](t, "spec: {t: "+pod+"}"))
	want := []string{"active: no such key: status", "finished: must give bool, but gives map", "podSets[0].reclaimable: no such key: status"}
	if !slices.Equal(got.Notes, want) || podSets(got) != "main=1" || status(got) != "" {
		t.Errorf("got %+v", got)
	}
}

func TestARefusalThatFailsIsADefect(t *testing.T) {
	d := define(t, "podSets: [{template: spec.t}]\nrefuse: [{when: object.spec.elastic, message: it grows}]")
	if got := d.Read(decode[map[string]any](t, "spec: {t: "+pod+"}")); !says(got.Defect, "refuse[0].when") || got.PodSets != nil {
		t.Errorf("got %+v", got)
	}
}

func TestWholeFloatsCount(t *testing.T) {
	d, object := job(t, "RayCluster")
	object["spec"].(map[string]any)["workerGroupSpecs"].([]any)[0].(map[string]any)["replicas"] = 3.0
	if got := podSets(d.Read(object)); got != "head=1 gpus=3" {
		t.Errorf("got %q", got)
	}
}

func TestCostIsBounded(t *testing.T) {
	const square = "object.spec.l.exists(a, object.spec.l.exists(b, a != b))"
	for _, test := range []struct {
		keys, defect string
		items        int
	}{
		{"podSets: [{template: spec.t}]\nactive: " + square, "active: costs too much", 1000},
		{"podSets: [{template: spec.t}]\nactive: object.spec.l.exists(a, a != 0)", "active: costs too much", 50_000},
		{"podSets: [{template: spec.t}]\nready: " + square, "ready: costs too much", 1000},
		// Each of these is within the limit, but not all together.
		{"podSets: [{template: 'spec.l[*]', nameFrom: item, when: 'object.spec.l.exists(a, a != 0)'}]", "costs too much", 1000},
	} {
		object := decode[map[string]any](t, "spec: {t: "+pod+"}")
		object["spec"].(map[string]any)["l"] = slices.Repeat([]any{int64(0)}, test.items)
		got := define(t, test.keys).Read(object)
		if !says(got.Defect, test.defect) || got.PodSets != nil || got.Active != strings.Contains(test.keys, "active") {
			t.Errorf("%s: got %+v", test.keys, got)
		}
	}
}

func TestTheLargestJobSetIsWithinTheLimits(t *testing.T) {
	for size, defect := range map[int]string{18: "", 19: "more than 18 pod sets"} {
		var jobs, statuses string
		for i := range size {
			jobs += fmt.Sprintf("{name: j%d, template: {spec: {template: %s}}},", i, pod)
			statuses += fmt.Sprintf("{name: j%d, succeeded: 1},", i)
		}
		d, object := job(t, "JobSet", "spec.replicatedJobs: ["+jobs+"]", "status: {replicatedJobsStatus: ["+statuses+"]}")
		if got := d.Read(object); !says(got.Defect, defect) || got.Ready != (defect == "") {
			t.Errorf("%d jobs: defect %q, status %q", size, got.Defect, status(got))
		}
	}
}

func TestADefectIsShort(t *testing.T) {
	d, object := job(t, "JobSet", "spec.replicatedJobs.0.name: "+strings.Repeat("é", 10_000))
	if got := d.Read(object).Defect; got == "" || len(got) > 500 {
		t.Errorf("got %d bytes", len(got))
	}
}

// Each field of each sample is replaced in turn by values of every type.
func TestNoObjectGivesPodSetsAndADefectOrNeither(t *testing.T) {
	junk := decode[[]any](t, `[null, true, -1, 0.5, "", [], [null], [[]], {}, {a: null}, {conditions: [1, {type: [], status: {}}]}]`)
	for _, kind := range []string{"JobSet", "TFJob", "RayJob"} {
		d, object := job(t, kind, "status: {}")
		var visit func(any)
		visit = func(value any) {
			items, _ := value.([]any)
			for _, item := range items {
				visit(item)
			}
			fields, _ := value.(map[string]any)
			for key, original := range fields {
				for _, fields[key] = range junk {
					if got := d.Read(object); (got.Defect == "") == (got.PodSets == nil) {
						t.Errorf("%s with %s: %v: got %+v", kind, key, fields[key], got)
					}
				}
				fields[key] = original
				visit(original)
			}
		}
		visit(object)
		if d.Read(nil).Defect == "" {
			t.Errorf("%s: nothing has no defect", kind)
		}
	}
}

func TestAHugeTemplateIsNotConverted(t *testing.T) {
	raw := map[string]any{"spec": map[string]any{"containers": make([]any, 5000)}}
	if _, err := kinds.Template(raw); err == nil || !strings.Contains(err.Error(), "the limit is 5000") {
		t.Errorf("got %v", err)
	}
}
