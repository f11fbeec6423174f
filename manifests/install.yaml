# Generated from manifests/chart by "npm run generate". Do not edit.
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: taintkeeper
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
value: 1000000000
description: For taintkeeper's own pods, on which protected workloads depend.
---
# Source: taintkeeper/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
    pod-security.kubernetes.io/enforce: restricted
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  # Neither a single replica nor a broken one holds up a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: taintkeeper
      app.kubernetes.io/component: webhook
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: taintkeeper-reconciler
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  # Neither a single replica nor a broken one holds up a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: taintkeeper
      app.kubernetes.io/component: reconciler
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: taintkeeper-reconciler
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
---
# Source: taintkeeper/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: taintpolicies.taintkeeper.dev
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: 0.3.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: taintkeeper.dev
  scope: Cluster
  names:
    kind: TaintPolicy
    listKind: TaintPolicyList
    plural: taintpolicies
    singular: taintpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Mode
          type: string
          jsonPath: .spec.mode
        - name: Nodes
          type: integer
          jsonPath: .status.nodes.selected
        - name: Tainted
          type: integer
          jsonPath: .status.nodes.tainted
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Covered
          type: string
          jsonPath: .status.conditions[?(@.type=="WorkloadsCovered")].status
        - name: Reason
          type: string
          jsonPath: .status.reason
        - name: Coverage
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="WorkloadsCovered")].message
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps taints on nodes, and gets the named workloads onto them.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                nodeSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      maxProperties: 16
                      description: Labels that must all be present with these values.
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                          message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                    matchExpressions:
                      description: Tests on labels, all of which must hold.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            description: The label to test.
                            x-kubernetes-validations:
                              - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                                message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            description: How the label is tested.
                          values:
                            description: The values for In and NotIn.
                            maxItems: 256
                            type: array
                            items:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        required:
                          - key
                          - operator
                        description: One test on a label.
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                            fieldPath: .values
                  description: Selects the nodes.
                  x-kubernetes-validations:
                    - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      message: "a selector must not be empty: put labels under matchLabels or matchExpressions"
                taints:
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                        maxLength: 317
                        description: The taint's key. With operator Exists, leave it out to stand for any key.
                        x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                            message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                          - rule: "!self.startsWith('taintkeeper.dev/')"
                            message: keys under taintkeeper.dev/ are reserved
                      value:
                        description: The taint's value. It is empty by default.
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      effect:
                        description: NoSchedule keeps new pods off, PreferNoSchedule makes the scheduler avoid the node, and NoExecute also evicts. Leave it out, along with the key, to stand for any taint.
                        type: string
                        enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                      operator:
                        description: Exists stands for any value. It needs External.
                        type: string
                        enum:
                          - Equal
                          - Exists
                      tolerationSeconds:
                        description: How long a new protected pod stays once this NoExecute taint is on its node. Not for daemon pods.
                        type: integer
                        minimum: 0
                    description: A taint.
                    x-kubernetes-validations:
                      - rule: "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''"
                        message: operator Exists stands for any value, so it takes none
                        fieldPath: .value
                      - rule: has(self.key) || (has(self.operator) && self.operator == 'Exists')
                        message: a taint needs a key, unless operator Exists makes it stand for any key
                        fieldPath: .key
                      - rule: has(self.effect) || !has(self.key)
                        message: "a taint with a key needs an effect: NoSchedule, PreferNoSchedule or NoExecute"
                        fieldPath: .effect
                      - rule: "!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')"
                        message: tolerationSeconds needs effect NoExecute
                        fieldPath: .tolerationSeconds
                  description: Taints kept on the selected nodes.
                  x-kubernetes-validations:
                    - rule: "self.all(a, self.exists_one(b, (has(a.key) ? has(b.key) && a.key == b.key : !has(b.key)) && (has(a.effect) ? has(b.effect) && a.effect == b.effect : !has(b.effect))))"
                      message: a key and effect may appear only once
                nodeLabels:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 63
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  maxProperties: 32
                  description: Labels kept on the selected nodes.
                  x-kubernetes-validations:
                    - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                      message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                    - rule: self.all(key, !key.startsWith('node.kubernetes.io/') && !key.startsWith('node.cloudprovider.kubernetes.io/') && !key.startsWith('taintkeeper.dev/'))
                      message: keys under node.kubernetes.io/, node.cloudprovider.kubernetes.io/, taintkeeper.dev/ are reserved
                workloads:
                  description: The workloads that may pass the taints.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        description: The pods' namespace. Give this or namespaceSelector.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      namespaceSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            maxProperties: 16
                            description: Labels that must all be present with these values.
                            x-kubernetes-validations:
                              - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                                message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                          matchExpressions:
                            description: Tests on labels, all of which must hold.
                            maxItems: 16
                            type: array
                            items:
                              type: object
                              properties:
                                key:
                                  type: string
                                  maxLength: 317
                                  description: The label to test.
                                  x-kubernetes-validations:
                                    - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                                      message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  description: How the label is tested.
                                values:
                                  description: The values for In and NotIn.
                                  maxItems: 256
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              required:
                                - key
                                - operator
                              description: One test on a label.
                              x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                                  fieldPath: .values
                        description: Selects the workloads' namespaces.
                        x-kubernetes-validations:
                          - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                            message: "a selector must not be empty: put labels under matchLabels or matchExpressions"
                      kind:
                        description: The pod's controller. Pod means no controller.
                        type: string
                        minLength: 1
                        maxLength: 63
                      apiGroup:
                        description: The controller's API group. Defaults to that of a well-known kind.
                        type: string
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                      name:
                        description: The controller's exact name.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      podSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            maxProperties: 16
                            description: Labels that must all be present with these values.
                            x-kubernetes-validations:
                              - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                                message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                          matchExpressions:
                            description: Tests on labels, all of which must hold.
                            maxItems: 16
                            type: array
                            items:
                              type: object
                              properties:
                                key:
                                  type: string
                                  maxLength: 317
                                  description: The label to test.
                                  x-kubernetes-validations:
                                    - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                                      message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  description: How the label is tested.
                                values:
                                  description: The values for In and NotIn.
                                  maxItems: 256
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              required:
                                - key
                                - operator
                              description: One test on a label.
                              x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                                  fieldPath: .values
                        description: Selects by the pod's, or the template's, labels.
                        x-kubernetes-validations:
                          - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                            message: "a selector must not be empty: put labels under matchLabels or matchExpressions"
                      templateInjection:
                        default: Enabled
                        description: "Disabled: never touch a DaemonSet's template. It then gets in by windows."
                        type: string
                        enum:
                          - Enabled
                          - Disabled
                      podInjection:
                        description: "Disabled: never add anything to these pods, or to their template. They then get in by windows."
                        type: string
                        enum:
                          - Enabled
                          - Disabled
                      podNodeSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            maxProperties: 16
                            description: Labels that must all be present with these values.
                            x-kubernetes-validations:
                              - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                                message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                          matchExpressions:
                            description: Tests on labels, all of which must hold.
                            maxItems: 16
                            type: array
                            items:
                              type: object
                              properties:
                                key:
                                  type: string
                                  maxLength: 317
                                  description: The label to test.
                                  x-kubernetes-validations:
                                    - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                                      message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  description: How the label is tested.
                                values:
                                  description: The values for In and NotIn.
                                  maxItems: 256
                                  type: array
                                  items:
                                    type: string
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              required:
                                - key
                                - operator
                              description: One test on a label.
                              x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                                  fieldPath: .values
                        description: Selects by the pod's own spec.nodeSelector, as if that were its labels.
                        x-kubernetes-validations:
                          - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                            message: "a selector must not be empty: put labels under matchLabels or matchExpressions"
                      podResource:
                        type: string
                        maxLength: 317
                        description: Selects the pods in which a container asks for this resource.
                        x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                            message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                      placement:
                        description: Gives new pods node affinity. With Required they run only on the policy's nodes. Preferred is one of several scores that the scheduler weighs, so many pods go elsewhere although there is room. Never keeps them off those nodes, and protects nothing.
                        type: string
                        enum:
                          - Required
                          - Preferred
                          - Never
                      perNode:
                        description: Another controller runs one of these pods on each selected node.
                        type: boolean
                      optional:
                        description: It is no fault if this entry has no pods, or if another taint keeps it off a node.
                        type: boolean
                    description: Pods that may pass the taints or, with placement Never, that must stay off the nodes.
                    x-kubernetes-validations:
                      - rule: has(self.__namespace__) != has(self.namespaceSelector)
                        message: give either namespace or namespaceSelector
                      - rule: "!has(self.name) || has(self.kind)"
                        message: name needs kind
                        fieldPath: .name
                      - rule: "!has(self.placement) || !((has(self.kind) && self.kind == 'DaemonSet' && self.placement != 'Never') || (has(self.perNode) && self.perNode))"
                        message: placement cannot go with kind DaemonSet or perNode, whose pods are each made for one node; only Never goes with kind DaemonSet
                        fieldPath: .placement
                      - rule: "!has(self.kind) || has(self.apiGroup) || self.kind in ['DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet', 'Job', 'CronJob', 'ReplicationController', 'Pod', 'Rollout']"
                        message: a kind other than DaemonSet, Deployment, ReplicaSet, StatefulSet, Job, CronJob, ReplicationController, Pod, Rollout needs apiGroup
                        fieldPath: .kind
                exclusive:
                  description: Reserves the nodes for the pods that a policy protects there. Report names any other pod. Enforce also steers away, or refuses, a new pod that could get in.
                  type: string
                  enum:
                    - Report
                    - Enforce
                taintManagement:
                  default: Managed
                  description: With Managed, the default, taintkeeper keeps the taints on the nodes. With External, someone else sets them, and taintkeeper only gets the workloads past them.
                  type: string
                  enum:
                    - Managed
                    - External
                mode:
                  default: Enforce
                  type: string
                  enum:
                    - Enforce
                    - DryRun
                  description: Enforce, the default, acts. DryRun changes nothing, and reports in status.dryRun what would change.
                  x-kubernetes-validations:
                    - rule: self != 'DryRun' || oldSelf == 'DryRun'
                      message: a live policy cannot go back to DryRun
                deletionPolicy:
                  default: Release
                  description: With Release, the default, deleting the policy removes the taints, labels and tolerations that it added. With Orphan, they stay.
                  type: string
                  enum:
                    - Release
                    - Orphan
                fallback:
                  description: What to do where a toleration cannot be injected.
                  default: {}
                  type: object
                  properties:
                    mode:
                      description: Untaint lifts the taints from a node for a moment, for a workload that cannot be given a toleration. None only reports it. The default is Untaint, or None if External.
                      type: string
                      enum:
                        - Untaint
                        - None
                    timeoutSeconds:
                      default: 5
                      description: How long a lifted taint stays off while the pod does not come.
                      type: integer
                      minimum: 1
                      maximum: 300
                    maxOpenNodes:
                      default: 1
                      description: How many nodes may be without their taints at once.
                      type: integer
                      minimum: 1
                      maximum: 100
                until:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum:
                        - Continuous
                        - BootstrapOnly
                        - EveryBoot
                      description: What happens if the tests fail again. Continuous puts the taints back. BootstrapOnly never taints the node again. EveryBoot does so only after a reboot.
                    stableSeconds:
                      description: How long the tests must hold before the taints come off.
                      type: integer
                      minimum: 0
                      maximum: 86400
                    conditions:
                      description: Tests on the node's status.conditions.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        properties:
                          type:
                            type: string
                            minLength: 1
                            maxLength: 316
                            description: The type of the node condition.
                          status:
                            type: string
                            enum:
                              - "True"
                              - "False"
                              - Unknown
                            description: The status that it must have.
                          defaultStatus:
                            default: Unknown
                            description: For a node that lacks the condition.
                            type: string
                            enum:
                              - "True"
                              - "False"
                              - Unknown
                        required:
                          - type
                          - status
                    conditionPolicy:
                      default: AllOf
                      description: Whether every condition must hold, or one is enough.
                      type: string
                      enum:
                        - AllOf
                        - AnyOf
                    nodeSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxProperties: 16
                          description: Labels that must all be present with these values.
                          x-kubernetes-validations:
                            - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && key.indexOf('/') <= 253)
                              message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                        matchExpressions:
                          description: Tests on labels, all of which must hold.
                          maxItems: 16
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                maxLength: 317
                                description: The label to test.
                                x-kubernetes-validations:
                                  - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                                    message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                description: How the label is tested.
                              values:
                                description: The values for In and NotIn.
                                maxItems: 256
                                type: array
                                items:
                                  type: string
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            required:
                              - key
                              - operator
                            description: One test on a label.
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values; Exists and DoesNotExist take none
                                fieldPath: .values
                      description: The node must match this too, as by labels that are set after it has registered.
                      x-kubernetes-validations:
                        - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                          message: "a selector must not be empty: put labels under matchLabels or matchExpressions"
                    allocatable:
                      description: The node must have more than zero of each of these resources.
                      maxItems: 16
                      type: array
                      items:
                        type: string
                        maxLength: 317
                        description: The name of a resource.
                        x-kubernetes-validations:
                          - rule: self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                            message: a key is an optional DNS prefix and '/', then at most 63 letters, digits, '-', '_' or '.'
                    workloads:
                      description: Each protected DaemonSet and perNode workload has a Ready pod on the node.
                      type: string
                      enum:
                        - Ready
                  required:
                    - mode
                  description: Keeps each node tainted until it passes these tests, and then removes the taints from that node.
                  x-kubernetes-validations:
                    - rule: has(self.workloads) || has(self.nodeSelector) || (has(self.conditions) && size(self.conditions) > 0) || (has(self.allocatable) && size(self.allocatable) > 0)
                      message: until needs conditions or workloads, or nodeSelector or allocatable
                limits:
                  description: Bounds what a mistake in the policy, or a change on every node, can do.
                  type: object
                  properties:
                    maxTaintedNodes:
                      anyOf:
                        - type: integer
                        - type: string
                      x-kubernetes-int-or-string: true
                      maxLength: 4
                      description: Once this many of the selected nodes have the taints, no further node gets them. A percentage is rounded up.
                      x-kubernetes-validations:
                        - rule: "type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')"
                          message: must be a number of nodes, or a percentage from '0%' to '100%'
                    nodesPerMinute:
                      description: The pace at which nodes gain the taints, or lose them after an edit of the policy.
                      type: integer
                      minimum: 1
                      maximum: 60000
                suspend:
                  description: "An emergency stop: no node is written, no window opens and nothing is released."
                  type: boolean
              required:
                - nodeSelector
              description: Which taints stay on which nodes, and who may pass them.
              x-kubernetes-validations:
                - rule: has(self.exclusive) || (has(self.taints) && size(self.taints) > 0) || (has(self.nodeLabels) && size(self.nodeLabels) > 0) || (has(self.workloads) && self.workloads.exists(w, has(w.placement)))
                  message: a policy needs taints or nodeLabels, or a workload with placement, or exclusive
                - rule: "!has(self.exclusive) || self.exclusive != 'Enforce' || (!has(self.until) && has(self.taints) && self.taints.exists(t, has(t.key) && !t.key.startsWith('node.kubernetes.io/') && !t.key.startsWith('node.cloudprovider.kubernetes.io/') && (!has(t.effect) || t.effect != 'PreferNoSchedule')))"
                  message: "exclusive Enforce needs a NoSchedule or NoExecute taint with a key that is not Kubernetes' own, and no until: only such a taint keeps out the pods that tolerate nothing"
                  fieldPath: .exclusive
                - rule: self.taintManagement == 'External' || !has(self.taints) || self.taints.all(t, !has(t.key) || !t.key.startsWith('node.kubernetes.io/') && !t.key.startsWith('node.cloudprovider.kubernetes.io/'))
                  message: keys under node.kubernetes.io/ and node.cloudprovider.kubernetes.io/ are reserved for Kubernetes, so they need taintManagement External
                  fieldPath: .taints
                - rule: "!has(self.fallback) || !has(self.fallback.mode) || self.fallback.mode != 'Untaint' || !has(self.taints) || self.taints.all(t, has(t.key) && !t.key.startsWith('node.kubernetes.io/') && !t.key.startsWith('node.cloudprovider.kubernetes.io/'))"
                  message: a taint with no key, or with one of Kubernetes' own, is never lifted, so fallback.mode cannot be Untaint
                  fieldPath: .fallback
                - rule: self.taintManagement == 'External' || !has(self.taints) || self.taints.all(t, !has(t.operator) || t.operator != 'Exists')
                  message: operator Exists needs taintManagement External
                  fieldPath: .taints
                - rule: "!has(self.until) || self.taintManagement != 'External'"
                  message: until removes taints, so it cannot go with taintManagement External
                  fieldPath: .until
                - rule: "!has(self.until) || (has(self.taints) && size(self.taints) > 0)"
                  message: until needs taints
                  fieldPath: .until
                - rule: "!has(self.until) || !has(self.until.workloads) || (has(self.workloads) && size(self.workloads) > 0)"
                  message: until.workloads needs at least one entry in workloads
                  fieldPath: .until
                - rule: "!has(self.until) || !has(self.until.workloads) || self.until.mode != 'Continuous' || !has(self.taints) || self.taints.all(t, !has(t.effect) || t.effect != 'NoExecute')"
                  message: until.workloads with Continuous and a NoExecute taint would empty the node at every rollout
                  fieldPath: .until
            status:
              type: object
              properties:
                observedGeneration:
                  description: The version of the spec that this status is about; -1 before the first.
                  type: integer
                reason:
                  type: string
                  description: The reason of the first condition that is not True, or else of Ready.
                conditions:
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: "Ready: the nodes are as the policy wants them. WorkloadsCovered: every protected workload has its pods."
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether the condition holds.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause, for people.
                      observedGeneration:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: The version of the spec that this condition is about.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the status last changed.
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  description: If Ready and WorkloadsCovered are both True, the job is done.
                nodes:
                  description: Counts of the policy's nodes.
                  type: object
                  properties:
                    selected:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: The nodes that nodeSelector matches.
                    upToDate:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: Selected nodes that are as the policy wants them.
                    tainted:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: Selected nodes that carry all of the policy's taints, and other nodes that still carry one that it added.
                    openWithoutAgent:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: Selected nodes where the gate is open, and where no agent belongs that it waits for.
                    limited:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: Selected nodes that limits.maxTaintedNodes leaves without the taints.
                  required:
                    - selected
                    - upToDate
                    - tainted
                problems:
                  description: A sample of the nodes that are not as the policy wants them.
                  maxItems: 10
                  type: array
                  items:
                    type: object
                    properties:
                      node:
                        type: string
                        description: The node's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause, for people.
                    required:
                      - node
                      - reason
                      - message
                waiting:
                  description: The nodes that have waited longest for until to hold.
                  maxItems: 5
                  type: array
                  items:
                    type: object
                    properties:
                      node:
                        type: string
                        description: The node's name.
                      message:
                        type: string
                        description: The cause, for people.
                      since:
                        type: string
                        format: date-time
                        description: When the gate closed on the node.
                    required:
                      - node
                      - message
                coverage:
                  description: Counts of the policy's workloads.
                  type: object
                  properties:
                    workloads:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: The protected workloads.
                    covered:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      description: Those that have their pods where they belong.
                  required:
                    - workloads
                    - covered
                workloads:
                  description: Protected workloads, those in trouble first.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        type: string
                        description: The workload's namespace.
                      kind:
                        type: string
                        description: The workload's kind.
                      name:
                        type: string
                        description: The workload's name.
                      wayIn:
                        type: string
                        enum:
                          - OwnToleration
                          - Injection
                          - Window
                          - None
                        description: How it passes the taints.
                      desired:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: For a DaemonSet or a perNode workload, the nodes where it belongs. Otherwise its pods.
                      placed:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                        description: How many of those have, or are, a pod that is bound in the right place.
                      missingNodes:
                        maxItems: 5
                        type: array
                        items:
                          type: string
                        description: A sample of the nodes that lack its pod.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause, for people.
                      warning:
                        type: string
                        description: A cost of the way in which it passes the taints, or a part of the policy that it lacks.
                      obstacle:
                        description: What the last attempt to give it a toleration ran into.
                        type: object
                        properties:
                          reason:
                            type: string
                            description: The cause, for programs.
                          message:
                            type: string
                            description: The cause, for people.
                        required:
                          - reason
                          - message
                      backingOff:
                        description: A sample of the nodes where its windows back off.
                        maxItems: 5
                        type: array
                        items:
                          type: object
                          properties:
                            node:
                              type: string
                              description: The node's name.
                            reason:
                              type: string
                              description: The cause, for programs.
                            message:
                              type: string
                              description: The cause, for people.
                          required:
                            - node
                            - reason
                            - message
                    required:
                      - wayIn
                      - desired
                      - placed
                lastWindow:
                  description: The last time that a node's taints were lifted to let a pod in.
                  type: object
                  properties:
                    node:
                      type: string
                      description: The node whose taints were lifted.
                    closedAt:
                      type: string
                      format: date-time
                      description: When they were put back.
                    reason:
                      type: string
                      description: The cause, for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    intruders:
                      maxItems: 5
                      type: array
                      items:
                        type: string
                      description: Pods that got in regardless of the guard.
                  required:
                    - node
                    - closedAt
                    - reason
                    - message
                lastIntrusion:
                  description: The last time that pods got in because someone removed a taint.
                  type: object
                  properties:
                    node:
                      type: string
                      description: The node from which someone had removed a taint.
                    repairedAt:
                      type: string
                      format: date-time
                      description: When the taint was put back.
                    intruders:
                      maxItems: 5
                      type: array
                      items:
                        type: string
                      description: A sample of the pods that got onto the node meanwhile.
                  required:
                    - node
                    - repairedAt
                    - intruders
                appliedTaints:
                  description: The policy's present and former taints that are on its nodes. New protected pods tolerate them all.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                dryRun:
                  description: What enforcing the policy would do.
                  type: object
                  properties:
                    taintsAdded:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The taints that would go on nodes.
                    taintsRemoved:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The taints that would come off nodes.
                    labelsAdded:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The labels that would go on nodes.
                    labelsRemoved:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The labels that would come off nodes.
                    daemonSetsRolled:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The DaemonSets whose template would change, which replaces their pods.
                    podsEvicted:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The pods that would be evicted.
                    windowsNeeded:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The nodes whose taints would be lifted for a moment, and for whom.
                    nodesLimited:
                      type: object
                      properties:
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                          description: How many there are.
                        samples:
                          maxItems: 5
                          type: array
                          items:
                            type: string
                          description: The first few.
                      required:
                        - count
                        - samples
                      description: The nodes that limits.maxTaintedNodes would leave without the taints.
                  required:
                    - taintsAdded
                    - taintsRemoved
                    - labelsAdded
                    - labelsRemoved
                    - daemonSetsRolled
                    - podsEvicted
                    - windowsNeeded
              description: What the reconciler last found.
              default:
                observedGeneration: -1
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-webhook
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # Only while a policy is exclusive: to tell which pods could get into its pool.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-reconciler
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
rules:
  # The fence limits what each of these patches may change.
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [taintkeeper]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [taintkeeper]
    verbs: [list, watch]
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To tell a workload that wants no pods from one that does not exist.
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get]}
  # To tell whether Karpenter knows of a taint, and whether Kueue keeps a protected Job in its queue.
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, clusterqueues, localqueues], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  # To close a window once its pod only waits for a volume.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
---
# Source: taintkeeper/templates/rbac.yaml
# Policies are cluster-scoped, so this takes effect for those who have `view` through a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taintkeeper-view
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [taintkeeper.dev], resources: [taintpolicies], verbs: [get, list, watch]}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taintkeeper-webhook
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: taintkeeper-webhook}
subjects:
  - {kind: ServiceAccount, namespace: "taintkeeper", name: taintkeeper-webhook}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taintkeeper-reconciler
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: taintkeeper-reconciler}
subjects:
  - {kind: ServiceAccount, namespace: "taintkeeper", name: taintkeeper-reconciler}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
