{{- /* CEL: the keys in which two maps differ. Takes (list "new" "old"). */}}
{{- define "taintkeeper.differences" -}}
{{- $new := index . 0 }}{{ $old := index . 1 -}}
({{ $new }}.filter(k, !(k in {{ $old }}) || {{ $new }}[k] != {{ $old }}[k]) + {{ $old }}.filter(k, !(k in {{ $new }})))
{{- end }}

{{- /* CEL: the paths of what differs in one map of the object, such as "metadata.labels". */}}
{{- define "taintkeeper.changedIn" -}}
{{- $access := print ".?" (replace "." ".?" .) ".orValue({})" -}}
[variables.both.map(o, dyn(o{{ $access }}))].map(m, {{ include "taintkeeper.differences" (list "m[0]" "m[1]") }})[0].map(k, '{{ . }}.' + k)
{{- end }}

{{- if .Values.fence.enabled -}}
# RBAC cannot say "only tolerations", and a right to patch pods, DaemonSets or a webhook configuration is a right to
# take over the cluster. This says it, for the reconciler's account alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-fence
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, nodes]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [daemonsets]}
      - {apiGroups: [taintkeeper.dev], apiVersions: ["*"], operations: [UPDATE], resources: [taintpolicies]}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]}
  matchConditions:
    - name: is-the-reconciler
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:taintkeeper-reconciler'
  variables:
    - name: kind
      expression: request.kind.kind
    - name: both
      expression: '[dyn(object), dyn(oldObject)]'
    - name: changed
      expression: >-
        {{- range $map := list "metadata" "metadata.labels" "metadata.annotations" }}
        {{ include "taintkeeper.changedIn" $map }} +
        {{- end }}
        {{ include "taintkeeper.changedIn" "spec" }} + (variables.kind != 'DaemonSet' ? [] :
        {{- range $map := list "spec.template.metadata" "spec.template.metadata.labels" "spec.template.metadata.annotations" }}
        {{ include "taintkeeper.changedIn" $map }} +
        {{- end }}
        {{ include "taintkeeper.changedIn" "spec.template.spec" }})
    # Maps that are compared key by key above, and what the API server itself changes.
    - name: neutral
      expression: >-
        ['metadata.labels', 'metadata.annotations', 'spec.template', 'spec.template.metadata.labels',
        'spec.template.metadata.annotations', 'metadata.resourceVersion', 'metadata.generation', 'metadata.managedFields',
        'metadata.annotations.deprecated.daemonset.template.generation']
    - name: ours
      expression: >-
        {
        'Pod': ['spec.tolerations', 'metadata.annotations.taintkeeper.dev/injected'],
        'DaemonSet': ['spec.template.spec.tolerations', 'metadata.annotations.taintkeeper.dev/injected',
        'metadata.annotations.taintkeeper.dev/release', 'metadata.annotations.taintkeeper.dev/orphan',
        'metadata.annotations.taintkeeper.dev/hand-over', 'spec.template.spec.affinity', 'metadata.annotations.taintkeeper.dev/steered'],
        'Node': ['spec.taints', 'metadata.annotations.taintkeeper.dev/owned', 'metadata.annotations.taintkeeper.dev/window'],
        'TaintPolicy': ['metadata.finalizers']
        }[?variables.kind].orValue([])
    - name: forbidden
      expression: >-
        variables.changed.filter(path, !(path in variables.neutral || path in variables.ours ||
        {{- with .Values.fence.allow }}
        path in {{ toJson . }} ||
        {{- end }}
        variables.kind == 'Node' && path.startsWith('metadata.labels.') &&
        !path.matches('^metadata[.]labels[.]node[.](cloudprovider[.])?kubernetes[.]io/')))

    # Each of the next two is [new, old].
    - name: tolerations
      expression: >-
        variables.both.map(o, dyn(variables.kind == 'DaemonSet' ? o.spec.template : o).?spec.?tolerations.orValue([]))
    - name: records
      expression: >-
        variables.both.map(o, dyn({{ include "taintkeeper.record" "o" }}.split(',').filter(e, e != '')))
    # The next three are tolerations, written as entries of the record.
    - name: oldEntries
      expression: >-
        dyn(variables.tolerations[1].{{ include "taintkeeper.asEntries" . }})
    - name: added
      expression: >-
        variables.tolerations[0].filter(t, !(t in dyn(variables.tolerations[1]))).{{ include "taintkeeper.asEntries" . }}
    - name: removed
      expression: >-
        variables.tolerations[1].filter(t, !(t in dyn(variables.tolerations[0]))).{{ include "taintkeeper.asEntries" . }}
    - name: changesAffinity
      expression: >-
        variables.kind == 'DaemonSet' && 'spec.template.spec.affinity' in variables.changed
        {{- with .Values.fence.allow }}
        && !('spec.template.spec.affinity' in {{ toJson . }})
        {{- end }}
    # Each of the next two is [new, old].
    - name: affinityRecords
      expression: >-
        variables.both.map(o, {{ include "taintkeeper.affinityRecord" "o" }})
    # The required terms, without the requirements on the labels that either record names.
    - name: ownTerms
      expression: >-
        [dyn((variables.affinityRecords[0] + variables.affinityRecords[1]).split('"'))].map(named,
        variables.both.map(o, o.spec.template.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([{}])
        .map(t, [dyn(t.?matchExpressions.orValue([]).filter(e, !(e.key in named))), dyn(t.?matchFields.orValue([]))])))[0]
  validations:
    - expression: size(variables.forbidden) == 0
      messageExpression: >-
        'the reconciler may not change ' + variables.forbidden[0] +
        '; if another mutating webhook did, make it skip this account, or add that path to the value fence.allow'
      reason: Forbidden

    - expression: >-
        size(variables.added) == 0 || namespaceObject.metadata.?labels[?'taintkeeper.dev/inject'].orValue('') == 'enabled'
      message: the reconciler may add tolerations only in namespaces that have opted in
      reason: Forbidden

    - expression: >-
        variables.added.all(entry, entry in variables.records[0]) &&
        variables.removed.all(entry, entry in variables.records[1])
        {{- with .Values.fence.allow }}
        || variables.ours[?0].orValue('') in {{ toJson . }}
        {{- end }}
      messageExpression: >-
        'the reconciler may add and remove only tolerations that it records; if another mutating webhook changed ' +
        variables.ours[0] + ', make it skip this account, or add that path to the value fence.allow'
      reason: Forbidden

    # Otherwise it could record someone else's toleration, and then remove it.
    - expression: >-
        variables.records[0].all(entry, entry in variables.records[1] ||
        !(entry in variables.oldEntries) && entry in dyn(variables.added))
      message: >-
        the reconciler may record only tolerations that it adds; if another mutating webhook removed the toleration, have it leave it
      # The reconciler tells this refusal from the others by its status, 422.
      reason: Invalid

    - expression: >-
        !variables.changesAffinity || variables.affinityRecords != ['', ''] &&
        variables.ownTerms[0].all(t, t in dyn(variables.ownTerms[1])) && variables.ownTerms[1].all(t, t in dyn(variables.ownTerms[0])) &&
        [variables.both.map(o, [o.spec.template.spec.?affinity.?podAffinity, o.spec.template.spec.?affinity.?podAntiAffinity,
        o.spec.template.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution])].all(rest, rest[0] == rest[1])
      message: >-
        the reconciler may change only the node affinity that it records; if another mutating webhook changed
        spec.template.spec.affinity, make it skip this account, or add that path to the value fence.allow
      reason: Forbidden

    # Where admission does not see the DaemonSet, the record can only get shorter.
    - expression: >-
        variables.kind != 'DaemonSet' || namespaceObject.metadata.?labels[?'taintkeeper.dev/inject'].orValue('') == 'enabled' ||
        !variables.changesAffinity && variables.affinityRecords[0] == variables.affinityRecords[1] ||
        size(variables.affinityRecords[0]) < size(variables.affinityRecords[1])
      message: the reconciler may add node affinity only in namespaces that have opted in
      reason: Forbidden

    - expression: >-
        variables.kind != 'Node' || [variables.both.map(o, o.spec.?taints.orValue([]).filter(t,
        t.key.matches('^node[.](cloudprovider[.])?kubernetes[.]io/')))].all(taints, taints[0] == taints[1])
      message: the reconciler may not change Kubernetes' own taints
      reason: Forbidden

    - expression: >-
        [variables.both.map(o, o.metadata.?finalizers.orValue([]).filter(f, f != 'taintkeeper.dev/release'))]
        .all(finalizers, variables.kind != 'TaintPolicy' || finalizers[0] == finalizers[1])
      message: the reconciler may change only its own finalizer
      reason: Forbidden

    - expression: >-
        !variables.kind.endsWith('WebhookConfiguration') ||
        [variables.both.map(o, o.?webhooks.orValue([]))].all(lists, lists[0].map(w, w.name) == lists[1].map(w, w.name) &&
        lists[0].all(a, lists[1].all(b, a.name != b.name ||
        {{ include "taintkeeper.differences" (list "a" "b") }}.all(key, key == 'clientConfig') &&
        {{ include "taintkeeper.differences" (list "a.clientConfig" "b.clientConfig") }}.all(key, key == 'caBundle'))))
      message: the reconciler may change only the CA bundles of the webhook configuration
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-fence
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  policyName: taintkeeper-fence
  validationActions: [Deny]
{{- end }}
