package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// readManifests returns the objects in a file of YAML or JSON, with the items of lists in their place.
func readManifests(path string, stdin io.Reader) (objects []*unstructured.Unstructured, err error) {
	name, source := "standard input", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("reading the objects: %w", err)
		}
		defer file.Close()
		name, source = path, file
	}
	documents := yaml.NewYAMLReader(bufio.NewReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop))))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		found, err := decodeManifest(document)
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", name, n, err)
		}
		objects = append(objects, found...)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s holds no object", name)
	}
	return objects, nil
}

func decodeManifest(document []byte) (objects []*unstructured.Unstructured, err error) {
	var decoded any
	if err := yaml.UnmarshalStrict(document, &decoded); err != nil || decoded == nil {
		return nil, err
	}
	fields, _ := decoded.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	switch {
	case object.GetAPIVersion() == "" || object.GetKind() == "":
		return nil, errors.New("it is not a Kubernetes object, which has an apiVersion and a kind")
	case object.IsList():
		err = object.EachListItem(func(item runtime.Object) error {
			objects = append(objects, item.(*unstructured.Unstructured))
			return nil
		})
		return objects, err
	}
	return []*unstructured.Unstructured{object}, nil
}
