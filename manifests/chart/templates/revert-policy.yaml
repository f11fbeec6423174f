{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (print "admissionregistration.k8s.io/" . "/MutatingAdmissionPolicy") }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- /* An upgrade with --reuse-values from a chart that had no such value leaves it unset. */}}
{{- if and $version (dig "enabled" true (.Values.revertPolicy | default dict)) }}
# Puts back the tolerations that an update drops from a DaemonSet, as the webhook does. It runs inside the API server
# and reads only the stored object, so an operator's revert loses even while taintkeeper is down.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: taintkeeper-reverts
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  # If this fails, the request goes on to the webhook's entry that fails closed.
  failurePolicy: Ignore
  # A second run would undo a release or a hand-over that the webhook has just carried out.
  reinvocationPolicy: Never
  matchConstraints:
    {{- include "taintkeeper.optedIn" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}
  matchConditions:
    - name: drops-what-was-injected
      expression: |-
        {{- include "taintkeeper.updatesInjected" . | nindent 8 }} &&
        !({{ include "taintkeeper.asksFor" "release" }}) &&
        {{- include "taintkeeper.dropsInjected" . | nindent 8 }}
  variables:
    - name: old
      expression: {{ include "taintkeeper.templateTolerations" "oldObject" }}
    - name: had
      expression: |-
        variables.old.{{ include "taintkeeper.asEntries" . }}
    - name: kept
      expression: |-
        {{ include "taintkeeper.templateTolerations" "object" }}.{{ include "taintkeeper.asEntries" . }}
    # The entries of the stored record whose toleration is there.
    - name: ours
      expression: |-
        {{ include "taintkeeper.record" "oldObject" }}.split(',').filter(entry, entry in dyn(variables.had))
    - name: both
      expression: |-
        variables.ours + {{ include "taintkeeper.record" "object" }}.split(',').filter(entry,
        !(entry in dyn(variables.ours)) && entry in dyn(variables.kept))
    # Only an edit by hand makes a duplicate, and looking for one in a long list would cost too much.
    - name: record
      expression: |-
        variables.both.transformList(i, entry, size(variables.both) > 100 || variables.both.indexOf(entry) == i, entry)
    # Of two equal tolerations, the later is ours.
    - name: dropped
      expression: |-
        variables.had.transformList(i, entry, !(entry in dyn(variables.kept)) && entry in dyn(variables.ours) &&
        (size(variables.had) > 100 || variables.had.lastIndexOf(entry) == i), variables.old[i])
  mutations:
    # Each toleration is added by itself, because a list of objects as a value makes some API servers panic.
    #
    # The condition tells the webhook, which runs later, that this was a revert, so that it can notice a fight. It is
    # never stored: the API server discards the status that comes with an update.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (has(object.spec.template.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/template/spec/tolerations', value: []}]) +
          variables.dropped.map(t, JSONPatch{op: 'add', path: '/spec/template/spec/tolerations/-', value: t}) +
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          [JSONPatch{op: 'add', path: '/metadata/annotations/taintkeeper.dev~1injected', value: variables.record.join(',')}] +
          (size(variables.dropped) == 0 ? [] : [
            JSONPatch{op: 'add', path: '/status/conditions', value: []},
            JSONPatch{op: 'add', path: '/status/conditions/-', value: {'type': 'taintkeeper.dev/reverted', 'status': 'True'}}
          ])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-reverts
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  policyName: taintkeeper-reverts
{{- end }}
