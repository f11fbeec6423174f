{{- /*
Whether a DaemonSet update must not pass unseen: it drops what we injected, or asks for a release or a hand-over. CEL cannot
read our record of node affinity, so there any change of the required terms counts.
*/}}
{{- define "taintkeeper.drops" -}}
{{ include "taintkeeper.updatesInjected" . }} &&
(
  {{ include "taintkeeper.asksFor" "release" }} ||
  {{ include "taintkeeper.asksFor" "hand-over" }} ||
  {{- include "taintkeeper.dropsInjected" . | nindent 2 }}
) ||
request.operation == 'UPDATE' && {{ include "taintkeeper.asksFor" "release" }} &&
object.metadata.annotations['taintkeeper.dev/release'].contains('affinity/') ||
request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
{{ include "taintkeeper.affinityRecord" "oldObject" }} != '' &&
(
  {{ include "taintkeeper.asksFor" "release" }} ||
  {{ include "taintkeeper.asksFor" "hand-over" }} ||
  {{ include "taintkeeper.affinityRecord" "object" }} != {{ include "taintkeeper.affinityRecord" "oldObject" }} ||
  {{ include "taintkeeper.requiredTerms" "object.spec.template" }} !=
  {{ include "taintkeeper.requiredTerms" "oldObject.spec.template" }}
)
{{- end }}

{{- /* Whether a node update drops a taint that a policy could want, or ends the node's registration. Kubernetes' other taints come and go too often. */}}
{{- define "taintkeeper.dropsTaint" -}}
[dyn(object.spec.?taints.orValue([]).map(t, t.key + ':' + t.effect))].all(kept,
oldObject.spec.?taints.orValue([]).exists(old, !(old.key + ':' + old.effect in kept) &&
(old.key == 'node.cloudprovider.kubernetes.io/uninitialized' ||
!old.key.matches('^(node[.](cloudprovider[.])?kubernetes[.]io|taintkeeper[.]dev)/'))))
{{- end }}

{{- define "taintkeeper.notOurOwnWrite" -}}
- name: is-not-our-own-write
  expression: >-
    dyn(request).?options.?fieldManager.orValue('') != 'taintkeeper' &&
    request.userInfo.?username.orValue('') != 'system:serviceaccount:{{ .Release.Namespace }}:taintkeeper-reconciler'
{{- end }}

{{- /* CEL: a pod's tolerations as text, without their times, which are all that an update may change. Takes the pod. */}}
{{- define "taintkeeper.untimedTolerations" -}}
dyn({{ . }}.spec.?tolerations.orValue([]).map(t, t.?key.orValue('') + ' ' + t.?operator.orValue('') + ' ' + t.?value.orValue('') + ' ' + t.?effect.orValue('')))
{{- end }}

{{- /* Starts the matchConditions of an entry for node updates. A window must never wait for the webhook. */}}
{{- define "taintkeeper.othersNodeUpdates" -}}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
failurePolicy: Ignore
# An Event, when a controller keeps at it.
sideEffects: NoneOnDryRun
matchConditions:
  {{- include "taintkeeper.notOurOwnWrite" . | nindent 2 }}
{{- end -}}

apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: taintkeeper
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
  {{- include "taintkeeper.webhookAnnotations" . }}
