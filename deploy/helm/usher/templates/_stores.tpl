{{/* The flags, variables and volumes by which a service reaches NATS and Postgres. It sees no other service's keys. */}}
{{- define "usher.stores" -}}
{{- $nats := .root.Values.nats }}
{{- $postgres := .root.Values.postgres }}
{{- $namespace := .root.Release.Namespace }}
{{- $auth := ternary "none" $nats.auth (empty $nats.secret) }}
{{- if and (not $nats.url) (or $nats.secret $nats.caSecret) }}{{ fail "nats.secret and nats.caSecret need nats.url, or the bundled server would be used" }}{{ end }}
{{- if and (not $postgres.url) (or $postgres.secret $postgres.caSecret) }}{{ fail "postgres.secret and postgres.caSecret need postgres.url, or the bundled server would be used" }}{{ end }}
{{- if regexMatch "@" $nats.url }}{{ fail "nats.url must hold no credentials, which anyone who can read a pod would see: use nats.secret" }}{{ end }}
{{- if regexMatch "://[^/@]*:[^/@]*@|[?&]password=" $postgres.url }}{{ fail "postgres.url must hold no password, which anyone who can read a pod would see: use postgres.secret" }}{{ end -}}

flags:
  nats-url: {{ $nats.url | default (printf "nats://usher-nats.%s.svc:4222" $namespace) | quote }}
  log-replicas: {{ ternary 1 $nats.replicas (empty $nats.url) }}
  {{- if or (not $nats.url) (eq $auth "password") }}
  nats-user: usher-{{ .name }}
  {{- else if eq $auth "credentials" }}
  nats-credentials-file: /etc/usher/nats/user.creds
  {{- else if eq $auth "certificate" }}
  nats-cert-dir: /etc/usher/nats
  {{- end }}
  {{- if $nats.caSecret }}
  nats-ca-file: /etc/usher/nats-ca/ca.crt
  {{- end }}
  postgres-url: {{ $postgres.url | default (printf "postgres://usher@usher-postgres.%s.svc:5432/usher?sslmode=disable" $namespace) | quote }}

env:
  {{- if not $nats.url }}
  - {name: USHER_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: usher-passwords, key: nats-{{ .name }}}}}
  {{- else if eq $auth "password" }}
  - {name: USHER_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $nats.secret }}, key: {{ .name }}}}}
  {{- end }}
  {{- if not $postgres.url }}
  - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: usher-passwords, key: postgres}}}
  {{- else if $postgres.secret }}
  - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ quote $postgres.secret }}, key: password}}}
  {{- end }}
  {{- if $postgres.caSecret }}
  - {name: PGSSLROOTCERT, value: /etc/usher/postgres-ca/ca.crt}
  {{- end }}

volumes: {
  {{- if eq $auth "credentials" }}
  nats: {secret: {secretName: {{ quote $nats.secret }}, items: [{key: {{ .name }}.creds, path: user.creds}]}},
  {{- else if eq $auth "certificate" }}
  nats: {secret: {secretName: {{ quote $nats.secret }}, items: [{key: {{ .name }}.crt, path: tls.crt}, {key: {{ .name }}.key, path: tls.key}]}},
  {{- end }}
  {{- range $name, $secret := dict "nats-ca" $nats.caSecret "postgres-ca" $postgres.caSecret }}
  {{- if $secret }}
  {{ $name }}: {secret: {secretName: {{ quote $secret }}, items: [{key: ca.crt, path: ca.crt}]}},
  {{- end }}
  {{- end }}
  }
{{- end }}

{{/* What a bundled store has before its containers. It is given a component with a "port", and "values". */}}
{{- define "usher.bundled" -}}
{{- $services := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "ingest" "admission" "visibility" "queue-sync") }}
{{- $_ := set . "open" (dict .name (list (dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "usher") "matchExpressions" (list $services))))) -}}
{{ include "usher.account" . }}
{{- include "usher.networkPolicy" . }}
---
apiVersion: v1
kind: Service
{{ include "usher.metadata" . }}
spec:
  selector: {{- include "usher.selector" . | nindent 4 }}
  ports:
    - {name: {{ .name }}, port: {{ .port }}, targetPort: {{ .name }}}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "usher.metadata" . }}
spec:
  serviceName: usher-{{ .name }}
  replicas: 1
  selector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .values.storage }}}
  template:
    {{- include "usher.pod" . | nindent 4 }}
{{- end }}
