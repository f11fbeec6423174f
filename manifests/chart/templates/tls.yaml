{{- if eq .Values.tls.mode "certManager" }}
{{- /* Only a real cluster lists kinds. Without one, as in "helm template", nothing can be said of cert-manager. */}}
{{- if and (.Capabilities.APIVersions.Has "apps/v1/Deployment") (not (.Capabilities.APIVersions.Has "cert-manager.io/v1")) }}
{{- fail "cert-manager is not installed in this cluster. Install it first, or let taintkeeper issue its own certificate with --set tls.mode=selfManaged" }}
{{- end }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA that outlives the serving certificates, so that renewing one changes nothing that the API server trusts.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: taintkeeper-ca
  secretName: taintkeeper-ca
  duration: 87600h
  # With the same key, the renewed CA still vouches for the certificate that is being served. cert-manager's own default
  # became Always in 1.18.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: taintkeeper-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-ca") | nindent 2 }}
spec:
  ca: {secretName: taintkeeper-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-webhook") | nindent 2 }}
spec:
  secretName: {{ include "taintkeeper.tlsSecret" . }}
  dnsNames: [taintkeeper-webhook.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  duration: {{ .Values.tls.lifetime }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: taintkeeper-ca}
{{- with .Values.tls.trustedCAs }}
---
# While the CA's key is replaced, cert-manager injects this bundle, so that both keys are trusted.
apiVersion: v1
kind: Secret
metadata: {{- include "taintkeeper.metadata" (list $ "taintkeeper-trusted-cas") | nindent 2 }}
  annotations:
    cert-manager.io/allow-direct-injection: "true"
data:
  ca.crt: {{ b64enc . }}
{{- end }}
{{- else if eq .Values.tls.mode "selfManaged" }}
# Empty, so that the chart always renders the same. The reconciler fills it, and needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata: {{- include "taintkeeper.metadata" (list . (include "taintkeeper.tlsSecret" .)) | nindent 2 }}
type: Opaque
{{- else if and (eq .Values.tls.mode "secret") (not (or .Values.tls.caBundle .Values.webhook.annotations)) }}
{{- fail "tls.mode=secret needs the CA: give --set-file tls.caBundle=ca.crt, or an injector's annotation in webhook.annotations" }}
{{- end }}
