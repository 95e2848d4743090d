package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
)

var quiet = slog.New(slog.DiscardHandler)

// setEnv leaves only these of the OTEL_* variables, given as NAME=VALUE without that prefix.
func setEnv(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

// receiver returns the variable that names it, and the resource of each batch of spans that it gets.
func receiver(t *testing.T) (endpoint string, resources <-chan map[string]string) {
	got := make(chan map[string]string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
			t.Error("the request is not OTLP")
		}
		for _, spans := range request.ResourceSpans {
			attributes := map[string]string{}
			for _, kv := range spans.Resource.Attributes {
				attributes[kv.Key] = kv.Value.GetStringValue()
			}
			got <- attributes
		}
	}))
	t.Cleanup(server.Close)
	return "EXPORTER_OTLP_ENDPOINT=" + server.URL, got
}

func TestTracingIsOffOrRefusedUnlessItIsAskedForProperly(t *testing.T) {
	endpoint, _ := receiver(t)
	for _, c := range []struct{ variables, want string }{
		{"", ""},
		{"EXPORTER_OTLP_PROTOCOL=grpc TRACES_SAMPLER=always_on TRACES_EXPORTER=otlp", ""},
		{endpoint + " SDK_DISABLED=TRUE", ""},
		{endpoint + " TRACES_EXPORTER=none", ""},
		{endpoint + " TRACES_EXPORTER=zipkin", "must be otlp or none"},
		{strings.Replace(endpoint, "http://", "", 1), "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL"},
		{endpoint + " EXPORTER_OTLP_TRACES_ENDPOINT=http://", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must be a URL"},
		{endpoint + " EXPORTER_OTLP_PROTOCOL=http/json", "must be http/protobuf or grpc"},
		{endpoint + " RESOURCE_ATTRIBUTES=cluster", "OTEL_RESOURCE_ATTRIBUTES"},
	} {
		setEnv(t, strings.Fields(c.variables)...)
		exporter, err := NewExporter(t.Context(), false, quiet)
		if exporter.Tracer("ingest").On() || (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, %v; want no exporter and %q", c.variables, exporter, err, c.want)
		}
	}
}

func TestSpansAreSentOnCloseUnderTheirServicesName(t *testing.T) {
	endpoint, resources := receiver(t)
	for _, c := range []struct {
		variable string
		shared   bool
		want     string
	}{
		{"TRACES_SAMPLER=always_on", false, "usher-ingest in east"},
		{"SERVICE_NAME=mine", false, "mine in east"},
		{"SERVICE_NAME=mine", true, "usher-ingest in east"},
		{"TRACES_SAMPLER=always_off", false, ""},
	} {
		setEnv(t, endpoint, "RESOURCE_ATTRIBUTES=k8s.cluster.name=east", c.variable)
		exporter, err := NewExporter(t.Context(), c.shared, quiet)
		if err != nil {
			t.Fatal(err)
		}
		_, span := exporter.Tracer("ingest").Start(t.Context(), "webhook", "")
		span.End()
		exporter.Close(t.Context())
		var got string
		if len(resources) > 0 {
			resource := <-resources
			got = resource["service.name"] + " in " + resource["k8s.cluster.name"]
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
