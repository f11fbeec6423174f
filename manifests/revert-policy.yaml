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
    app.kubernetes.io/version: "0.3.0"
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
        (oldObject.spec.template.spec.?tolerations.orValue([]) != object.spec.template.spec.?tolerations.orValue([]) ||
          oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('')) &&
        [oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(record,
          [object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(newRecord,
          size(record) > 1000 || size(oldObject.spec.template.spec.?tolerations.orValue([])) + size(object.spec.template.spec.?tolerations.orValue([])) > 2000 ||
          [dyn(oldObject.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(had,
          [dyn(object.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(kept,
          record.exists(entry, !(entry in kept && entry in dyn(newRecord)) && entry in had)))))
  variables:
    - name: old
      expression: oldObject.spec.template.spec.?tolerations.orValue([])
    - name: had
      expression: |-
        variables.old.map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
    - name: kept
      expression: |-
        object.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
    # The entries of the stored record whose toleration is there.
    - name: ours
      expression: |-
        oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',').filter(entry, entry in dyn(variables.had))
    - name: both
      expression: |-
        variables.ours + object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',').filter(entry,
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
# Source: taintkeeper/templates/revert-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-reverts
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: taintkeeper-reverts
