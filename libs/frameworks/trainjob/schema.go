package trainjob

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// Misfit says why the schema of a TrainJob version cannot take a placement, or "" if it can.
// The API server prunes a field that the schema lacks, and the job would start off its flavors.
func Misfit(schema *apiextensionsv1.JSONSchemaProps) string {
	if schema == nil {
		return "it has no schema"
	}
	for _, field := range placementFields {
		if missing := pruned(schema, "spec.runtimePatches."+field); missing != "" {
			return fmt.Sprintf("its schema has no %s, which Usher needs to place the pods; a newer Kubeflow Trainer has it", missing)
		}
	}
	return ""
}

// pruned returns path up to the first field that the API server would drop, or "".
func pruned(schema *apiextensionsv1.JSONSchemaProps, path string) string {
	fields := strings.Split(path, ".")
	for i, field := range fields {
		if schema.Items != nil && schema.Items.Schema != nil {
			schema = schema.Items.Schema
		}
		next, found := schema.Properties[field]
		switch {
		case found:
			schema = &next
		case ptr.Deref(schema.XPreserveUnknownFields, false):
			return ""
		default:
			return strings.Join(fields[:i+1], ".")
		}
	}
	return ""
}
