{{/*
Names are fixed, since a cluster has room for one Usher. A template that takes a "component" is given
a dict with "root", which is $, and "name".
*/}}

{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "usher.labels" -}}
{{ include "usher.selector" . }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* The metadata of a component's namespaced object, which is named after it unless "as" says otherwise. */}}
{{- define "usher.metadata" -}}
metadata:
  name: usher-{{ .as | default .name }}
  namespace: {{ .root.Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "usher.image" -}}
{{- with .Values.image -}}
image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion | replace "+" "_" }}{{ end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* A component's pod template, up to its containers. It gets a token if it has "rules" or "token". "user" is the image's, if that is not Usher's. */}}
{{- define "usher.pod" -}}
{{- $pods := .root.Values.pods }}
{{- $user := .user | default 65532 -}}
metadata:
  labels: {{- include "usher.labels" . | nindent 4 }}
    {{- with $pods.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with merge (dict) (.podAnnotations | default dict) $pods.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: usher-{{ .name }}
  automountServiceAccountToken: {{ not (empty (or .rules .token)) }}
  enableServiceLinks: false {{- /* Their variables would begin with USHER_. */}}
  securityContext:
    runAsNonRoot: true
    runAsUser: {{ $user }}
    runAsGroup: {{ $user }}
    fsGroup: {{ $user }}
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- with .root.Values.image.pullSecrets }}
  imagePullSecrets: {{- range . }}
    - name: {{ . }}
  {{- end }}
  {{- end }}
  {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $pods $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "usher.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A component's ServiceAccount, with a ClusterRole if it has "rules", which is YAML. */}}
{{- define "usher.account" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" . }}
automountServiceAccountToken: false
{{- if .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" . }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "usher.clusterMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-{{ .name }}}
{{ include "usher.subjects" . }}
{{- end }}
{{- end }}

{{- define "usher.clusterMetadata" -}}
{{ regexReplaceAll "\n  namespace: .*" (include "usher.metadata" .) "" }}
{{- end }}

{{- define "usher.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: usher-{{ .name }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}

{{/* A component's NetworkPolicy. "open" has the peers of each port, by its name. */}}
{{- define "usher.networkPolicy" -}}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := .open }}
    - ports: [{port: {{ $port }}}]
      {{- with $peers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}

{{/* With cert-manager, the annotation by which an object trusts a certificate as soon as it is issued. */}}
{{- define "usher.injection" -}}
{{- if eq .root.Values.certificates.issuer "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .root.Release.Namespace }}/usher-{{ .certificate }}
{{- end }}
{{- end }}
