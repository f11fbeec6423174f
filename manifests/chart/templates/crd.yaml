# Generated from shared/api by "npm run generate". Do not edit.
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
