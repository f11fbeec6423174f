# A new node takes no pods until the network agent is Ready on it. After that, it is never tainted again.
# Nodes that are there already, with a Ready agent, are not tainted at all.
# If another taint keeps the agent off a node, that node stays tainted, so give the agent a toleration for every taint.
#
#   kubectl label namespace cni-system taintkeeper.dev/inject=enabled
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: cni-bootstrap
spec:
  nodeSelector:
    matchLabels: { kubernetes.io/os: linux }
  taints:
    - { key: example.com/network-not-ready, effect: NoSchedule }
  workloads:
    - { namespace: cni-system, kind: DaemonSet, name: cni-agent }
  until:
    mode: BootstrapOnly
    workloads: Ready
