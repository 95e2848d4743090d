// Package install_test tries the CRDs, the ServiceAccount and the webhooks on a real API server.
package install_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const kueueAPI = "kueue.x-k8s.io/v1beta2"

// A user writes objects to a cluster, and remembers the warnings that come back.
type user struct {
	t        *testing.T
	client   dynamic.Interface
	warnings []string
}

func newUser(t *testing.T, cluster *rest.Config) *user {
	t.Helper()
	u := &user{t: t}
	cluster = rest.CopyConfig(cluster)
	cluster.QPS, cluster.WarningHandler = -1, u
	var err error
	u.client, err = dynamic.NewForConfig(cluster)
	must(t, err)
	return u
}

func (u *user) HandleWarningHeader(_ int, _, text string) { u.warnings = append(u.warnings, text) }

func (u *user) resource(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return u.client.Resource(resource).Namespace(object.GetNamespace())
}

func (u *user) apply(object *unstructured.Unstructured, subresource ...string) (*unstructured.Unstructured, error) {
	u.warnings = nil
	return u.resource(object).Apply(u.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true}, subresource...)
}

func (u *user) mustApply(object *unstructured.Unstructured, subresource ...string) *unstructured.Unstructured {
	u.t.Helper()
	stored, err := u.apply(object, subresource...)
	must(u.t, err)
	return stored
}

func (u *user) get(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return u.resource(object).Get(u.t.Context(), object.GetName(), metav1.GetOptions{})
}

// manifest makes an object called NAME or NAMESPACE/NAME, with the other fields given in YAML.
func manifest(t *testing.T, apiVersion, kind, name, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte("apiVersion: "+apiVersion+"\nkind: "+kind+"\n"+fields), object))
	object.SetName(name)
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		object.SetNamespace(namespace)
		object.SetName(name)
	}
	return object
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
