{{/* These follow services/ingest/webhook, and tests/chart holds them to it. `usher setup` adds the caBundle. */}}
{{- define "usher.webhook" -}}
{{- $namespace := .root.Release.Namespace -}}
clientConfig:
  service: {namespace: {{ $namespace }}, name: usher-webhooks, port: 9443, path: {{ .path }}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy | default "Fail" }}
matchPolicy: Equivalent
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" $namespace | uniq | toJson }}}
    {{- range $key, $value := (.selector).matchLabels }}
    - {key: {{ quote $key }}, operator: In, values: [{{ quote $value }}]}
    {{- end }}
    {{- range (.selector).matchExpressions }}
    - {{ toJson . }}
    {{- end }}
matchConditions:
  - name: not-usher
    expression: request.userInfo.username != "system:serviceaccount:{{ $namespace }}:usher-queue-sync"
{{- end }}

{{- define "usher.webhooks.metadata" -}}
metadata:
  name: usher
  labels: {{- include "usher.labels" (dict "root" . "name" "ingest") | nindent 4 }}
  {{- include "usher.injection" (dict "root" . "certificate" "webhooks") | indent 2 }}
{{- end }}

{{- if not .Values.observe }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "usher.webhooks.metadata" $ }}
webhooks:
  - name: jobs.usher.dev
    {{- include "usher.webhook" (dict "root" $ "path" "/jobs") | nindent 4 }}
      - name: not-only-status
        expression: |-
          request.?subResource.orValue("") == "" ||
            object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({}) ||
            object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({}) ||
            object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([])
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, jobs/status], operations: [CREATE, UPDATE]}
      {{- range include "usher.frameworks" $ | fromJson }}
      - {apiGroups: [{{ .group }}], apiVersions: ["*"], resources: [{{ .plural }}], operations: [CREATE, UPDATE]}
      {{- end }}
  - name: mutate.usher.dev
    {{- include "usher.webhook" (dict "root" $ "path" "/mutate") | nindent 4 }}
      - name: touches-annotations
        expression: |-
          request.resource.resource != "workloads" ||
            ["usher.dev/stamp", "usher.dev/projected"].exists(key,
              object.metadata.?annotations[?key] != (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]))
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [clusterqueues, resourceflavors], operations: [CREATE]}
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE, UPDATE]}
  {{- with include "usher.gated" $ | fromJson }}
  - name: pods.usher.dev
    {{- include "usher.webhook" (dict "root" $ "path" "/jobs") | nindent 4 }}
      - name: asks-for-queue
        expression: |-
          [object, oldObject].exists(o, o != null && (
            ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/managed"].exists(key, key in o.metadata.?labels.orValue({})) ||
            "kueue.x-k8s.io/pod-suspending-parent" in o.metadata.?annotations.orValue({})))
      - name: touches-queueing
        expression: |-
          request.operation == "CREATE" || request.resource.resource != "pods" ||
            request.?subResource.orValue("") == "resize" ||
            object.spec.?schedulingGates != oldObject.spec.?schedulingGates ||
            [object, oldObject].exists(o,
              o.metadata.?labels.orValue({}).exists(key, key.matches("^(kueue.x-k8s.io|usher.dev|leaderworkerset.sigs.k8s.io)/") &&
                object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
              o.metadata.?annotations.orValue({}).exists(key, key.matches("^(kueue.x-k8s.io|usher.dev|leaderworkerset.sigs.k8s.io)/") &&
                object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/resize, pods/status], operations: [CREATE, UPDATE]}
      {{- range omit . "pod" }}
      - {apiGroups: [{{ .group }}], apiVersions: [v1], resources: [{{ .plural }}], operations: [CREATE, UPDATE]}
      {{- end }}
  - name: unlabelled.usher.dev
    {{- $policy := ternary "Fail" "Ignore" (eq (toString $.Values.config.manageJobsWithoutQueueName) "true") }}
    {{- include "usher.webhook" (dict "root" $ "path" "/jobs" "failurePolicy" $policy "selector" $.Values.config.managedJobsNamespaceSelector) | nindent 4 }}
      - name: not-managed
        expression: '!("kueue.x-k8s.io/managed" in object.metadata.?labels.orValue({}))'
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5
    rules:
      {{- range . }}
      - {apiGroups: [{{ quote .group }}], apiVersions: [v1], resources: [{{ .plural }}], operations: [CREATE]}
      {{- end }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "usher.webhooks.metadata" $ }}
webhooks:
  - name: validate.usher.dev
    {{- include "usher.webhook" (dict "root" $ "path" "/validate") | nindent 4 }}
    rules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloads, workloads/status]
        operations: [CREATE, UPDATE]
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [admissionchecks], operations: [CREATE]}
{{- end }}
