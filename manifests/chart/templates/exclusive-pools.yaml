{{- /* CEL: whether a pod's spec has a toleration beyond those that Kubernetes gives every pod. Takes the spec. */}}
{{- define "taintkeeper.mayPassATaint" -}}
{{ . }}.?nodeName.orValue('') != '' || {{ . }}.?tolerations.orValue([]).exists(t,
!t.?key.orValue('').startsWith('node.kubernetes.io/') && !t.?key.orValue('').startsWith('node.cloudprovider.kubernetes.io/'))
{{- end }}

{{- define "taintkeeper.poolEntry" -}}
{{ include "taintkeeper.webhookEntry" (list . "validate") }}
# Even with failurePolicy Fail, the cluster's own pods and ours never wait for the webhook.
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
failurePolicy: {{ dig "failurePolicy" "Ignore" .Values.exclusive }}
sideEffects: None
{{- end }}

{{- /* An upgrade with --reuse-values from a chart that had no such value leaves it unset. */}}
{{- if dig "enabled" false (.Values.exclusive | default dict) }}
# Warns of a pod or DaemonSet that could get into an exclusive pool, or refuses it. Only a validating webhook sees the pod as
# it will be stored.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: taintkeeper
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
  {{- include "taintkeeper.webhookAnnotations" . }}
webhooks:
  - name: pods.exclusive.taintkeeper.dev
    {{- include "taintkeeper.poolEntry" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: is-new-or-gains-a-toleration-while-it-waits
        expression: |-
          request.operation == 'CREATE' || oldObject.spec.?nodeName.orValue('') == '' &&
          object.spec.?tolerations != oldObject.spec.?tolerations
      - name: is-no-mirror-pod
        expression: |-
          !object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()
      - name: may-pass-a-taint
        expression: |-
          {{- include "taintkeeper.mayPassATaint" "object.spec" | nindent 10 }}

  - name: daemonsets.exclusive.taintkeeper.dev
    {{- include "taintkeeper.poolEntry" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: is-new-or-has-a-new-template
        expression: |-
          request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
      - name: may-pass-a-taint
        expression: |-
          {{- include "taintkeeper.mayPassATaint" "object.spec.template.spec" | nindent 10 }}
{{- end }}
