{{- define "taintkeeper.markerList" -}}
params.metadata.?annotations[?'taintkeeper.dev/{{ . }}'].orValue('').split(',').filter(item, item != '')
{{- end }}

{{- define "taintkeeper.isGuarded" -}}
variables.nodes.contains(',' + {{ . }} + ',')
{{- end }}

{{- /* CEL: whether `text` is a number that Gt and Lt compare. int() fails on any other, and a guard that fails is ignored. */}}
{{- define "taintkeeper.isInt64" -}}
text.matches('^(0|-?[1-9][0-9]{0,17})$') || text.matches('^[1-9][0-9]{18}$') && text <= '9223372036854775807' || text.matches('^-[1-9][0-9]{18}$') && text <= '-9223372036854775808'
{{- end }}

{{- define "taintkeeper.fitsPattern" -}}
matches('^' + pattern.replace('.', '[.]').replace('?', '[bcdfghjklmnpqrstvwxz2456789]') + '$')
{{- end -}}

# The guard runs inside the API server, so it holds while taintkeeper is down. It is evaluated once for each marker: a
# LimitRange that lists the nodes which may be open, and who may enter them. With no marker it is idle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-guard
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  # Fail would refuse every binding in the cluster if the guard broke. Instead, each window first proves it live.
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status, persistentvolumeclaims, persistentvolumes, limitranges]}
  variables:
    # As ",a,b,", so that a name is found without splitting the list. A marker of the first release has no list, and
    # is for the node that it is named after.
    - name: nodes
      expression: >-
        ',' + params.metadata.?annotations[?'taintkeeper.dev/nodes'].orValue(params.metadata.name) + ','
    - name: hostnames
      expression: >-
        ',' + params.metadata.?annotations[?'taintkeeper.dev/hostname'].orValue('') + ','
    - name: resource
      expression: request.resource.resource + '/' + request.?subResource.orValue('')
    - name: key
      expression: request.namespace + '/' + object.metadata.name
    - name: pods
      expression: {{ include "taintkeeper.markerList" "pods" | quote }}
    - name: daemonSets
      expression: {{ include "taintkeeper.markerList" "daemonsets" | quote }}
    - name: lookalikes
      expression: {{ include "taintkeeper.markerList" "lookalikes" | quote }}
    - name: claims
      expression: {{ include "taintkeeper.markerList" "claims" | quote }}
    # Each as [key, value, ...]. Only NoSchedule taints are ever lifted.
    - name: taints
      expression: >-
        {{ include "taintkeeper.markerList" "taints" }}.map(text, (text.split(':')[0] + '=').split('='))
    - name: isOurs
      expression: >-
        request.namespace == '{{ .Release.Namespace }}' && object.metadata.name.matches('^taintkeeper-(webhook|reconciler)-')
    - name: hasDaemonName
      expression: >-
        variables.pods.exists(pattern, pattern.contains('?') && variables.key.{{ include "taintkeeper.fitsPattern" . }})
    - name: daemonOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))
    - name: isAwaitedDaemon
      expression: variables.daemonOwners.exists(o, request.namespace + '/' + o.name in variables.daemonSets)
    # The guarded nodes that a daemon pod is made for.
    - name: targets
      expression: >-
        object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
        .filter(term, term.?matchFields.orValue([]).exists(f, f.operator == 'In' && f.values.exists(value, {{ include "taintkeeper.isGuarded" "value" }})))
        .map(term, term.matchFields[0].values[0])
    - name: selectedNodes
      expression: >-
        [object, oldObject].map(claim, claim.metadata.?annotations[?'volume.kubernetes.io/selected-node'].orValue(''))
    # Each toleration that names a NoSchedule taint, as key=value or key=*. Finding a taint here spares the costly test below.
    - name: named
      expression: >-
        dyn(object.spec.?tolerations.orValue([]).filter(t, t.?effect.orValue('') in ['', 'NoSchedule'] &&
        t.?operator.orValue('') in ['', 'Equal', 'Exists'])
        .map(t, t.?key.orValue('') + '=' + (t.?operator.orValue('') == 'Exists' ? '*' : t.?value.orValue(''))))
    - name: tolerates
      expression: >-
        variables.taints.all(taint, taint[0] + '=' + taint[1] in variables.named || taint[0] + '=*' in variables.named ||
        '=*' in variables.named || object.spec.?tolerations.orValue([]).exists(t,
        t.?effect.orValue('') in ['', 'NoSchedule'] && t.?key.orValue('') in ['', taint[0]] &&
        (t.?operator.orValue('') == 'Exists' || t.?operator.orValue('') in ['', 'Equal'] && t.?value.orValue('') == taint[1] ||
        t.?operator.orValue('') in ['Gt', 'Lt'] && [string(taint[1]), string(t.?value.orValue(''))].all(text, {{ include "taintkeeper.isInt64" . }}) &&
        (t.operator == 'Gt' ? int(taint[1]) > int(t.value) : int(taint[1]) < int(t.value)))))
    - name: claim
      expression: >-
        variables.resource == 'persistentvolumes/' ?
        dyn(object.spec.claimRef)['namespace'] + '/' + object.spec.claimRef.name : variables.key
    - name: isAwaitedClaim
      expression: variables.claims.exists(pattern, variables.claim.{{ include "taintkeeper.fitsPattern" . }})
  validations:
    - expression: >-
        !(variables.resource in ['pods/binding', 'bindings/']) || !{{ include "taintkeeper.isGuarded" "object.target.name" }} ||
        variables.key in variables.pods || (variables.hasDaemonName && !(variables.key in variables.lookalikes)) ||
        variables.isOurs
      messageExpression: "'node ' + object.target.name + ' is open for a moment, for another workload only'"
      reason: Forbidden

    # Such a pod could never be bound, and would stay Pending for good.
    - expression: >-
        variables.resource != 'pods/' || size(variables.daemonOwners) == 0 || size(variables.targets) == 0 ||
        variables.isAwaitedDaemon || variables.tolerates
      messageExpression: "'node ' + variables.targets[0] + ' is open for a moment, for another DaemonSet only'"
      reason: Forbidden

    # A binding names only the pod, so no other pod may take a name that has a pass.
    - expression: variables.resource != 'pods/' || !variables.hasDaemonName || variables.isAwaitedDaemon
      message: this name is kept for a moment, for a daemon pod of an open node
      reason: Forbidden

    # The scheduler sets this condition first, and gives up the preemption if it cannot.
    - expression: >-
        variables.resource != 'pods/status' || !{{ include "taintkeeper.isGuarded" "object.spec.?nodeName.orValue('')" }} ||
        [object, oldObject].map(pod, pod.status.?conditions.orValue([]).exists(c,
        c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler'))
        != [true, false]
      messageExpression: "'node ' + object.spec.nodeName + ' is open for a moment, and no pod on it may be preempted'"
      reason: Forbidden

    # A pod that has chosen the node for its volume is bound when the volume comes, long after the window.
    - expression: >-
        variables.resource != 'persistentvolumeclaims/' ||
        variables.selectedNodes[0] == variables.selectedNodes[1] ||
        !{{ include "taintkeeper.isGuarded" "variables.selectedNodes[0]" }} || variables.isAwaitedClaim
      messageExpression: "'node ' + variables.selectedNodes[0] + ' is open for a moment, for the volumes of another workload only'"
      reason: Forbidden

    # The same, for a local volume that exists already.
    - expression: >-
        variables.resource != 'persistentvolumes/' || !has(object.spec.claimRef) || has(oldObject.spec.claimRef) ||
        !object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
        term.?matchExpressions.orValue([]).exists(e, e.operator == 'In' && e.values.exists(value,
        {{ include "taintkeeper.isGuarded" "value" }} || value != '' && variables.hostnames.contains(',' + value + ',')))) ||
        variables.isAwaitedClaim
      message: this volume's node is open for a moment, for the volumes of another workload only
      reason: Forbidden

    # The proof. It is only ever sent as a dry run, with the list of nodes that its sender takes to be guarded.
    - expression: >-
        variables.resource != 'limitranges/' ||
        object.metadata.?annotations[?'taintkeeper.dev/proof'].orValue('') != params.metadata.uid ||
        object.metadata.annotations[?'taintkeeper.dev/nodes'].orValue(object.metadata.name) !=
        oldObject.metadata.?annotations[?'taintkeeper.dev/nodes'].orValue(object.metadata.name)
      message: the guard is live for every node of the marker
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-guard
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  policyName: taintkeeper-guard
  validationActions: [Deny]
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector:
      matchLabels:
        taintkeeper.dev/window: marker
    parameterNotFoundAction: Allow
