{{- if and (eq .Values.certificates.issuer "cert-manager") (not .Values.observe) }}
{{- $issuer := .Values.certificates.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" "usher-ca" }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "usher.metadata" (dict "root" $ "name" "setup" "as" "self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" $ "name" "setup" "as" "ca") }}
spec:
  isCA: true
  commonName: usher-ca
  secretName: usher-ca
  duration: 87600h
  # With the same key, a bundle from before its renewal verifies what it signs afterwards.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: usher-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "usher.metadata" (dict "root" $ "name" "setup" "as" "ca") }}
spec:
  ca: {secretName: usher-ca}
{{- end }}
{{- range $name, $services := dict "webhooks" (list "webhooks" "conversion") "kueue-api" (list "visibility") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "usher.metadata" (dict "root" $ "name" "setup" "as" $name) }}
spec:
  secretName: usher-{{ $name }}-tls
  dnsNames:
    {{- range $services }}
    - usher-{{ . }}.{{ $.Release.Namespace }}.svc
    {{- end }}
  duration: 3240h # 135 days
  renewBefore: 1080h # 45 days
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
{{- else if and .Values.certificates.issuerRef (not .Values.observe) }}
{{- fail "certificates.issuerRef needs certificates.issuer: cert-manager" }}
{{- end }}
