package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// collector receives OTLP, over HTTP and gRPC at one URL.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	url string

	mu    sync.Mutex
	spans []span
}

type span struct {
	// name is its service's and its own, as in "usher-ingest webhook".
	name              string
	trace, id, parent string
	attributes        map[string]string
}

func newCollector(t *testing.T) *collector {
	c, rpc, mux := &collector{}, grpc.NewServer(), http.NewServeMux()
	otlp.RegisterTraceServiceServer(rpc, c)
	mux.Handle("/", rpc)
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		request := &otlp.ExportTraceServiceRequest{}
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, request) != nil {
			http.Error(w, "that is not OTLP", http.StatusBadRequest)
			return
		}
		_, _ = c.Export(r.Context(), request)
	})
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				attributes := map[string]string{}
				for _, kv := range slices.Concat(resource.Resource.Attributes, s.Attributes) {
					attributes[kv.Key] = kv.Value.GetStringValue()
				}
				c.spans = append(c.spans, span{
					attributes["service.name"] + " " + s.Name,
					hex.EncodeToString(s.TraceId), hex.EncodeToString(s.SpanId), hex.EncodeToString(s.ParentSpanId), attributes,
				})
			}
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

func (c *collector) find(matches func(span) bool) []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s span) bool { return !matches(s) })
}
