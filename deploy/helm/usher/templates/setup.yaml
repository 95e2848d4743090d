{{/*
What a template cannot do well: CRDs that are upgraded but never deleted, and secrets that are neither in the
release nor the same in every cluster. A Job has the rights for it, so that no service needs them.
*/}}
{{- define "usher.rules.setup" }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ include "usher.kueueCRDs" . }}, queues.core.armadaproject.io], verbs: [get, create, patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], resourceNames: [usher], verbs: [get, patch]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1beta1.visibility.kueue.x-k8s.io, v1beta2.visibility.kueue.x-k8s.io], verbs: [get, patch]}
# To see that a kind can be read, and whether Kueue's Service is still there to convert it.
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses, workloads], verbs: [list]}
- {apiGroups: [core.armadaproject.io], resources: [queues], verbs: [list]}
- {apiGroups: [""], resources: [services], verbs: [get]}
{{- end }}

{{- $setup := dict "root" $ "name" "setup" "commands" dict "token" true }}
{{- $cluster := list "setup" "cluster" }}
{{- if eq .Values.certificates.issuer "cert-manager" }}{{ $cluster = append $cluster "--external-certificates" }}{{ end }}
{{- if not .Values.visibility.kueueAPI }}{{ $cluster = append $cluster "--without-kueue-api" }}{{ end }}
{{- if not .Values.observe }}
  {{- $_ := set $setup.commands "cluster" $cluster }}
  {{- $_ := set $setup "rules" (include "usher.rules.setup" $) }}
{{- end }}
{{- $passwords := list }}
{{- if not .Values.nats.url }}{{ $passwords = list "nats-ingest" "nats-admission" "nats-visibility" "nats-queue-sync" "nats-auditor" }}{{ end }}
{{- if not .Values.postgres.url }}{{ $passwords = append $passwords "postgres" }}{{ end }}
{{- if $passwords }}{{ $_ := set $setup.commands "passwords" (concat (list "setup" "passwords") $passwords) }}{{ end }}

{{- if $setup.commands }}
{{ include "usher.account" $setup }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "usher.metadata" $setup }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [usher-webhooks-tls, usher-kueue-api-tls, usher-passwords], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "usher.metadata" $setup }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: usher-setup}
{{ include "usher.subjects" $setup }}
---
{{- $spec := include "usher.task" $setup }}
# It is no hook, since the pods wait for its Secrets. A Job cannot be changed, so each release gets a new one.
apiVersion: batch/v1
kind: Job
{{ include "usher.metadata" (dict "root" $ "name" "setup" "as" (print "setup-" (print $spec .Release.Revision (toJson .Values) | sha256sum | trunc 8))) }}
spec: {{- $spec | nindent 2 }}
{{- end }}
{{- if not .Values.observe }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "usher.metadata" $setup }}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- include "usher.task" (set $setup "commands" (dict "cluster" $cluster)) | nindent 6 }}
{{- end }}
