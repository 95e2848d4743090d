{{- define "usher.rules.visibility" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}

{{- $values := .Values.visibility }}
{{- $peers := .Values.networkPolicy }}
{{- $kueueAPI := and $values.kueueAPI (not .Values.observe) }}
{{- $flags := dict "tls-cert-dir" (and $values.tlsSecret "/etc/usher/tls") }}
{{- $secrets := dict "tls" $values.tlsSecret }}
{{- $ports := dict }}
{{- $open := dict "http" (and $peers.users $peers.scrapers (concat $peers.users $peers.scrapers)) }}
{{- if $kueueAPI }}
  {{- $_ := merge $flags (dict "kueue-api-listen" ":8082" "kueue-api-cert-dir" "/etc/usher/kueue-api") }}
  {{- $_ := set $secrets "kueue-api" "usher-kueue-api-tls" }}
  {{- $_ := set $ports "kueue-api" 8082 }}
  {{- $_ := set $open "kueue-api" $peers.apiServer }}
{{- end }}
{{- $visibility := dict "root" $ "name" "visibility" "values" $values "rules" (include "usher.rules.visibility" $) "flags" $flags "ports" $ports "open" $open "secrets" $secrets "behindService" true }}
{{ include "usher.service" $visibility }}
---
apiVersion: v1
kind: Service
{{ include "usher.metadata" $visibility }}
spec:
  selector: {{- include "usher.selector" $visibility | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if $kueueAPI }}
    - {name: kueue-api, port: 8082, targetPort: kueue-api}
    {{- end }}
{{- if $kueueAPI }}
---
# Kueue's visibility API learns from a ConfigMap there how to recognise the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-visibility
  namespace: kube-system
  labels: {{- include "usher.labels" $visibility | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "usher.subjects" $visibility }}
{{- range list "v1beta1" "v1beta2" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ . }}.visibility.kueue.x-k8s.io
  labels: {{- include "usher.labels" $visibility | nindent 4 }}
  {{- include "usher.injection" (dict "root" $ "certificate" "kueue-api") | indent 2 }}
spec:
  group: visibility.kueue.x-k8s.io
  version: {{ . }}
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ $.Release.Namespace }}, name: usher-visibility, port: 8082}
{{- end }}
{{- end }}
