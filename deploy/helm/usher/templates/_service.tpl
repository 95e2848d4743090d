{{/*
All that each of the four services has. Beyond a component, it is given:
  values   its part of the values
  rules    for its ClusterRole. Without any, its pods get no token.
  flags    by name. Empty ones are left out.
  ports    by name, besides http
  open     the peers of each port, by name
  secrets  Secrets by the directory under /etc/usher at which they are mounted. Empty ones are left out.
  behindService  whether its pods must outlast their removal from a Service
*/}}
{{- define "usher.service" -}}
{{- $v := .root.Values }}
{{- $stores := include "usher.stores" . | fromYaml }}
{{- $scales := dig "autoscaling" "enabled" false .values }}
{{- $scheme := ternary "HTTPS" "HTTP" (not (empty (get .flags "tls-cert-dir"))) }}
{{- $flags := merge (dict "listen" ":8080" "config" "/etc/usher/config/config.yaml" "namespace" .root.Release.Namespace "observe" $v.observe "topology-on-quota-alone" $v.topologyOnQuotaAlone) $stores.flags .flags }}
{{- $volumes := merge (dict "config" (dict "configMap" (dict "name" "usher-config"))) $stores.volumes }}
{{- range $directory, $secret := .secrets }}
  {{- if $secret }}{{ $_ := set $volumes $directory (dict "secret" (dict "secretName" $secret)) }}{{ end }}
{{- end }}
{{- $_ := set . "podAnnotations" (dict "usher.dev/config" (toYaml $v.config | sha256sum) "prometheus.io/scrape" "true" "prometheus.io/port" "8080" "prometheus.io/scheme" (lower $scheme)) -}}
{{ include "usher.account" . }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "usher.metadata" . }}
spec:
  {{- if not $scales }}
  replicas: {{ .values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  # A writer of a new release is not ready until visibility has been upgraded, so this keeps the old ones until then.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    {{- include "usher.pod" . | nindent 4 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "usher.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - name: usher
          {{- include "usher.image" .root | nindent 10 }}
          args:
            - serve
            - {{ .name }}
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
          env:
            {{- include "usher.logging" .root | nindent 12 }}
            {{- with $v.telemetry.otlpEndpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- with concat ($stores.env | default list) $v.pods.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- range $name, $port := merge (dict "http" 8080) (.ports | default dict) }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- if .behindService }}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources: {{- toYaml .values.resources | nindent 12 }}
          {{- include "usher.restricted" . | nindent 10 }}
          volumeMounts:
            {{- range keys $volumes | sortAlpha }}
            - {name: {{ . }}, mountPath: /etc/usher/{{ . }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "usher.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
{{- if $scales }}
{{- if lt (int .values.autoscaling.maxReplicas) (int .values.replicas) }}
  {{- fail (printf "%s has %v replicas, which is more than its autoscaling.maxReplicas" .name .values.replicas) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "usher.metadata" . }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: usher-{{ .name }}}
  minReplicas: {{ .values.replicas }}
  maxReplicas: {{ .values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .values.autoscaling.cpuUtilization }}}
  behavior:
    scaleUp: {stabilizationWindowSeconds: 120} # reading the log at start-up is no reason to add another
{{- end }}
{{- include "usher.networkPolicy" . }}
{{- end }}

{{- define "usher.logging" -}}
- {name: USHER_LOG_LEVEL, value: {{ .Values.telemetry.logLevel }}}
- {name: USHER_LOG_FORMAT, value: {{ .Values.telemetry.logFormat }}}
{{- end }}
