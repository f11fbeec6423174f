# Puts pods that operators manage on the infrastructure nodes. Only the pods are changed, so an operator finds nothing
# to revert. The router must run there; the registry goes elsewhere if those nodes are full.
#
#   kubectl label namespace ingress registry taintkeeper.dev/inject=enabled
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: infrastructure
spec:
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/infra, operator: Exists }
  taints:
    - { key: node-role.kubernetes.io/infra, effect: NoSchedule }
  limits: { maxTaintedNodes: 10 }
  workloads:
    - { namespace: ingress, kind: Deployment, name: router, placement: Required }
    - { namespace: registry, placement: Preferred }
