{{- define "taintkeeper.labels" -}}
app.kubernetes.io/name: taintkeeper
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- /* The metadata of a namespaced object. Takes (list $ "name"). Names are fixed, since a cluster has one install. */}}
{{- define "taintkeeper.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels: {{- include "taintkeeper.labels" (index . 0) | nindent 2 }}
{{- end }}

{{- /* Takes "webhook" or "reconciler". */}}
{{- define "taintkeeper.selector" -}}
app.kubernetes.io/name: taintkeeper
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- /* Each mode has a Secret of its own, so that changing the mode never makes two owners share one. */}}
{{- define "taintkeeper.tlsSecret" -}}
{{- if eq .Values.tls.mode "secret" }}
{{- required "tls.mode=secret needs tls.secretName" .Values.tls.secretName }}
{{- else if eq .Values.tls.mode "selfManaged" }}taintkeeper-self-managed-tls
{{- else if eq .Values.tls.mode "openshift" }}taintkeeper-openshift-tls
{{- else }}taintkeeper-tls
{{- end }}
{{- end }}

{{- /* CEL: whether the toleration t is the one that this entry of taintkeeper.dev/injected stands for. */}}
{{- define "taintkeeper.isEntry" -}}
!has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)
{{- end }}

{{- define "taintkeeper.optedIn" -}}
namespaceSelector:
  matchLabels:
    taintkeeper.dev/inject: enabled
{{- end }}

{{- /* CEL: whether this is an update of a DaemonSet that has our record, and is not being deleted. */}}
{{- define "taintkeeper.updatesInjected" -}}
request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != ''
{{- end }}

{{- /* CEL: whether the update adds this annotation of ours. */}}
{{- define "taintkeeper.asksFor" -}}
object.metadata.?annotations[?'taintkeeper.dev/{{ . }}'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/{{ . }}'].hasValue()
{{- end }}

{{- /* CEL: whether that update drops a toleration of ours, or its entry in the record. */}}
{{- define "taintkeeper.dropsInjected" -}}
oldObject.metadata.annotations['taintkeeper.dev/injected'].split(',').exists(entry,
  oldObject.spec.template.spec.?tolerations.orValue([]).exists(t, {{ include "taintkeeper.isEntry" . }}) &&
  !(
    entry in object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',') &&
    object.spec.template.spec.?tolerations.orValue([]).exists(t, {{ include "taintkeeper.isEntry" . }})
  )
)
{{- end }}
