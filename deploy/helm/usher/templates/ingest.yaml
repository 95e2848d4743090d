{{- define "usher.rules.ingest" }}
{{ include "usher.watched" . }}
- {apiGroups: [""], resources: [limitranges, namespaces, pods], verbs: [get, list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloadpriorityclasses], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "usher.kueueLease" . | quote }}], verbs: [get, list, watch]}
{{- range omit (include "usher.gated" . | fromJson) "pod" "deployment" }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{- $peers := .Values.networkPolicy }}
{{- $ingest := dict "root" $ "name" "ingest" "values" .Values.ingest "rules" (include "usher.rules.ingest" $) "flags" dict "open" (dict "http" $peers.scrapers) }}
{{- if not .Values.observe }}
  {{- $_ := set $ingest "flags" (dict "webhook-listen" ":9443" "conversion-listen" ":9444" "webhook-cert-dir" "/etc/usher/webhooks") }}
  {{- $_ := set $ingest "ports" (dict "webhooks" 9443 "conversion" 9444) }}
  {{- $_ := set $ingest "open" (dict "http" $peers.scrapers "webhooks" $peers.apiServer "conversion" $peers.apiServer) }}
  {{- $_ := set $ingest "secrets" (dict "webhooks" "usher-webhooks-tls") }}
  {{- $_ := set $ingest "behindService" true }}
{{- end }}
{{ include "usher.service" $ingest }}
{{- if not .Values.observe }}
---
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" $ "name" "ingest" "as" "webhooks") }}
spec:
  selector: {{- include "usher.selector" $ingest | nindent 4 }}
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
---
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" $ "name" "ingest" "as" "conversion") }}
spec:
  selector: {{- include "usher.selector" $ingest | nindent 4 }}
  # Ingest is ready once it has listed the queues, and that can take conversions.
  publishNotReadyAddresses: true
  ports:
    # Kueue's CRDs name no port, so going back to Kueue leaves this one in them.
    - {name: conversion, port: 443, targetPort: conversion}
{{- end }}
