# Generated from manifests/chart by "npm run generate". Do not edit.
---
# Source: taintkeeper/templates/exclusive-pools.yaml
# Warns of a pod or DaemonSet that could get into an exclusive pool, or refuses it. Only a validating webhook sees the pod as
# it will be stored.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: taintkeeper
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
  annotations:
    cert-manager.io/inject-ca-from: taintkeeper/taintkeeper-webhook
webhooks:
  - name: pods.exclusive.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /validate
    timeoutSeconds: 5
    # Even with failurePolicy Fail, the cluster's own pods and ours never wait for the webhook.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "taintkeeper"]}
    failurePolicy: Ignore
    sideEffects: None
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
          object.spec.?nodeName.orValue('') != '' || object.spec.?tolerations.orValue([]).exists(t,
          !t.?key.orValue('').startsWith('node.kubernetes.io/') && !t.?key.orValue('').startsWith('node.cloudprovider.kubernetes.io/'))

  - name: daemonsets.exclusive.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /validate
    timeoutSeconds: 5
    # Even with failurePolicy Fail, the cluster's own pods and ours never wait for the webhook.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "taintkeeper"]}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: is-new-or-has-a-new-template
        expression: |-
          request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
      - name: may-pass-a-taint
        expression: |-
          object.spec.template.spec.?nodeName.orValue('') != '' || object.spec.template.spec.?tolerations.orValue([]).exists(t,
          !t.?key.orValue('').startsWith('node.kubernetes.io/') && !t.?key.orValue('').startsWith('node.cloudprovider.kubernetes.io/'))
