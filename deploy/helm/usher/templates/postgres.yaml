{{- if not .Values.postgres.url }}
{{- $postgres := dict "root" $ "name" "postgres" "port" 5432 "user" 999 "values" .Values.postgres.bundled }}
{{ include "usher.bundled" $postgres }}
      containers:
        - name: postgres
          image: {{ $postgres.values.image }}
          args: [postgres, --max_connections=300]
          env:
            - {name: POSTGRES_USER, value: usher}
            - {name: POSTGRES_DB, value: usher}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: usher-passwords, key: postgres}}}
          ports:
            - {name: postgres, containerPort: 5432}
          # While the image sets up a new database, it listens on its socket only.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=usher]
            periodSeconds: 2
          resources: {{- toYaml $postgres.values.resources | nindent 12 }}
          {{- include "usher.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
{{- end }}
