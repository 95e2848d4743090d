{{/*
The kinds of job that the Configuration enables besides batch/v1's, as a JSON object of {group, plural} by name.
This follows libs/config, and the rules below follow libs/rights. tests/chart holds them to those.
*/}}
{{- define "usher.frameworks" -}}
{{- $builtIn := list "jobset.x-k8s.io/jobset" "kubeflow.org/jaxjob" "kubeflow.org/mpijob" "kubeflow.org/paddlejob" "kubeflow.org/pytorchjob" "kubeflow.org/tfjob" "kubeflow.org/xgboostjob" "ray.io/raycluster" "ray.io/rayjob" "ray.io/rayservice" "trainer.kubeflow.org/trainjob" }}
{{- $integrations := .Values.config.integrations | default dict }}
{{- $enabled := dict }}
{{- range $integrations.definitions }}
  {{- $group := dir (required "each of config.integrations.definitions needs an apiVersion" .apiVersion) }}
  {{- $kind := lower (required "each of config.integrations.definitions needs a kind" .kind) }}
  {{- $plural := printf "%ss" $kind }}
  {{- if regexMatch "(s|x|z|ch|sh)$" $kind }}{{ $plural = printf "%ses" $kind }}{{ end }}
  {{- if regexMatch "[^aeiou]y$" $kind }}{{ $plural = printf "%sies" (trimSuffix "y" $kind) }}{{ end }}
  {{- $_ := set $enabled (printf "%s/%s" $group $kind) (dict "group" $group "plural" (.plural | default $plural)) }}
{{- end }}
{{- $listed := $integrations.frameworks | default list }}
{{- $trainJob := "trainer.kubeflow.org/trainjob" }}
{{- if or (has $trainJob $listed) (hasKey $enabled $trainJob) }}{{ $listed = append $listed "jobset.x-k8s.io/jobset" }}{{ end }}
{{- range $listed }}
  {{- if and (has . $builtIn) (not (hasKey $enabled .)) }}
    {{- $_ := set $enabled . (dict "group" (dir .) "plural" (printf "%ss" (base .)) "runtimes" (eq . $trainJob)) }}
  {{- end }}
{{- end }}
{{- toJson $enabled }}
{{- end }}

{{/* The same for the enabled frameworks whose pods are gated. */}}
{{- define "usher.gated" -}}
{{- $groups := dict "pod" "" "deployment" "apps" "statefulset" "apps" "leaderworkerset.x-k8s.io/leaderworkerset" "leaderworkerset.x-k8s.io" }}
{{- $defined := include "usher.frameworks" . | fromJson }}
{{- $enabled := dict }}
{{- range (.Values.config.integrations).frameworks }}
  {{- if and (hasKey $groups .) (not (hasKey $defined .)) }}
    {{- $_ := set $enabled . (dict "group" (get $groups .) "plural" (printf "%ss" (base .))) }}
  {{- end }}
{{- end }}
{{- toJson $enabled }}
{{- end }}

{{/* What both ingest and queue-sync keep in their caches. */}}
{{- define "usher.watched" -}}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [admissionchecks, clusterqueues, cohorts, localqueues, resourceflavors, workloads], verbs: [get, list, watch]}
- {apiGroups: [core.armadaproject.io], resources: [queues], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
{{- range include "usher.frameworks" . | fromJson }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}{{ if .runtimes }}, clustertrainingruntimes, trainingruntimes{{ end }}], verbs: [get, list, watch]}
{{- end }}
{{- end }}