rules:
  # To tell the reconciler of an operator that fights.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: taintkeeper-reconciler
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
rules:
  # The markers of windows.
  - {apiGroups: [""], resources: [limitranges], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [taintkeeper], verbs: [get, update]}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: taintkeeper-webhook}
subjects:
  - {kind: ServiceAccount, namespace: "taintkeeper", name: taintkeeper-webhook}
---
# Source: taintkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: taintkeeper-reconciler
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: taintkeeper-reconciler}
subjects:
  - {kind: ServiceAccount, namespace: "taintkeeper", name: taintkeeper-reconciler}
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: v1
kind: Service
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: taintkeeper
      app.kubernetes.io/component: webhook
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: taintkeeper
    spec:
      serviceAccountName: taintkeeper-webhook
      priorityClassName: "taintkeeper"
      # The node's resolver, since cluster DNS may be the workload that waits for us.
      dnsPolicy: Default
      # A Service named after us would set TAINTKEEPER_* variables.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 60
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 60
        - operator: Exists
      # Not a spread constraint, which ignores a pod that is stopping. This keeps an evicted pod's successor, which
      # tolerates the cordon, off the node that is being drained.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: taintkeeper
                    app.kubernetes.io/component: webhook
            - weight: 10
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: taintkeeper
                    app.kubernetes.io/component: webhook
      # No runAsUser: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: "taintkeeper:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - webhook
            - --namespace=taintkeeper
            - --metrics-listen=:8080
            - --log-level=info
            - --listen=:10250
            # Until every kube-proxy has taken the pod out of the Service.
            - --shutdown-delay=5s
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 10250}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tls, mountPath: /etc/taintkeeper/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: "taintkeeper-tls"
            # With the keys named, the kubelet starts the pod only once they have been issued.
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
---
# Source: taintkeeper/templates/servers.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: taintkeeper-reconciler
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: taintkeeper
      app.kubernetes.io/component: reconciler
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: reconciler
        app.kubernetes.io/name: taintkeeper
    spec:
      serviceAccountName: taintkeeper-reconciler
      priorityClassName: "taintkeeper"
      # The node's resolver, since cluster DNS may be the workload that waits for us.
      dnsPolicy: Default
      # A Service named after us would set TAINTKEEPER_* variables.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 60
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 60
        - operator: Exists
      # Not a spread constraint, which ignores a pod that is stopping. This keeps an evicted pod's successor, which
      # tolerates the cordon, off the node that is being drained.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: taintkeeper
                    app.kubernetes.io/component: reconciler
            - weight: 10
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: taintkeeper
                    app.kubernetes.io/component: reconciler
      # No runAsUser: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reconciler
          image: "taintkeeper:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - reconciler
            - --namespace=taintkeeper
            - --metrics-listen=:8080
            - --log-level=info
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 400Mi
            requests:
              cpu: 50m
              memory: 200Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
