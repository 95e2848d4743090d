package conversion

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/deploy/crds"
)

func manifest(t *testing.T, version, kind, fields string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", version, kind, fields)))
	if err != nil {
		t.Fatalf("%v in %s", err, fields)
	}
	return data
}

func post(t *testing.T, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	Handler().ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, crds.ConversionPath, strings.NewReader(body)))
	return recorder
}

func review(t *testing.T, object []byte, to string) *apiextensionsv1.ConversionResponse {
	t.Helper()
	answer := post(t, fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
		"request": {"uid": "7", "desiredAPIVersion": %q, "objects": [%s]}}`, to, object)).Body.Bytes()
	var got apiextensionsv1.ConversionReview
	if err := json.Unmarshal(answer, &got); err != nil || got.Kind != "ConversionReview" || got.Response.UID != "7" {
		t.Fatalf("not an answer to the review: %s", answer)
	}
	return got.Response
}

func TestConversion(t *testing.T) {
	spelt := func(fields string) string {
		return "metadata: {annotations: {usher.dev/v1beta1-spelling: '" + fields + "'}}, "
	}
	placed := func(assignment string) string {
		return "status: {admission: {podSetAssignments: [{name: a}, {topologyAssignment: {levels: [rack, host], " + assignment + "}}]}}"
	}
	const (
		domains   = "domains: [{values: [r, h-1.x], count: 2}, {values: [r, h-2.x], count: 2}, {values: [s, g], count: 3}]"
		untouched = "metadata: {annotations: {a: b}}, spec: {future: 9007199254740993, fairSharing: {weight: 1e1.5}}"
	)
	for name, test := range map[string]struct {
		kind, old, current string
		only               string // the version, if the way back gives something else
	}{
		"no fields":      {kind: "ClusterQueue"},
		"unknown fields": {kind: "ClusterQueue", old: untouched, current: untouched},
		"cohort":         {kind: "ClusterQueue", old: "spec: {cohort: c}", current: "spec: {cohortName: c}"},
		"a cohort of the wrong type is left for the schema": {kind: "ClusterQueue", old: "spec: {cohort: 5}", current: "spec: {cohortName: 5}"},
		"listed checks": {kind: "ClusterQueue", old: "spec: {admissionChecks: [a, b]}",
			current: spelt("admissionChecks") + "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}, {name: b}]}}"},
		"a strategy stays one": {kind: "ClusterQueue",
			old: "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}]}}", current: "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}]}}"},
		"listed checks that gained flavors": {kind: "ClusterQueue", only: v1beta1,
			old:     "metadata: {}, spec: {admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [f]}]}}",
			current: spelt("admissionChecks") + "spec: {admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [f]}]}}"},
		"checks in both forms": {kind: "ClusterQueue", only: v1beta2,
			old:     "spec: {admissionChecks: [a], admissionChecksStrategy: {admissionChecks: [{name: a, onFlavors: [f]}, {name: b, onFlavors: [f]}]}}",
			current: spelt("admissionChecks") + "spec: {admissionChecksStrategy: {admissionChecks: [{name: b, onFlavors: [f]}, {name: a}]}}"},
		"no checks": {kind: "ClusterQueue", only: v1beta2, old: "spec: {admissionChecks: [], admissionChecksStrategy: {admissionChecks: []}}", current: "spec: {}"},
		"old policies": {kind: "ClusterQueue", old: "spec: {flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}}",
			current: spelt("whenCanBorrow,whenCanPreempt") + "spec: {flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: MayStopSearch}}"},
		"a policy changed since": {kind: "ClusterQueue", only: v1beta1,
			old:     "metadata: {}, spec: {flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: MayStopSearch}}",
			current: spelt("whenCanBorrow") + "spec: {flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: MayStopSearch}}"},

		"usage": {kind: "LocalQueue", old: "status: {flavorUsage: [{name: f}]}", current: "status: {flavorsUsage: [{name: f}]}"},

		"no class": {kind: "Workload", old: "spec: {priorityClassSource: ''}", current: "spec: {}"},
		"workload class": {kind: "Workload", old: "spec: {priorityClassName: p, priorityClassSource: kueue.x-k8s.io/workloadpriorityclass}",
			current: "spec: {priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: p}}"},
		"pod class": {kind: "Workload", old: "spec: {priorityClassName: p, priorityClassSource: scheduling.k8s.io/priorityclass}",
			current: "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: p}}"},
		"class without a source": {kind: "Workload", only: v1beta2, old: "spec: {priorityClassName: p, priorityClassSource: ''}",
			current: "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: p}}"},
		"run time": {kind: "Workload", old: "status: {accumulatedPastExexcutionTimeSeconds: 5}", current: "status: {accumulatedPastExecutionTimeSeconds: 5}"},
		"topology": {kind: "Workload", old: placed(domains), current: placed(`slices: [{domainCount: 3, podCounts: {individual: [2, 2, 3]},
			valuesPerLevel: [{individual: {roots: [r, r, s]}}, {individual: {roots: [h-1.x, h-2.x, g]}}]}]`)},
		"compressed topology": {kind: "Workload", only: v1beta1, old: placed(domains), current: placed(`slices: [
			{domainCount: 2, podCounts: {universal: 2}, valuesPerLevel: [{universal: r}, {individual: {prefix: h-, roots: ['1', '2'], suffix: .x}}]},
			{domainCount: 1, podCounts: {universal: 3}, valuesPerLevel: [{universal: s}, {universal: g}]}]`)},
	} {
		t.Run(name, func(t *testing.T) {
			if !crds.NeedsConversion(test.kind) {
				t.Errorf("the installer would not register the webhook for %s", test.kind)
			}
			forms := map[string][]byte{v1beta1: manifest(t, v1beta1, test.kind, test.old), v1beta2: manifest(t, v1beta2, test.kind, test.current)}
			for from, to := range map[string]string{v1beta1: v1beta2, v1beta2: v1beta1} {
				if test.only == from {
					continue
				}
				got := review(t, forms[from], to)
				if got.Result.Status != metav1.StatusSuccess {
					t.Fatal(got.Result.Message)
				}
				raw := got.ConvertedObjects[0].Raw
				// A ClusterQueue that had no metadata keeps the empty one that held its annotation.
				if bare := strings.Replace(string(raw), `,"metadata":{}`, "", 1); !jsonpatch.Equal(raw, forms[to]) && !jsonpatch.Equal([]byte(bare), forms[to]) {
					t.Errorf("\n got %s\nwant %s", raw, forms[to])
				}
			}
		})
	}
}

func TestWhatCannotBeConvertedIsRefused(t *testing.T) {
	for _, test := range []struct{ from, to, kind, fields, want string }{
		{v1beta1, v1beta2, "ClusterQueue", "metadata: {name: q}, spec: {admissionChecks: a}", `ClusterQueue "q": spec.admissionChecks must be a list of names`},
		{v1beta1, v1beta2, "ClusterQueue", "spec: {admissionChecks: [{name: a}]}", "must be a list of names"},
		{v1beta1, v1beta2, "Workload", "spec: {priorityClassSource: other}", "spec.priorityClassSource must be"},
		{v1beta2, v1beta1, "Workload", "status: {admission: {podSetAssignments: [{topologyAssignment: {slices: [{domainCount: 2000000000}]}}]}}", "read it as v1beta2"},
		{v1beta2, "kueue.x-k8s.io/v1", "Workload", "", "does not convert"},
		{v1beta1, v1beta2, "Topology", "", "does not convert"},
	} {
		got := review(t, manifest(t, test.from, test.kind, test.fields), test.to)
		if got.Result.Status != metav1.StatusFailure || !strings.Contains(got.Result.Message, test.want) {
			t.Errorf("%s {%s}: got %v, want a failure with %q", test.kind, test.fields, got.Result, test.want)
		}
	}
	for _, body := range []string{"", "{}", `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}`} {
		if code := post(t, body).Code; code != http.StatusBadRequest {
			t.Errorf("body %q: got status %d", body, code)
		}
	}
}
