{{/* For users: see docs/access.md. None is bound. */}}
{{- $users := dict "root" $ "name" "visibility" }}
{{- range $name, $all := dict "tenant-viewer" false "cluster-viewer" true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.clusterMetadata" (set $users "as" $name) }}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads{{ if $all }}, clusterqueues, cohorts, resourceflavors{{ end }}], verbs: [get, list, watch]}
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads{{ if $all }}, clusterqueues/pendingworkloads{{ end }}], verbs: [get, list, watch]}
  - {apiGroups: [core.armadaproject.io], resources: [queues], verbs: [get, list, watch]}
{{- end }}

{{- range $short, $kind := dict "cq" "clusterqueues" "lq" "localqueues" }}
{{- $name := printf "kueue-pending-workloads-%s-viewer-role" $short }}
{{- $present := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name }}
{{- /* Kueue has these too, and keeps them for as long as it is installed. */}}
{{- if and (not $.Values.observe) (or (not $present) (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $present) "usher")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "usher.labels" $users | nindent 4 }}
    {{- range list "view" "edit" "admin" }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
    rbac.kueue.x-k8s.io/batch-admin: "true"
    {{- if eq $short "lq" }}
    rbac.kueue.x-k8s.io/batch-user: "true"
    {{- end }}
rules:
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [{{ $kind }}/pendingworkloads], verbs: [get, list, watch]}
{{- end }}
{{- end }}