# Source: taintkeeper/templates/webhook-configuration.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: taintkeeper
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
  annotations:
    cert-manager.io/inject-ca-from: taintkeeper/taintkeeper-webhook
webhooks:
  - name: pods.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
      matchExpressions:
        - {key: taintkeeper.dev/fail-closed, operator: NotIn, values: ["true"]}
    # Our own pods never wait for our own webhook.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [taintkeeper]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    failurePolicy: Ignore
    sideEffects: None
    # A later webhook may add the label that a podSelector looks for, or a toleration that opens an exclusive pool.
    reinvocationPolicy: IfNeeded
  - name: fail-closed-pods.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
      matchExpressions:
        - {key: taintkeeper.dev/fail-closed, operator: In, values: ["true"]}
    # Our own pods never wait for our own webhook.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [taintkeeper]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    failurePolicy: Fail
    sideEffects: None
    # A later webhook may add the label that a podSelector looks for, or a toleration that opens an exclusive pool.
    reinvocationPolicy: IfNeeded

  # A node that is let through without its taints gets them from the reconciler a moment later.
  - name: nodes.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
    failurePolicy: Ignore
    sideEffects: None

  # The next two entries are exclusive, and their order matters: conditions see the object as earlier entries left it,
  # and only the second entry's work changes which of the two matches.
  - name: daemonsets.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: keeps-what-was-injected
        expression: |-
          !(
            request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
            oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != '' &&
            (
              object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() ||
              object.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() ||
              (oldObject.spec.template.spec.?tolerations.orValue([]) != object.spec.template.spec.?tolerations.orValue([]) ||
                oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('')) &&
              [oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(record,
                [object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(newRecord,
                size(record) > 1000 || size(oldObject.spec.template.spec.?tolerations.orValue([])) + size(object.spec.template.spec.?tolerations.orValue([])) > 2000 ||
                [dyn(oldObject.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(had,
                [dyn(object.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(kept,
                record.exists(entry, !(entry in kept && entry in dyn(newRecord)) && entry in had)))))
            ) ||
            request.operation == 'UPDATE' && object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() &&
            object.metadata.annotations['taintkeeper.dev/release'].contains('affinity/') ||
            request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
            oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') != '' &&
            (
              object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() ||
              object.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() ||
              object.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') != oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') ||
              object.spec.template.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]) !=
              oldObject.spec.template.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
            )
          )
    failurePolicy: Ignore
    # An Event, when the policy taintkeeper-reverts keeps having to undo an operator's work.
    sideEffects: NoneOnDryRun

  # Letting a revert through would roll the DaemonSet and take its pod off the tainted nodes, so it waits for us.
  - name: reverts.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}
    matchConditions:
      - name: drops-what-was-injected
        expression: |-
          request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
          oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != '' &&
          (
            object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() ||
            object.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() ||
            (oldObject.spec.template.spec.?tolerations.orValue([]) != object.spec.template.spec.?tolerations.orValue([]) ||
              oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('')) &&
            [oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(record,
              [object.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',')].all(newRecord,
              size(record) > 1000 || size(oldObject.spec.template.spec.?tolerations.orValue([])) + size(object.spec.template.spec.?tolerations.orValue([])) > 2000 ||
              [dyn(oldObject.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(had,
              [dyn(object.spec.template.spec.?tolerations.orValue([]).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))].all(kept,
              record.exists(entry, !(entry in kept && entry in dyn(newRecord)) && entry in had)))))
          ) ||
          request.operation == 'UPDATE' && object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() &&
          object.metadata.annotations['taintkeeper.dev/release'].contains('affinity/') ||
          request.operation == 'UPDATE' && !has(object.metadata.deletionTimestamp) &&
          oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') != '' &&
          (
            object.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/release'].hasValue() ||
            object.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() && !oldObject.metadata.?annotations[?'taintkeeper.dev/hand-over'].hasValue() ||
            object.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') != oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].orValue('') ||
            object.spec.template.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]) !=
            oldObject.spec.template.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
          )
    failurePolicy: Fail
    # An Event, when an operator keeps at it.
    sideEffects: NoneOnDryRun

  # This entry changes nothing. Only admission can see who removes a label, and the status must name a controller that
  # keeps doing so. It comes before the next entry and excludes it, so that no request is counted twice.
  - name: labels.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    failurePolicy: Ignore
    # An Event, when a controller keeps at it.
    sideEffects: NoneOnDryRun
    matchConditions:
      - name: is-not-our-own-write
        expression: >-
          dyn(request).?options.?fieldManager.orValue('') != 'taintkeeper' &&
          request.userInfo.?username.orValue('') != 'system:serviceaccount:taintkeeper:taintkeeper-reconciler'
      - name: drops-a-label-of-ours
        expression: |-
          oldObject.metadata.?annotations[?'taintkeeper.dev/owned'].orValue('').contains('"labels"') &&
          oldObject.metadata.?labels.orValue({}).exists(key, !(key in object.metadata.?labels.orValue({})) &&
          oldObject.metadata.annotations['taintkeeper.dev/owned'].contains('"' + key + '=')) &&
          ![dyn(object.spec.?taints.orValue([]).map(t, t.key + ':' + t.effect))].all(kept,
          oldObject.spec.?taints.orValue([]).exists(old, !(old.key + ':' + old.effect in kept) &&
          (old.key == 'node.cloudprovider.kubernetes.io/uninitialized' ||
          !old.key.matches('^(node[.](cloudprovider[.])?kubernetes[.]io|taintkeeper[.]dev)/'))))

  # Puts back a taint that a policy keeps, or adds the one that takes its place, before the scheduler can see the node bare.
  - name: taints.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    failurePolicy: Ignore
    # An Event, when a controller keeps at it.
    sideEffects: NoneOnDryRun
    matchConditions:
      - name: is-not-our-own-write
        expression: >-
          dyn(request).?options.?fieldManager.orValue('') != 'taintkeeper' &&
          request.userInfo.?username.orValue('') != 'system:serviceaccount:taintkeeper:taintkeeper-reconciler'
      - name: drops-a-taint
        expression: |-
          [dyn(object.spec.?taints.orValue([]).map(t, t.key + ':' + t.effect))].all(kept,
          oldObject.spec.?taints.orValue([]).exists(old, !(old.key + ':' + old.effect in kept) &&
          (old.key == 'node.cloudprovider.kubernetes.io/uninitialized' ||
          !old.key.matches('^(node[.](cloudprovider[.])?kubernetes[.]io|taintkeeper[.]dev)/'))))

  # Applying a Pod's manifest again drops what we added, and the API server would refuse that update. This puts it back.
  - name: pod-updates.taintkeeper.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: "taintkeeper"
        name: taintkeeper-webhook
        path: /mutate
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        taintkeeper.dev/inject: enabled
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
    matchConditions:
      - name: is-not-our-own-write
        expression: >-
          dyn(request).?options.?fieldManager.orValue('') != 'taintkeeper' &&
          request.userInfo.?username.orValue('') != 'system:serviceaccount:taintkeeper:taintkeeper-reconciler'
      # A time limit that has taken the place of another toleration is lost without a refusal, so there a change of time
      # counts too. A pod with a scheduling gate may gain requirements, and may change its preferences.
      - name: drops-what-was-added
        expression: |-
          oldObject.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('') != '' &&
          object.spec.?tolerations != oldObject.spec.?tolerations && (
            oldObject.metadata.annotations[?'taintkeeper.dev/time-limits'].orValue('').contains('"displaced"') ?
            oldObject.spec.?tolerations.orValue([]).exists(t, !(t in dyn(object.spec.?tolerations.orValue([])))) :
            [dyn(object.spec.?tolerations.orValue([]).map(t, t.?key.orValue('') + ' ' + t.?operator.orValue('') + ' ' + t.?value.orValue('') + ' ' + t.?effect.orValue('')))].all(kept,
            dyn(oldObject.spec.?tolerations.orValue([]).map(t, t.?key.orValue('') + ' ' + t.?operator.orValue('') + ' ' + t.?value.orValue('') + ' ' + t.?effect.orValue(''))).exists(t, !(t in kept)))
          ) ||
          oldObject.metadata.?annotations[?'taintkeeper.dev/steered'].hasValue() &&
          object.spec.?affinity.?nodeAffinity != oldObject.spec.?affinity.?nodeAffinity && (
            size(oldObject.spec.?schedulingGates.orValue([])) == 0 ||
            oldObject.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).exists(old,
            !object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).exists(term,
            old.?matchExpressions.orValue([]).all(e, e in term.?matchExpressions.orValue([]))))
          )
    failurePolicy: Ignore
    sideEffects: None
    # PodTolerationRestriction runs again after our answer, and may drop the toleration again.
    reinvocationPolicy: IfNeeded
