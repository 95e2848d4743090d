package crds

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// A newer Kueue module brings new fields, which Usher would accept and silently ignore.
func TestTheManualSaysWhatBecomesOfEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../docs/kueue-compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	section := func(title string) string {
		_, rest, _ := strings.Cut(string(manual), "\n### "+title+"\n")
		text, _, _ := strings.Cut(rest, "\n#")
		return text
	}
	names, err := fs.Glob(Files, "*.yaml")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %v: %v", names, err)
	}
	for _, name := range names {
		var crd apiextensionsv1.CustomResourceDefinition
		data, err := Files.ReadFile(name)
		if err == nil {
			err = yaml.Unmarshal(data, &crd)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, version := range crd.Spec.Versions {
			text := section(crd.Spec.Names.Kind)
			if version.Name == "v1beta1" {
				text += section("Only in v1beta1")
			}
			for _, field := range fields(version.Schema.OpenAPIV3Schema) {
				if !strings.Contains(text, "`"+field+"`") {
					t.Errorf("%s %s: %s is not listed", crd.Spec.Names.Kind, version.Name, field)
				}
			}
		}
	}
}

func fields(schema *apiextensionsv1.JSONSchemaProps) (paths []string) {
	for name, property := range schema.Properties {
		switch name {
		case "apiVersion", "kind", "metadata":
		case "spec", "status":
			for inner := range property.Properties {
				paths = append(paths, name+"."+inner)
			}
		default:
			paths = append(paths, name)
		}
	}
	return paths
}
