package trainjob

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestPlacementTurnsOwnIntoPlaced(t *testing.T) {
	finetune := load(t, "finetune")
	job := object(t, patched(nodePatch("a.example/b", "{spec: {tolerations: [{key: mine, operator: Exists}]}}")))
	own, placed := podSets(t, job, finetune), podSets(t, job, finetune)
	template := &placed[1].Template
	template.Labels["queue"], template.Annotations, template.Spec.NodeSelector["pool"] = "", map[string]string{"stamp": "s"}, "spot"
	template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{Key: "spot", TolerationSeconds: new(int64(30))})

	entry := NewPlacement(own, placed)
	want := object(t, "entry: "+nodePatch(manager, `{metadata: {labels: {queue: ""}, annotations: {stamp: s}}, `+
		`spec: {nodeSelector: {pool: spot}, tolerations: [{key: mine, operator: Exists}, {key: spot, tolerationSeconds: 30}]}}`))["entry"]
	if diff := cmp.Diff(want, entry); diff != "" {
		t.Fatal(diff)
	}

	SetPlacement(job, entry)
	entry["time"] = "2026-01-01T00:00:00Z"
	if diff := cmp.Diff(want, Placement(job)); diff != "" {
		t.Errorf("read back:\n%s", diff)
	}
	if diff := cmp.Diff(own, podSets(t, job, finetune)); diff != "" {
		t.Errorf("the placement changed the job's own pod sets:\n%s", diff)
	}
	// Under another name it is merged, as the controller merges it under any.
	entry["manager"] = "a.example/c"
	if diff := cmp.Diff(placed, podSets(t, job, finetune)); diff != "" {
		t.Errorf("merged:\n%s", diff)
	}
	if got := Placement(job); got != nil {
		t.Errorf("got placement %v from other managers' entries", got)
	}
}

func TestSetPlacement(t *testing.T) {
	const (
		old    = "{manager: " + manager + ", time: old}"
		fresh  = "{manager: " + manager + "}"
		theirs = "{manager: a.example/b, time: then, unknown: [1]}"
	)
	for _, test := range []struct {
		name, job string
		entry     map[string]any
		want      string
	}{
		{"adds the list", "spec: {suspend: true}", NewPlacement(nil, nil), "spec: {suspend: true, runtimePatches: [" + fresh + "]}"},
		{"goes last", patched(old, theirs), NewPlacement(nil, nil), patched(theirs, fresh)},
		{"removes only ours", patched(old, theirs), nil, patched(theirs)},
		{"drops the list that it empties", patched(old), nil, "spec: {}"},
		{"leaves one that was empty", patched(), nil, patched()},
	} {
		t.Run(test.name, func(t *testing.T) {
			job := object(t, test.job)
			SetPlacement(job, test.entry)
			if diff := cmp.Diff(object(t, test.want), job); diff != "" {
				t.Error(diff)
			}
		})
	}
}
