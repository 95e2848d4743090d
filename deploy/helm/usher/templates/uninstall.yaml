{{/* It runs after the rest is gone, so that nothing puts a finalizer back, and so that its failure leaves no webhook behind. */}}
{{- define "usher.rules.uninstall" }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ include "usher.kueueCRDs" . }}, queues.core.armadaproject.io], verbs: [get, patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, localqueues, resourceflavors, workloads], verbs: [get, list, patch]}
- {apiGroups: [core.armadaproject.io], resources: [queues], verbs: [get, list, patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], resourceNames: [usher], verbs: [delete]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1beta1.visibility.kueue.x-k8s.io, v1beta2.visibility.kueue.x-k8s.io], verbs: [get]}
- {apiGroups: [""], resources: [services], resourceNames: [usher-visibility], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [usher-ingest], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "usher.kueueLease" . | quote }}], verbs: [list]}
{{- end }}

{{- if not .Values.observe }}
{{- /* Only a cluster that may need Usher to read its objects is checked first, since a hook that cannot start would keep the webhooks. */}}
{{- $storesOld := false }}
{{- range list "clusterqueues" "localqueues" "workloads" }}
  {{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print . ".kueue.x-k8s.io") }}
  {{- if has "v1beta1" (dig "status" "storedVersions" list $crd) }}{{ $storesOld = true }}{{ end }}
{{- end }}

{{- $hook := dict "helm.sh/hook" (ternary "pre-delete,post-delete" "post-delete" $storesOld) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $uninstall := dict "root" $ "name" "uninstall" "annotations" $hook "rules" (include "usher.rules.uninstall" $) }}
{{ include "usher.account" $uninstall }}

{{- $lease := print ((.Values.config.leaderElection).resourceNamespace | default "kueue-system") "/" (include "usher.kueueLease" .) }}
{{- $jobs := dict "post-delete" (dict "commands" (dict "uninstall" (list "uninstall" (print "--kueue-lease=" $lease)))) }}
{{- if $storesOld }}
  {{- $_ := set $jobs "pre-delete" (dict "as" "uninstall-check" "once" true "commands" (dict "check" (list "uninstall" "--check"))) }}
{{- end }}
{{- range $when, $job := $jobs }}
{{- $_ := merge $job (dict "annotations" (dict "helm.sh/hook" $when "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed")) $uninstall }}
---
apiVersion: batch/v1
kind: Job
{{ include "usher.metadata" $job }}
spec: {{- include "usher.task" $job | nindent 2 }}
{{- end }}
{{- end }}
