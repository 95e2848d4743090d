package webhook

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAnnotations(t *testing.T) {
	for _, test := range []struct {
		kind             schema.GroupVersionKind
		annotation, spec string
		denied, warned   string
	}{
		{kind: resourceFlavorKind, annotation: "usher.dev/price: '2.5'"},
		{kind: resourceFlavorKind, annotation: "usher.dev/price: '$2'", denied: `[usher.dev/price]: Invalid value: "$2": must be a number`},
		{kind: resourceFlavorKind, annotation: "usher.dev/cost: '2'", warned: "usher.dev/price (ResourceFlavor)"},
		{kind: resourceFlavorKind, annotation: "example.com/price: free"},
		{kind: clusterQueueKind, annotation: "usher.dev/min-runtime: 2d, usher.dev/reserve-after: 5m"},
		{kind: clusterQueueKind, annotation: "usher.dev/min-runtime: '10'", denied: "must be a duration"},
		{kind: clusterQueueKind, annotation: "usher.dev/reserve-after: 0s", denied: "must be more than zero"},
		{kind: clusterQueueKind, annotation: "usher.dev/fair-sharing: usage", warned: "it belongs on a Cohort"},
		{kind: clusterQueueKind, annotation: "usher.dev/v1beta1-spelling: whenCanBorrow"},
		{kind: localQueueKind, annotation: "usher.dev/min-runtime: nonsense", warned: "it belongs on a ClusterQueue"},
		{kind: cohortKind, annotation: "usher.dev/fair-sharing: usage"},
		{kind: cohortKind, annotation: "usher.dev/fair-sharing: drf", denied: `must be "usage"`},
		{kind: cohortKind, annotation: "usher.dev/fair-sharing: usage", spec: "parentName: p", denied: "set it on the root"},
		{kind: cohortKind, annotation: "usher.dev/price: '1'", warned: "it belongs on a ResourceFlavor"},
		{kind: workloadKind, annotation: "usher.dev/stamp: s"},
		{kind: workloadKind, annotation: "usher.dev/min-runtime: 1h", warned: "it belongs on a ClusterQueue"},
	} {
		object := "metadata: {annotations: {" + test.annotation + "}}\nspec: {" + test.spec + "}"
		response := write{kind: test.kind, object: object}.send(t, nil, validatePath)
		var denied string
		if !response.Allowed {
			denied = response.Result.Message
		}
		says := func(got, want string) bool { return (got == "") == (want == "") && strings.Contains(got, want) }
		if warned := strings.Join(response.Warnings, "\n"); !says(denied, test.denied) || !says(warned, test.warned) {
			t.Errorf("%s with %s: denied %q and warned %q, want %q and %q", test.kind.Kind, test.annotation, denied, warned, test.denied, test.warned)
		}
	}
}
