{{- define "taintkeeper.monitoringMetadata" -}}
name: taintkeeper
namespace: {{ .Release.Namespace | quote }}
labels: {{- merge (include "taintkeeper.labels" . | fromYaml) .Values.metrics.labels | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: taintkeeper
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "taintkeeper.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: taintkeeper
  endpoints:
    # taintkeeper_operator_fight has a namespace label of its own.
    - {port: metrics, honorLabels: true}
{{- end }}

{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "taintkeeper.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "taintkeeper.metadata" (list . "taintkeeper-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  taintkeeper.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
