{{/* It runs after the rest is gone, so that nothing puts a finalizer back, and so that its failure leaves no webhook behind. */}}
{{- define "usher.rules.uninstall" }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [{{ include "usher.kueueCRDs" . }}, queues.core.armadaproject.io], verbs: [get, patch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, localqueues, resourceflavors, workloads], verbs: [get, list, patch]}
- {apiGroups: [core.armadaproject.io], resources: [queues], verbs: [get, list, patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], resourceNames: [usher], verbs: [delete]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1beta1.visibility.kueue.x-k8s.io, v1beta2.visibility.kueue.x-k8s.io], verbs: [get]}
- {apiGroups: [""], resources: [services], resourceNames: [usher-visibility], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [usher-ingest], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [c1f6bfd2.kueue.x-k8s.io], verbs: [list]}
{{- end }}

{{- if not .Values.observe }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $uninstall := dict "root" $ "name" "uninstall" "annotations" $hook "rules" (include "usher.rules.uninstall" $) "commands" (dict "uninstall" (list "uninstall")) }}
{{ include "usher.account" $uninstall }}
---
apiVersion: batch/v1
kind: Job
{{ include "usher.metadata" (set $uninstall "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec: {{- include "usher.task" $uninstall | nindent 2 }}
{{- end }}
