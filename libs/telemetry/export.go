package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"usher.dev/usher/libs/version"
)

const (
	// flushTimeout is how long a collector that does not answer can delay an exit.
	flushTimeout = 3 * time.Second
	// unsentSpans has room for several full records. One alone would overflow the SDK's default.
	unsentSpans = 16384
)

// Exporter sends the spans of a process's services over OTLP. A nil one traces nothing.
type Exporter struct {
	spans sdktrace.SpanProcessor
	// described is what OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME say.
	described *resource.Resource
	logger    *slog.Logger
}

// NewExporter reads the standard OTEL_* variables. It returns nil unless they name an endpoint,
// where the SDK by itself would try localhost. In a process that several services share, they
// keep their own names whatever the variables say.
func NewExporter(ctx context.Context, shared bool, logger *slog.Logger) (*Exporter, error) {
	if wanted, err := tracesWanted(); !wanted || err != nil {
		return nil, err
	}
	library := logger.With("library", "opentelemetry")
	otel.SetLogger(logr.FromSlogHandler(library.Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { library.Warn("tracing has a problem", "error", err) }))

	described, err := resource.New(ctx, resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if shared {
		others, _ := described.Set().Filter(func(kv attribute.KeyValue) bool { return kv.Key != serviceName })
		described = resource.NewSchemaless(others.ToSlice()...)
	}
	client, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	var options []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(unsentSpans))
	}
	return &Exporter{sdktrace.NewBatchSpanProcessor(client, options...), described, library}, nil
}

const serviceName = attribute.Key("service.name")

// setting returns the variable that counts, of the one for traces and the one for all signals.
func setting(suffix string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix; os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, strings.TrimSpace(os.Getenv(name))
}

func tracesWanted() (bool, error) {
	name, endpoint := setting("ENDPOINT")
	exporter := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	if endpoint == "" || exporter == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false, nil
	}
	if exporter != "" && exporter != "otlp" {
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", exporter)
	}
	// The SDK would take most mistakes for its default endpoint. The value may hold a password, so it is not quoted.
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return false, fmt.Errorf("%s must be a URL that begins with http:// or https://, for gRPC too", name)
	}
	return true, nil
}

// dial does not wait for a connection.
func dial(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch name, protocol := setting("PROTOCOL"); strings.ToLower(protocol) {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("%s is %q, and must be http/protobuf or grpc", name, protocol)
	}
}

// Tracer returns a service's tracer.
func (e *Exporter) Tracer(service string) Tracer {
	if e == nil {
		return Tracer{}
	}
	machine, _ := os.Hostname() // only people read it
	attributes := append([]attribute.KeyValue{
		serviceName.String("usher-" + service),
		attribute.String("service.version", version.String()),
		attribute.String("service.instance.id", fmt.Sprintf("%s/%d", machine, os.Getpid())),
	}, e.described.Attributes()...) // of two values the later counts
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(e.spans), sdktrace.WithResource(resource.NewSchemaless(attributes...)))
	return NewTracer(provider)
}

// Close sends the spans that are left.
func (e *Exporter) Close(ctx context.Context) {
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := e.spans.Shutdown(ctx); err != nil {
		e.logger.Warn("cannot send the last spans", "error", err)
	}
}