---
# Source: taintkeeper/templates/tls.yaml
# A CA that outlives the serving certificates, so that renewing one changes nothing that the API server trusts.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: taintkeeper-ca
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  isCA: true
  commonName: taintkeeper-ca
  secretName: taintkeeper-ca
  duration: 87600h
  # With the same key, the renewed CA still vouches for the certificate that is being served. cert-manager's own default
  # became Always in 1.18.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: taintkeeper-self-signed}
---
# Source: taintkeeper/templates/tls.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: taintkeeper-webhook
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  secretName: taintkeeper-tls
  dnsNames: [taintkeeper-webhook.taintkeeper.svc]
  usages: [digital signature, server auth]
  duration: 2160h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: taintkeeper-ca}
---
# Source: taintkeeper/templates/tls.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: taintkeeper-self-signed
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  selfSigned: {}
---
# Source: taintkeeper/templates/tls.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: taintkeeper-ca
  namespace: "taintkeeper"
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  ca: {secretName: taintkeeper-ca}
---
# Source: taintkeeper/templates/fence.yaml
# RBAC cannot say "only tolerations", and a right to patch pods, DaemonSets or a webhook configuration is a right to
# take over the cluster. This says it, for the reconciler's account alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-fence
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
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
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:taintkeeper:taintkeeper-reconciler'
  variables:
    - name: kind
      expression: request.kind.kind
    - name: both
      expression: '[dyn(object), dyn(oldObject)]'
    - name: changed
      expression: >-
        [variables.both.map(o, dyn(o.?metadata.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'metadata.' + k) +
        [variables.both.map(o, dyn(o.?metadata.?labels.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'metadata.labels.' + k) +
        [variables.both.map(o, dyn(o.?metadata.?annotations.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'metadata.annotations.' + k) +
        [variables.both.map(o, dyn(o.?spec.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'spec.' + k) + (variables.kind != 'DaemonSet' ? [] :
        [variables.both.map(o, dyn(o.?spec.?template.?metadata.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'spec.template.metadata.' + k) +
        [variables.both.map(o, dyn(o.?spec.?template.?metadata.?labels.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'spec.template.metadata.labels.' + k) +
        [variables.both.map(o, dyn(o.?spec.?template.?metadata.?annotations.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'spec.template.metadata.annotations.' + k) +
        [variables.both.map(o, dyn(o.?spec.?template.?spec.orValue({})))].map(m, (m[0].filter(k, !(k in m[1]) || m[0][k] != m[1][k]) + m[1].filter(k, !(k in m[0]))))[0].map(k, 'spec.template.spec.' + k))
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
        variables.kind == 'Node' && path.startsWith('metadata.labels.') &&
        !path.matches('^metadata[.]labels[.]node[.](cloudprovider[.])?kubernetes[.]io/')))

    # Each of the next two is [new, old].
    - name: tolerations
      expression: >-
        variables.both.map(o, dyn(variables.kind == 'DaemonSet' ? o.spec.template : o).?spec.?tolerations.orValue([]))
    - name: records
      expression: >-
        variables.both.map(o, dyn(o.metadata.?annotations[?'taintkeeper.dev/injected'].orValue('').split(',').filter(e, e != '')))
    # The next three are tolerations, written as entries of the record.
    - name: oldEntries
      expression: >-
        dyn(variables.tolerations[1].map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect)))
    - name: added
      expression: >-
        variables.tolerations[0].filter(t, !(t in dyn(variables.tolerations[1]))).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
    - name: removed
      expression: >-
        variables.tolerations[1].filter(t, !(t in dyn(variables.tolerations[0]))).map(t, has(t.tolerationSeconds) ? ',' : (t.?key.orValue('') == '' ? '*' : t.key) + (t.?operator.orValue('') == 'Exists' ? '=*' : t.?value.orValue('') == '' ? '' : '=' + t.value) + ':' + (t.?effect.orValue('') == '' ? '*' : t.effect))
    - name: changesAffinity
      expression: >-
        variables.kind == 'DaemonSet' && 'spec.template.spec.affinity' in variables.changed
    # Each of the next two is [new, old].
    - name: affinityRecords
      expression: >-
        variables.both.map(o, o.metadata.?annotations[?'taintkeeper.dev/steered'].orValue(''))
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
        (a.filter(k, !(k in b) || a[k] != b[k]) + b.filter(k, !(k in a))).all(key, key == 'clientConfig') &&
        (a.clientConfig.filter(k, !(k in b.clientConfig) || a.clientConfig[k] != b.clientConfig[k]) + b.clientConfig.filter(k, !(k in a.clientConfig))).all(key, key == 'caBundle'))))
      message: the reconciler may change only the CA bundles of the webhook configuration
      reason: Forbidden
---
# Source: taintkeeper/templates/guard.yaml
# The guard runs inside the API server, so it holds while taintkeeper is down. It is evaluated once for each marker: a
# LimitRange that lists the nodes which may be open, and who may enter them. With no marker it is idle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-guard
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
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
      expression: "params.metadata.?annotations[?'taintkeeper.dev/pods'].orValue('').split(',').filter(item, item != '')"
    - name: daemonSets
      expression: "params.metadata.?annotations[?'taintkeeper.dev/daemonsets'].orValue('').split(',').filter(item, item != '')"
    - name: lookalikes
      expression: "params.metadata.?annotations[?'taintkeeper.dev/lookalikes'].orValue('').split(',').filter(item, item != '')"
    - name: claims
      expression: "params.metadata.?annotations[?'taintkeeper.dev/claims'].orValue('').split(',').filter(item, item != '')"
    # Each as [key, value, ...]. Only NoSchedule taints are ever lifted.
    - name: taints
      expression: >-
        params.metadata.?annotations[?'taintkeeper.dev/taints'].orValue('').split(',').filter(item, item != '').map(text, (text.split(':')[0] + '=').split('='))
    - name: isOurs
      expression: >-
        request.namespace == 'taintkeeper' && object.metadata.name.matches('^taintkeeper-(webhook|reconciler)-')
    - name: hasDaemonName
      expression: >-
        variables.pods.exists(pattern, pattern.contains('?') && variables.key.matches('^' + pattern.replace('.', '[.]').replace('?', '[bcdfghjklmnpqrstvwxz2456789]') + '$'))
    - name: daemonOwners
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))
    - name: isAwaitedDaemon
      expression: variables.daemonOwners.exists(o, request.namespace + '/' + o.name in variables.daemonSets)
    # The guarded nodes that a daemon pod is made for.
    - name: targets
      expression: >-
        object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
        .filter(term, term.?matchFields.orValue([]).exists(f, f.operator == 'In' && f.values.exists(value, variables.nodes.contains(',' + value + ','))))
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
        t.?operator.orValue('') in ['Gt', 'Lt'] && [string(taint[1]), string(t.?value.orValue(''))].all(text, text.matches('^(0|-?[1-9][0-9]{0,17})$') || text.matches('^[1-9][0-9]{18}$') && text <= '9223372036854775807' || text.matches('^-[1-9][0-9]{18}$') && text <= '-9223372036854775808') &&
        (t.operator == 'Gt' ? int(taint[1]) > int(t.value) : int(taint[1]) < int(t.value)))))
    - name: claim
      expression: >-
        variables.resource == 'persistentvolumes/' ?
        dyn(object.spec.claimRef)['namespace'] + '/' + object.spec.claimRef.name : variables.key
    - name: isAwaitedClaim
      expression: variables.claims.exists(pattern, variables.claim.matches('^' + pattern.replace('.', '[.]').replace('?', '[bcdfghjklmnpqrstvwxz2456789]') + '$'))
  validations:
    - expression: >-
        !(variables.resource in ['pods/binding', 'bindings/']) || !variables.nodes.contains(',' + object.target.name + ',') ||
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
        variables.resource != 'pods/status' || !variables.nodes.contains(',' + object.spec.?nodeName.orValue('') + ',') ||
        [object, oldObject].map(pod, pod.status.?conditions.orValue([]).exists(c,
        c.type == 'DisruptionTarget' && c.status == 'True' && c.?reason.orValue('') == 'PreemptionByScheduler'))
        != [true, false]
      messageExpression: "'node ' + object.spec.nodeName + ' is open for a moment, and no pod on it may be preempted'"
      reason: Forbidden

    # A pod that has chosen the node for its volume is bound when the volume comes, long after the window.
    - expression: >-
        variables.resource != 'persistentvolumeclaims/' ||
        variables.selectedNodes[0] == variables.selectedNodes[1] ||
        !variables.nodes.contains(',' + variables.selectedNodes[0] + ',') || variables.isAwaitedClaim
      messageExpression: "'node ' + variables.selectedNodes[0] + ' is open for a moment, for the volumes of another workload only'"
      reason: Forbidden

    # The same, for a local volume that exists already.
    - expression: >-
        variables.resource != 'persistentvolumes/' || !has(object.spec.claimRef) || has(oldObject.spec.claimRef) ||
        !object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
        term.?matchExpressions.orValue([]).exists(e, e.operator == 'In' && e.values.exists(value,
        variables.nodes.contains(',' + value + ',') || value != '' && variables.hostnames.contains(',' + value + ',')))) ||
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
# Source: taintkeeper/templates/limits-warning.yaml
# Warns whoever applies a policy that could evict far more pods than they mean to. It never refuses anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taintkeeper-limits
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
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
# Source: taintkeeper/templates/fence.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-fence
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: taintkeeper-fence
  validationActions: [Deny]
---
# Source: taintkeeper/templates/guard.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-guard
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: taintkeeper-guard
  validationActions: [Deny]
  paramRef:
    namespace: "taintkeeper"
    selector:
      matchLabels:
        taintkeeper.dev/window: marker
    parameterNotFoundAction: Allow
---
# Source: taintkeeper/templates/limits-warning.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taintkeeper-limits
  labels:
    app.kubernetes.io/name: taintkeeper
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: taintkeeper-limits
  validationActions: [Warn]
