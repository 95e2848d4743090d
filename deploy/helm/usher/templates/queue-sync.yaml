{{- define "usher.rules.queue-sync" }}
{{ include "usher.watched" . }}
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [create, update, patch, delete]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [update, patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status, cohorts/status, localqueues/status], verbs: [update]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, resourceflavors], verbs: [patch]}
- {apiGroups: [core.armadaproject.io], resources: [queues, queues/status], verbs: [patch]}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
{{- if include "usher.gated" . | fromJson }}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
{{- end }}
{{- range include "usher.frameworks" . | fromJson | merge (dict "batch/job" (dict "group" "batch" "plural" "jobs")) }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [patch, delete]}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}/finalizers], verbs: [update]}
{{- end }}
{{- end }}

{{- define "usher.armada" }}
armada-url: {{ quote .url }}
armada-namespaces: {{ join "," .namespaces | required "armada.url needs armada.namespaces" | quote }}
armada-drift-interval: {{ quote .driftInterval }}
armada-ca-file: {{ and .caSecret "/etc/usher/armada-ca/ca.crt" }}
armada-basic-auth-dir: {{ and .basicAuthSecret "/etc/usher/armada-basic" }}
armada-token-file: {{ and .tokenSecret "/etc/usher/armada-token/token" }}
armada-oidc-issuer: {{ quote .oidc.issuer }}
armada-oidc-client-dir: {{ and .oidc.clientSecret "/etc/usher/armada-oidc" }}
armada-oidc-scopes: {{ join "," .oidc.scopes | quote }}
{{- end }}

{{- if not .Values.observe }}
{{- $queueSync := dict "root" $ "name" "queue-sync" "values" .Values.queueSync "rules" (include "usher.rules.queue-sync" $) "flags" dict "open" (dict "http" .Values.networkPolicy.scrapers) }}
{{- with .Values.armada }}
{{- if .url }}
  {{- $_ := set $queueSync "flags" (include "usher.armada" . | fromYaml) }}
  {{- $_ := set $queueSync "secrets" (dict "armada-ca" .caSecret "armada-basic" .basicAuthSecret "armada-token" .tokenSecret "armada-oidc" .oidc.clientSecret) }}
{{- end }}
{{- end }}
{{ include "usher.service" $queueSync }}
{{- end }}
