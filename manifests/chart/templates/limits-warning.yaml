# Warns whoever applies a policy that could evict the pods of every node that it selects. It never refuses anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-limits
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [taintkeeper.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [taintpolicies]}
  validations:
    - expression: >-
        oldObject != null && object.spec == oldObject.spec || object.spec.taintManagement == 'External' ||
        object.spec.?limits.?maxTaintedNodes.hasValue() || object.spec.?limits.?nodesPerMinute.hasValue() ||
        object.spec.?taints.orValue([]).all(taint, taint.effect != 'NoExecute')
      message: >-
        this policy has a NoExecute taint and no limit, so one wrong selector or condition can evict the pods of every
        node; set spec.limits.maxTaintedNodes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-limits
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  policyName: taintkeeper-limits
  validationActions: [Warn]
