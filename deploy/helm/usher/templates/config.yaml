apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" $ "name" "config") }}
data:
  config.yaml: |
    apiVersion: {{ .Values.config.apiVersion | default "config.kueue.x-k8s.io/v1beta2" }}
    kind: {{ .Values.config.kind | default "Configuration" }}
    {{- with omit .Values.config "apiVersion" "kind" }}{{ toYaml . | nindent 4 }}{{ end }}
