// Package chart tests what the Helm chart renders, and installs it with stores and certificates from outside.
// The default installation is the one that tests/e2e's TestSharedCluster runs on.
package chart

import (
	"errors"
	"io"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"usher.dev/usher/tests/kubelet"
)

const namespace = "queues"

// rendered has the objects by KIND/NAME.
type rendered map[string]*unstructured.Unstructured

func tryRender(t *testing.T, values string) (string, error) {
	return kubelet.Helm(t, values, "template", "usher", "CHART", "--namespace="+namespace)
}

func render(t *testing.T, values string) rendered {
	t.Helper()
	text, err := tryRender(t, values)
	must(t, err)
	objects := rendered{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects
		} else if must(t, err); object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// as fails on a field that T does not have.
func as[T any](t *testing.T, objects rendered, name string) (typed T) {
	t.Helper()
	if objects[name] == nil {
		t.Fatalf("the chart has no %s", name)
	}
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[name].Object, &typed, true))
	return typed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
