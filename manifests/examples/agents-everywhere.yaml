# Lets the monitoring DaemonSets tolerate any taint. They roll once, and then run on every pool, including those that
# are added later. Keep `kind: DaemonSet`: any other pod would pass cordons too. With Fargate or other
# serverless nodes, first keep the DaemonSets off those: see "Leave out the serverless nodes" in docs/how-to.md.
#
#   kubectl label namespace monitoring taintkeeper.dev/inject=enabled
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: agents-everywhere
spec:
  nodeSelector:
    matchExpressions:
      - { key: kubernetes.io/hostname, operator: Exists }
  taintManagement: External
  taints:
    - { operator: Exists }
  workloads:
    - { namespace: monitoring, kind: DaemonSet }
