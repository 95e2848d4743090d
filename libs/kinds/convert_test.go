package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	"usher.dev/usher/libs/kinds"
)

func TestQuantitiesAreCheckedWhereverTheyAre(t *testing.T) {
	for path, spec := range map[string]string{
		"containers[0].resources.requests.cpu":                    "containers: [{resources: {requests: {cpu: %q}}}]",
		"initContainers[0].resources.limits.cpu":                  "initContainers: [{resources: {limits: {cpu: %q}}}]",
		"ephemeralContainers[0].resources.limits.cpu":             "ephemeralContainers: [{resources: {limits: {cpu: %q}}}]",
		"containers[0].env[0].valueFrom.resourceFieldRef.divisor": "containers: [{env: [{valueFrom: {resourceFieldRef: {divisor: %q}}}]}]",
		"overhead.cpu":                  "overhead: {cpu: %q}",
		"volumes[0].emptyDir.sizeLimit": "volumes: [{emptyDir: {sizeLimit: %q}}]",
	} {
		for quantity, reason := range map[string]string{
			"1e-999999999": "out of range", "1e999999999": "out of range", "1E+0999999999": "out of range",
			strings.Repeat("9", 10_000): "out of range", "-1": "negative", "lots": "not a quantity",
			"1e99": "", "1e-99": "", "8Ei": "", "500m": "",
		} {
			_, err := kinds.Template(decode[map[string]any](t, "spec: {"+fmt.Sprintf(spec, quantity)+"}"))
			if got := fmt.Sprint(err); (err == nil) != (reason == "") || err != nil && (!says(got, "spec."+path+":") || !says(got, reason)) {
				t.Errorf("%.20s at %s: got %v", quantity, path, err)
			}
		}
	}
}

func TestAHugeExponentIsADefect(t *testing.T) {
	d, object := job(t, "RayCluster", `spec.headGroupSpec.template.spec.containers.0.resources.requests.cpu: "1e-999999999"`)
	if got := d.Read(object); !says(got.Defect, "out of range") {
		t.Errorf("got %+v", got)
	}
}

// A decoder that ignored case would parse a quantity that was never checked.
func TestUnknownFieldsAreIgnored(t *testing.T) {
	got, err := kinds.Template(decode[map[string]any](t, `spec: {Overhead: {cpu: "1e-999999999"}, future: 1, containers: [{args: ["1e999999999"]}]}`))
	if err != nil || got.Spec.Overhead != nil || len(got.Spec.Containers) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}
