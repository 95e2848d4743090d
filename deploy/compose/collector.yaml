# Traces only: Prometheus scrapes the metrics itself.
receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318"}
exporters:
  otlp_http/jaeger: {endpoint: "http://jaeger:4318"}
service:
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http/jaeger]}
