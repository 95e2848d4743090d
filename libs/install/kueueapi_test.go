package install_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/install"
)

// A real API server puts its settings back, so this takes one that only plays the part.
func TestNothingIsRegisteredWithoutAFrontProxy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "ConfigMap", "data": {"client-ca-file": "..."}}`)
	}))
	defer server.Close()
	api, err := install.NewKueueAPI(&rest.Config{Host: server.URL}, "usher-system")
	if err == nil {
		err = api.Register(t.Context(), "127.0.0.1", 1, nil)
	}
	if !strings.Contains(fmt.Sprint(err), "--requestheader-client-ca-file") {
		t.Errorf("got %v", err)
	}
}
