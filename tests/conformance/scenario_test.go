package conformance_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"
)

// scenario is one file of testdata. README.md describes the format.
type scenario struct {
	About string `json:"about"`
	objects
	Steps []step `json:"steps"`
}

type objects struct {
	Flavors       map[string]kueue.ResourceFlavorSpec `json:"flavors"`
	Cohorts       map[string]kueue.CohortSpec         `json:"cohorts"`
	ClusterQueues map[string]kueue.ClusterQueueSpec   `json:"clusterQueues"`
	LocalQueues   map[string]kueue.LocalQueueSpec     `json:"localQueues"`
}

type specPatches struct {
	Flavors       map[string]mergePatch[kueue.ResourceFlavorSpec] `json:"flavors"`
	ClusterQueues map[string]mergePatch[kueue.ClusterQueueSpec]   `json:"clusterQueues"`
	LocalQueues   map[string]mergePatch[kueue.LocalQueueSpec]     `json:"localQueues"`
}

type step struct {
	Submit   *submission         `json:"submit"`
	Finish   string              `json:"finish"`
	Delete   string              `json:"delete"`
	PatchJob map[string]jobPatch `json:"patchJob"`
	Create   *objects            `json:"create"`
	Patch    *specPatches        `json:"patch"`

	WaitSeconds float64 `json:"wait"`
	Running     running `json:"running"`
}

type submission struct {
	Name        string              `json:"name"`
	Queue       string              `json:"queue"`
	Priority    *int32              `json:"priority"`
	Pods        *int32              `json:"pods"`
	Requests    corev1.ResourceList `json:"requests"`
	Labels      map[string]string   `json:"labels"`
	Annotations map[string]string   `json:"annotations"`
	PodSpec     corev1.PodSpec      `json:"podSpec"`
}

// running maps the name of each running Job to its flavors, joined by "+".
type running map[string]string

type jobPatch struct {
	Metadata mergePatch[struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	}] `json:"metadata,omitempty"`
	Spec   mergePatch[batchv1.JobSpec]   `json:"spec,omitempty"`
	Status mergePatch[batchv1.JobStatus] `json:"status,omitempty"`
}

// mergePatch is checked against T but kept as written, since a T cannot tell zero from absent.
type mergePatch[T any] []byte

func (p *mergePatch[T]) UnmarshalJSON(data []byte) error {
	*p = bytes.Clone(data)
	return decodeStrictly(data, new(T))
}

func (p mergePatch[T]) MarshalJSON() ([]byte, error) { return p, nil }

// parse reads a scenario, with prefix in place of each "~".
func parse(text []byte, prefix string) (*scenario, error) {
	data, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	var s scenario
	if err := decodeStrictly(bytes.ReplaceAll(data, []byte("~"), []byte(prefix)), &s); err != nil {
		return nil, err
	}
	if len(s.Steps) == 0 {
		return nil, errors.New("it has no steps")
	}
	for i, step := range s.Steps {
		if err := step.check(); err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return &s, nil
}

func (s step) check() error {
	actions := 0
	for _, given := range []bool{s.Submit != nil, s.Finish != "", s.Delete != "", s.PatchJob != nil, s.Create != nil, s.Patch != nil} {
		if given {
			actions++
		}
	}
	switch {
	case actions > 1:
		return errors.New("it has more than one action")
	case s.Running == nil:
		return errors.New("it does not say what is running")
	case s.WaitSeconds < 0:
		return errors.New("its wait is negative")
	}
	return nil
}

func decodeStrictly[T any](data []byte, into *T) error {
	unknown, err := json.UnmarshalStrict(data, into)
	return errors.Join(append(unknown, err)...)
}

// A mistake that was let through would leave a scenario that passes and proves less.
func TestMistakesInAScenarioAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`about: nothing`:        "no steps",
		`steps: [{finish: j1}]`: "step 1: it does not say what is running",
		`steps: [{finish: j1, delete: j1, running: {}}]`:                         "step 1: it has more than one action",
		`steps: [{wait: -1, running: {}}]`:                                       "step 1: its wait is negative",
		`steps: [{Finish: j1, running: {}}]`:                                     `unknown field "steps[0].Finish"`,
		`steps: [{running: {j1: f, j1: g}}]`:                                     `"j1" already set`,
		`steps: [{submit: {requests: {cpu: lots}}, running: {}}]`:                "quantities must match",
		`steps: [{patch: {localQueues: {a: {stopPolcy: Hold}}}, running: {}}]`:   `unknown field "stopPolcy"`,
		`steps: [{patchJob: {j1: {spec: {suspend: sometimes}}}, running: {}}]`:   "suspend",
		`{clusterQueues: {~cq: {strategy: StrictFIFO}}, steps: [{running: {}}]}`: "strategy",
	} {
		if _, err := parse([]byte(text), "p-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}
