// Package manifest reads the files that users give to kubectl.
package manifest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"usher.dev/usher/libs/config"
)

// Read returns the text of a file of YAML or JSON in UTF-8, and its objects, with the items of
// lists in their place. The path - is stdin.
func Read(path string, stdin io.Reader) (text string, objects []*unstructured.Unstructured, err error) {
	name, source := Name(path), stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, fmt.Errorf("reading the objects: %w", err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", name, err)
	}
	text = string(data)
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", nil, fmt.Errorf("%s: %w", name, err)
		}
		found, err := decode(document)
		if err != nil {
			if slip := config.FindSlip(text); slip != "" {
				err = fmt.Errorf("%w (%s)", err, slip)
			}
			return "", nil, fmt.Errorf("%s, document %d: %w", name, n, err)
		}
		objects = append(objects, found...)
	}
	if len(objects) == 0 {
		return "", nil, fmt.Errorf("%s holds no object", name)
	}
	return text, objects, nil
}

func decode(document []byte) (objects []*unstructured.Unstructured, err error) {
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

// Name returns what an error calls the path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
