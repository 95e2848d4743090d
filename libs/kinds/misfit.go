package kinds

import (
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// Misfit says why objects of that schema cannot be managed by the definition, or nothing.
// The API server drops a field that its schema lacks without an error, so a job would run as if Usher had not written it.
func (d *Definition) Misfit(schema *apiextensionsv1.JSONSchemaProps) string {
	if schema == nil {
		return ""
	}
	if why := misfit(schema, nil, d.Suspend[0], "boolean"); why != "" {
		return why
	}
	for _, rule := range d.PodSets {
		for _, written := range []Path{{"spec", "nodeSelector", string(EachKey)}, {"spec", "tolerations", string(EachItem), "key"}} {
			if why := misfit(schema, nil, slices.Concat(Path(rule.Template), written), "string"); why != "" {
				return why
			}
		}
	}
	return ""
}

// misfit follows the rest of a path from the schema of at, to a value of the type leaf.
func misfit(schema *apiextensionsv1.JSONSchemaProps, at, rest Path, leaf string) string {
	want := leaf
	if len(rest) > 0 {
		want = "object"
		if _, isIndex := index(rest[0]); isIndex || Wildcard(rest[0]) == EachItem {
			want = "array"
		}
	}
	if schema.XIntOrString && want != "string" {
		return fmt.Sprintf("%s is an integer or a string in the CRD's schema, and must be of type %s", at, want)
	}
	if schema.Type != "" && schema.Type != want {
		return fmt.Sprintf("%s is of type %s in the CRD's schema, and must be of type %s", at, schema.Type, want)
	}
	if len(rest) == 0 {
		return ""
	}
	next := children(schema, rest[0])
	if len(next) == 0 && !ptr.Deref(schema.XPreserveUnknownFields, false) {
		return fmt.Sprintf("%s is not in the CRD's schema, so the API server would drop it", slices.Concat(at, rest[:1]))
	}
	for _, step := range slices.Sorted(maps.Keys(next)) {
		if why := misfit(next[step], slices.Concat(at, Path{step}), rest[1:], leaf); why != "" {
			return why
		}
	}
	return ""
}

// children returns the schemas that a step can lead to, by the step that leads to each.
func children(schema *apiextensionsv1.JSONSchemaProps, step string) map[string]*apiextensionsv1.JSONSchemaProps {
	next := map[string]*apiextensionsv1.JSONSchemaProps{}
	if schema.Items != nil && schema.Items.Schema != nil {
		item := *schema.Items.Schema
		// A list that keeps unknown fields keeps those of its items.
		if ptr.Deref(schema.XPreserveUnknownFields, false) {
			item.XPreserveUnknownFields = new(true)
		}
		next[step] = &item
	}
	for name, property := range schema.Properties {
		if name == step || Wildcard(step) == EachKey {
			next[name] = &property
		}
	}
	if others := schema.AdditionalProperties; others != nil && next[step] == nil {
		if others.Schema != nil {
			next[step] = others.Schema
		} else if others.Allows {
			// This keeps any key, but no field below it.
			next[step] = &apiextensionsv1.JSONSchemaProps{}
		}
	}
	return next
}
