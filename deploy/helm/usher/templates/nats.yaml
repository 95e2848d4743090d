{{- if not .Values.nats.url }}
{{- $nats := dict "root" $ "name" "nats" "port" 4222 "values" .Values.nats.bundled }}
{{- $config := .Files.Get "files/nats.conf" }}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" $nats }}
data:
  nats.conf: | {{- $config | trim | nindent 4 }}
---
{{ include "usher.bundled" (set $nats "podAnnotations" (dict "usher.dev/config" (sha256sum $config))) }}
      containers:
        - name: nats
          image: {{ $nats.values.image }}
          args: [--config=/etc/nats/nats.conf, --store_dir=/data, --port=4222, --http_port=8222]
          env:
            {{- range list "ingest" "admission" "visibility" "queue-sync" "auditor" }}
            - {name: {{ . | upper | replace "-" "_" }}_PASSWORD, valueFrom: {secretKeyRef: {name: usher-passwords, key: nats-{{ . }}}}}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: monitor}
          resources: {{- toYaml $nats.values.resources | nindent 12 }}
          {{- include "usher.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: usher-nats}}
{{- end }}
