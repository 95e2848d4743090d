{{- $telemetry := dict "root" $ "name" "telemetry" "labels" .Values.telemetry.labels }}
{{- if .Values.telemetry.prometheusOperator }}
{{- $plain := list "ingest" "admission" "queue-sync" }}
{{- $groups := dict "services" (append $plain "visibility") }}
{{- if .Values.visibility.tlsSecret }}{{ $groups = dict "services" $plain "visibility" (list "visibility") }}{{ end }}
{{- range $name, $components := $groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "usher.metadata" (set $telemetry "as" $name) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: usher}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ toJson $components }}}
  podMetricsEndpoints:
    - port: http
      honorLabels: true # Usher's own service and namespace
      {{- if eq $name "visibility" }}
      scheme: https
      tlsConfig: {insecureSkipVerify: true} # its certificate names no pod
      {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "usher.metadata" (set $telemetry "as" "alerts") }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.telemetry.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" $ "name" "telemetry" "as" "dashboard" "labels" (merge (dict "grafana_dashboard" "1") .Values.telemetry.labels)) }}
data:
  usher.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