webhooks:
  {{- /* A namespace's label taintkeeper.dev/fail-closed chooses between these two. */}}
  {{- range $entry := list (list "pods" "NotIn" "Ignore") (list "fail-closed-pods" "In" "Fail") }}
  - name: {{ index $entry 0 }}.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list $ "mutate") | nindent 4 }}
    {{- include "taintkeeper.optedIn" $ | nindent 4 }}
      matchExpressions:
        - {key: taintkeeper.dev/fail-closed, operator: {{ index $entry 1 }}, values: ["true"]}
    # Our own pods never wait for our own webhook.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [taintkeeper]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    failurePolicy: {{ index $entry 2 }}
    sideEffects: None
    # A later webhook may add the label that a podSelector looks for, or a toleration that opens an exclusive pool.
    reinvocationPolicy: IfNeeded
  {{- end }}

  # A node that is let through without its taints gets them from the reconciler a moment later.
  - name: nodes.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
    failurePolicy: Ignore
    sideEffects: None

  # The next two entries are exclusive, and their order matters: conditions see the object as earlier entries left it,
  # and only the second entry's work changes which of the two matches.
  - name: daemonsets.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    {{- include "taintkeeper.optedIn" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: keeps-what-was-injected
        expression: |-
          !(
            {{- include "taintkeeper.drops" . | nindent 12 }}
          )
    failurePolicy: Ignore
    # An Event, when the policy taintkeeper-reverts keeps having to undo an operator's work.
    sideEffects: NoneOnDryRun

  # Letting a revert through would roll the DaemonSet and take its pod off the tainted nodes, so it waits for us.
  - name: reverts.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    {{- include "taintkeeper.optedIn" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}
    matchConditions:
      - name: drops-what-was-injected
        expression: |-
          {{- include "taintkeeper.drops" . | nindent 10 }}
    failurePolicy: Fail
    # An Event, when an operator keeps at it.
    sideEffects: NoneOnDryRun

  # This entry changes nothing. Only admission can see who removes a label, and the status must name a controller that
  # keeps doing so. It comes before the next entry and excludes it, so that no request is counted twice.
  - name: labels.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    {{- include "taintkeeper.othersNodeUpdates" . | nindent 4 }}
      - name: drops-a-label-of-ours
        expression: |-
          oldObject.metadata.?annotations[?'taintkeeper.dev/owned'].orValue('').contains('"labels"') &&
          oldObject.metadata.?labels.orValue({}).exists(key, !(key in object.metadata.?labels.orValue({})) &&
          oldObject.metadata.annotations['taintkeeper.dev/owned'].contains('"' + key + '=')) &&
          !{{ include "taintkeeper.dropsTaint" . | indent 10 | trim }}

  # Puts back a taint that a policy keeps, or adds the one that takes its place, before the scheduler can see the node bare.
  - name: taints.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    {{- include "taintkeeper.othersNodeUpdates" . | nindent 4 }}
      - name: drops-a-taint
        expression: |-
          {{- include "taintkeeper.dropsTaint" . | nindent 10 }}

  # Applying a Pod's manifest again drops what we added, and the API server would refuse that update. This puts it back.
  - name: pod-updates.taintkeeper.dev
    {{- include "taintkeeper.webhookEntry" (list . "mutate") | nindent 4 }}
    {{- include "taintkeeper.optedIn" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    matchConditions:
      {{- include "taintkeeper.notOurOwnWrite" . | nindent 6 }}
      # A time limit that has taken the place of another toleration is lost without a refusal, so there a change of time
      # counts too. A pod with a scheduling gate may gain requirements, and may change its preferences.
      - name: drops-what-was-added
        expression: |-
          {{ include "taintkeeper.record" "oldObject" }} != '' &&
          object.spec.?tolerations != oldObject.spec.?tolerations && (
            oldObject.metadata.annotations[?'taintkeeper.dev/time-limits'].orValue('').contains('"displaced"') ?
            oldObject.spec.?tolerations.orValue([]).exists(t, !(t in dyn(object.spec.?tolerations.orValue([])))) :
            [{{ include "taintkeeper.untimedTolerations" "object" }}].all(kept,
            {{ include "taintkeeper.untimedTolerations" "oldObject" }}.exists(t, !(t in kept)))
          ) ||
          oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].hasValue() &&
          object.spec.?affinity.?nodeAffinity != oldObject.spec.?affinity.?nodeAffinity && (
            size(oldObject.spec.?schedulingGates.orValue([])) == 0 ||
            {{ include "taintkeeper.requiredTerms" "oldObject" }}.exists(old,
            !{{ include "taintkeeper.requiredTerms" "object" }}.exists(term,
            old.?matchExpressions.orValue([]).all(e, e in term.?matchExpressions.orValue([]))))
          )
    failurePolicy: Ignore
    sideEffects: None
    # PodTolerationRestriction runs again after our answer, and may drop the toleration again.
    reinvocationPolicy: IfNeeded
