# Keeps two things on the load-balancer nodes, and everything else off them.
#
#   kubectl label namespace openshift-dns ingress taintkeeper.dev/inject=enabled
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: load-balancers
spec:
  nodeSelector:
    matchLabels: { node-role.kubernetes.io/load-balancer: '' }
  taints:
    - { key: worker, value: load-balancer, effect: NoSchedule }
  # If the selector is ever wrong, no more than this many nodes are tainted.
  limits: { maxTaintedNodes: 10 }
  workloads:
    - { namespace: openshift-dns, kind: DaemonSet, name: dns-default }
    - { namespace: ingress, kind: Deployment, name: router }
