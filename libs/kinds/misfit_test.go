package kinds_test

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestMisfit(t *testing.T) {
	expand := strings.NewReplacer(
		"KEEP", "x-kubernetes-preserve-unknown-fields: true",
		"SUSPEND", "suspend: {type: boolean}",
		"SELECTOR", "nodeSelector: {type: object, additionalProperties: {type: string}}",
		"TOLERATIONS", "tolerations: {type: array, items: {type: object, properties: {key: {type: string}}}}",
	)
	with := func(template string) string { return "properties: {SUSPEND, t: {" + template + "}}" }
	for _, test := range []struct{ template, spec, want string }{
		{"spec.t", "KEEP", ""},
		{"spec.t", with("KEEP"), ""},
		{"spec.t", with("properties: {spec: {properties: {SELECTOR, TOLERATIONS}}}"), ""},
		{"spec.t[*].p", with("type: array, KEEP, items: {type: object}"), ""},
		{"spec.t[0]", with("type: array, items: {KEEP}"), ""},
		{"spec.t.*", with("additionalProperties: {KEEP}"), ""},
		{"spec.t", "properties: {t: {KEEP}}", "spec.suspend is not in the CRD's schema"},
		{"spec.t", "KEEP, properties: {suspend: {type: string}}", "spec.suspend is of type string in the CRD's schema, and must be of type boolean"},
		{"spec.t", "KEEP, properties: {suspend: {x-kubernetes-int-or-string: true}}", "spec.suspend is an integer or a string"},
		{"spec.t", "KEEP, properties: {t: {type: object}}", "spec.t.spec is not in"},
		{"spec.t", with("properties: {spec: {properties: {TOLERATIONS}}}"), "spec.t.spec.nodeSelector is not in"},
		{"spec.t", with("properties: {spec: {properties: {SELECTOR}}}"), "spec.t.spec.tolerations is not in"},
		{"spec.t", with("properties: {spec: {properties: {nodeSelector: {type: object}, TOLERATIONS}}}"), "spec.t.spec.nodeSelector.* is not in"},
		{"spec.t[*]", with("type: object, KEEP"), "spec.t is of type object"},
		{"spec.t.*", with("properties: {a: {KEEP}, b: {type: object}}"), "spec.t.b.spec is not in"},
		{"spec.t.*", with("additionalProperties: true"), "spec.t.*.spec is not in"},
	} {
		d := define(t, "podSets: [{template: '"+test.template+`', nameFrom: '"a"'}]`)
		schema := decode[*apiextensionsv1.JSONSchemaProps](t, expand.Replace("{type: object, properties: {spec: {type: object, "+test.spec+"}}}"))
		if got := d.Misfit(schema); !says(got, test.want) {
			t.Errorf("%s in %s: got %q, want %q", test.template, test.spec, got, test.want)
		}
	}
}
