{{/* The spec of a Job. It is given a component with "commands", each a container's arguments by its name, and "once" if a failure is final. */}}
{{- define "usher.task" -}}
backoffLimit: {{ if .once }}0{{ else }}10{{ end }}
activeDeadlineSeconds: 1800
template:
  {{- include "usher.pod" . | nindent 2 }}
    restartPolicy: {{ if .once }}Never{{ else }}OnFailure{{ end }}
    containers:
      {{- range $name, $args := .commands }}
      - name: {{ $name }}
        {{- include "usher.image" $.root | nindent 8 }}
        args: {{ append $args (print "--namespace=" $.root.Release.Namespace) | toJson }}
        env: {{- include "usher.logging" $.root | nindent 10 }}
        resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 512Mi}}
        {{- include "usher.restricted" . | nindent 8 }}
      {{- end }}
{{- end }}

{{- define "usher.kueueLease" -}}
{{ (.Values.config.leaderElection).resourceName | default "c1f6bfd2.kueue.x-k8s.io" }}
{{- end }}

{{- define "usher.kueueCRDs" -}}
admissionchecks.kueue.x-k8s.io, clusterqueues.kueue.x-k8s.io, cohorts.kueue.x-k8s.io, localqueues.kueue.x-k8s.io, resourceflavors.kueue.x-k8s.io, workloadpriorityclasses.kueue.x-k8s.io, workloads.kueue.x-k8s.io
{{- end }}
