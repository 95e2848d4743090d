// Package openapi_test holds the REST API to the document that it serves.
package openapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/rest"
)

const manifest = `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "new", "labels": {"kueue.x-k8s.io/queue-name": "default"}},
	"spec": {"template": {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "8"}}}]}}}}`

func TestEveryMethodHasARoute(t *testing.T) {
	methods := visibilityv1.File_usher_visibility_v1_visibility_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		if name := string(methods.Get(i).Name()); !slices.ContainsFunc(rest.Routes, func(r rest.Route) bool { return r.Method == name }) {
			t.Errorf("%s has none", name)
		}
	}
}

func TestAnswersConformToTheDocument(t *testing.T) {
	server, sequence := startUsher(t)
	c := &checker{t: t, server: server}
	c.load()
	if got, want := c.document.Paths.Len(), len(rest.Routes); got != want {
		t.Errorf("the document has %d paths, and the API %d", got, want)
	}

	for _, route := range rest.Routes {
		query := fmt.Sprint("minSequence=", sequence)
		switch route.Method {
		case "Watch":
			c.exchange(call{route: route, query: "namespace=x&name=waiting"}, http.StatusOK)
			query = ""
		case "DryRun":
			wrapped, err := json.Marshal(map[string]string{"manifest": manifest, "namespace": "x"})
			must(t, err)
			c.exchange(call{route: route, media: "application/json", body: string(wrapped)}, http.StatusOK)
			c.exchange(call{route: route, query: "namespace=x", media: "application/yaml", body: manifest}, http.StatusOK)
		case "GetUsageHistory":
			c.exchange(call{route: route, query: query + "&step=10m"}, http.StatusOK)
		default:
			c.exchange(call{route: route, query: query}, http.StatusOK)
		}
		c.exchange(call{route: route, query: query + "&unknown=1"}, http.StatusBadRequest)
	}
	c.exchange(call{route: rest.Route{Verb: http.MethodGet, Path: "/localqueues"}, query: "clusterQueue=absent"}, http.StatusNotFound)

	for _, form := range []string{`"score":"Infinity"`, `"timeLimit":"3600s"`, `"timeLimit":null`, `"canEverFit":true`, `"deletionTime":"`, `"drift":{`, `"fraction":0.25`} {
		if !strings.Contains(c.seen.String(), form) {
			t.Errorf("no answer had %s, so its schema is untested", form)
		}
	}
	anonymous := httptest.NewRecorder()
	server.Config.Handler.ServeHTTP(anonymous, httptest.NewRequestWithContext(t.Context(), http.MethodGet, rest.Prefix+"/openapi.json", nil))
	if anonymous.Code != http.StatusUnauthorized {
		t.Errorf("without a token, the document's route answers %d", anonymous.Code)
	}
}

type checker struct {
	t        *testing.T
	server   *httptest.Server
	document *openapi3.T
	seen     bytes.Buffer
}

type call struct {
	route              rest.Route
	query, media, body string
}

type reply struct {
	request *http.Request
	status  int
	header  http.Header
	body    []byte
}

func (c *checker) load() {
	data := c.send(call{route: rest.Route{Verb: http.MethodGet, Path: "/openapi.json"}}).body
	var err error
	c.document, err = openapi3.NewLoader().LoadFromData(data)
	must(c.t, err)
	must(c.t, c.document.Validate(c.t.Context()))
	// Clients must allow for new fields. This test must not.
	for schema := range maps.Values(c.document.Components.Schemas) {
		if len(schema.Value.Properties) > 0 {
			schema.Value.WithoutAdditionalProperties()
		}
	}
}

// pathValues names what startUsher has made.
func pathValues(path string) map[string]string {
	values := map[string]string{"namespace": "x", "clusterQueue": "main", "localQueue": "default", "name": "waiting"}
	switch {
	case strings.Contains(path, "/clusterqueues/"):
		values["name"] = "main"
	case strings.Contains(path, "/localqueues/"):
		values["name"] = "default"
	case strings.Contains(path, "/armadaqueues/"):
		values["name"] = "drifted"
	}
	return values
}

// send reads a stream up to its first event.
func (c *checker) send(call call) reply {
	path := call.route.Path
	for name, value := range pathValues(path) {
		path = strings.ReplaceAll(path, "{"+name+"}", value)
	}
	request, err := http.NewRequestWithContext(c.t.Context(), call.route.Verb, c.server.URL+rest.Prefix+path+"?"+call.query, strings.NewReader(call.body))
	must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", call.media)
	response, err := c.server.Client().Do(request)
	must(c.t, err)
	defer response.Body.Close()
	var body []byte
	for chunk := make([]byte, 4096); err == nil && !bytes.HasSuffix(body, []byte("\n\n")); {
		var n int
		n, err = response.Body.Read(chunk)
		body = append(body, chunk[:n]...)
	}
	request.Body = io.NopCloser(strings.NewReader(call.body))
	return reply{request, response.StatusCode, response.Header, body}
}

func (c *checker) exchange(call call, wantStatus int) {
	got := c.send(call)
	request, body := got.request, got.body
	fail := func(err error) {
		if err != nil {
			c.t.Errorf("%s %s: %v", request.Method, request.URL.RequestURI(), err)
		}
	}
	if c.seen.Write(body); got.status != wantStatus {
		fail(fmt.Errorf("got status %d, want %d: %s", got.status, wantStatus, body))
		return
	}
	item := c.document.Paths.Value(call.route.Path)
	if item == nil {
		c.t.Fatalf("the document lacks %s; run `make generate`", call.route.Path)
	}
	data, isEvent := bytes.CutPrefix(body, []byte("event: message\ndata: "))
	input := &openapi3filter.RequestValidationInput{
		Request: request, PathParams: pathValues(call.route.Path),
		Route: &routers.Route{Spec: c.document, PathItem: item, Operation: item.GetOperation(call.route.Verb)},
		Options: &openapi3filter.Options{
			IncludeResponseStatus: true, ExcludeResponseBody: isEvent,
			AuthenticationFunc: func(context.Context, *openapi3filter.AuthenticationInput) error { return nil },
		},
	}
	if wantStatus == http.StatusOK {
		fail(openapi3filter.ValidateRequest(c.t.Context(), input))
	}
	fail(openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Options: input.Options,
		Status: got.status, Header: got.header, Body: io.NopCloser(bytes.NewReader(body)),
	}))
	if isEvent {
		var event any
		fail(json.Unmarshal(data, &event))
		fail(c.document.Components.Schemas["WatchResponse"].Value.VisitJSON(event, openapi3.EnableJSONSchema2020()))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
