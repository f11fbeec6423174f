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

{{- /*
The API server stops a CEL expression that costs too much, and a request that fails closed is then refused. So no
expression here compares every toleration with every other in a nested loop. Each list is turned into text once, and
searched with `in`, which counts as one step on a list of type dyn. `[value].all(name, ...)` gives a value a name where there are no variables.
*/}}

{{- /* CEL: the text of each toleration in a list, as taintkeeper.dev/injected has it. One with a time gives "," which no entry is. */}}
{{- define "taintkeeper.asEntries" -}}
map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
{{- end }}

{{- /* CEL: the tolerations in a DaemonSet's template. Takes "object" or "oldObject". */}}
{{- define "taintkeeper.templateTolerations" -}}
{{ . }}.spec.template.spec.?tolerations.orValue([])
{{- end }}

{{- /* CEL: the annotation taintkeeper.dev/injected. Takes the object. */}}
{{- define "taintkeeper.record" -}}
{{ . }}.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('')
{{- end }}

{{- define "taintkeeper.optedIn" -}}
namespaceSelector:
  matchLabels:
    taintkeeper.dev/inject: enabled
{{- end }}

{{- /* CEL: whether this is an update of a DaemonSet that has our record, and is not being deleted. */}}
{{- define "taintkeeper.updatesInjected" -}}
request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
{{ include "taintkeeper.record" "oldObject" }} != ''
{{- end }}

{{- /* CEL: whether the update adds this annotation of ours. */}}
{{- define "taintkeeper.asksFor" -}}
object.metadata.?annotations[?'taintkeeper.dev/{{ . }}'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/{{ . }}'].hasValue()
{{- end }}

{{- /*
CEL: whether that update drops a toleration of ours, or its entry in the record. With lists that are too long to search,
any change of the tolerations or the record counts.
*/}}
{{- define "taintkeeper.dropsInjected" -}}
{{- $old := include "taintkeeper.templateTolerations" "oldObject" }}{{ $new := include "taintkeeper.templateTolerations" "object" }}
{{- $oldRecord := include "taintkeeper.record" "oldObject" }}{{ $newRecord := include "taintkeeper.record" "object" -}}
({{ $old }} != {{ $new }} ||
  {{ $oldRecord }} != {{ $newRecord }}) &&
[{{ $oldRecord }}.split(',')].all(record,
  [{{ $newRecord }}.split(',')].all(newRecord,
  size(record) > 1000 || size({{ $old }}) + size({{ $new }}) > 2000 ||
  [dyn({{ $old }}.{{ include "taintkeeper.asEntries" . }})].all(had,
  [dyn({{ $new }}.{{ include "taintkeeper.asEntries" . }})].all(kept,
  record.exists(entry, !(entry in kept && entry in dyn(newRecord)) && entry in had)))))
{{- end }}

{{- /* CEL: the required terms of a node affinity. Takes the pod, or the template. */}}
{{- define "taintkeeper.requiredTerms" -}}
{{ . }}.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
{{- end }}

{{- /* CEL: the annotation taintkeeper.dev/steered. Takes the object. */}}
{{- define "taintkeeper.affinityRecord" -}}
{{ . }}.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('')
{{- end }}

{{- /* What the entries of both webhook configurations share. Takes (list $ "mutate"). */}}
{{- define "taintkeeper.webhookEntry" -}}
{{- $values := (index . 0).Values -}}
admissionReviewVersions: [v1]
clientConfig:
  service:
    namespace: {{ (index . 0).Release.Namespace | quote }}
    name: taintkeeper-webhook
    path: /{{ index . 1 }}
  {{- if and (eq $values.tls.mode "secret") $values.tls.caBundle }}
  caBundle: {{ b64enc $values.tls.caBundle }}
  {{- end }}
timeoutSeconds: {{ $values.webhook.timeoutSeconds }}
{{- end }}

{{- /* The annotations of a webhook configuration, among them the one that has its CA filled in. */}}
{{- define "taintkeeper.webhookAnnotations" }}
  {{- $annotations := deepCopy .Values.webhook.annotations }}
  {{- if eq .Values.tls.mode "certManager" }}
  {{- if .Values.tls.trustedCAs }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from-secret" (print .Release.Namespace "/taintkeeper-trusted-cas") }}
  {{- else }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/taintkeeper-webhook") }}
  {{- end }}
  {{- else if eq .Values.tls.mode "openshift" }}
  {{- $_ := set $annotations "service.beta.openshift.io/inject-cabundle" "true" }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
