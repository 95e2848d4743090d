{{- $flags := dict "log-retention" .Values.log.retention "snapshot-interval" .Values.log.snapshotInterval }}
{{- include "usher.service" (dict "root" $ "name" "admission" "values" .Values.admission "flags" $flags "open" (dict "http" .Values.networkPolicy.scrapers)) }}
