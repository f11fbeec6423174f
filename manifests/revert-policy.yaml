# Generated from manifests/chart by "npm run generate". Do not edit.
---
# Source: taintkeeper/templates/revert-policy.yaml
# Puts back the tolerations that an update drops from a DaemonSet, as the webhook does. It runs inside the API server
# and reads only the stored object, so an operator's revert loses even while taintkeeper is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: taintkeeper-reverts
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.1.0"
spec:
  # If this fails, the request goes on to the webhook's entry that fails closed.
  failurePolicy: Ignore
  # A second run would undo a release or a hand-over that the webhook has just carried out.
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}
  matchConditions:
    - name: drops-what-was-injected
      expression: |-
        request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
        oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != '' &&
        !(object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue()) &&
        oldObject.metadata.annotations['taintkeeper.dev/injected'].split(',').exists(entry,
          oldObject.spec.template.spec.?tolerations.orValue([]).exists(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)) &&
          !(
            entry in object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',') &&
            object.spec.template.spec.?tolerations.orValue([]).exists(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
          )
        )
  variables:
    - name: kept
      expression: |-
        oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',').filter(entry,
        oldObject.spec.template.spec.?tolerations.orValue([]).exists(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))
    - name: both
      expression: |-
        variables.kept + object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',').filter(entry,
        object.spec.template.spec.?tolerations.orValue([]).exists(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))
    - name: record
      expression: variables.both.transformList(i, entry, variables.both.indexOf(entry) == i, entry)
    # Of two equal tolerations, the later is ours.
    - name: dropped
      expression: |-
        variables.record.filter(entry,
        !object.spec.template.spec.?tolerations.orValue([]).exists(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))
        .map(entry, oldObject.spec.template.spec.tolerations.filter(t, !has(t.tolerationSeconds) && entry == (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))
        .map(equal, equal[size(equal) - 1])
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
# Source: taintkeeper/templates/revert-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-reverts
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: taintkeeper-reverts
