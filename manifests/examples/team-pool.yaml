# Gives the payments team a pool of its own. Its pods run there and nowhere else, and only the monitoring agents
# join them. Pods that are older than the policy stay where they are until you move them.
#
#   kubectl label namespace payments monitoring taintkeeper.dev/inject=enabled
#   taintkeeper relocate payments
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: payments
spec:
  nodeSelector:
    matchLabels: { pool: payments }
  taints:
    - { key: dedicated, value: payments, effect: NoSchedule }
  limits: { maxTaintedNodes: 25 }
  workloads:
    - { namespace: payments, placement: Required }
    - { namespace: monitoring, kind: DaemonSet }
