# Warns whoever applies a policy that could evict far more pods than they mean to. It never refuses anything.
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
    - expression: >-
        oldObject != null && object.spec == oldObject.spec || object.spec.taintManagement == 'External' ||
        has(object.spec.until) || object.spec.?taints.orValue([]).all(taint, !has(taint.tolerationSeconds))
      message: >-
        this policy sets tolerationSeconds on a taint that it never removes, so each protected pod on its nodes is
        evicted after that time, again and again; remove tolerationSeconds
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-limits
  labels: {{- include "taintkeeper.labels" . | nindent 4 }}
spec:
  policyName: taintkeeper-limits
  validationActions: [Warn]
