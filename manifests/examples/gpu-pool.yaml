# Reserves GPU nodes for the drivers, and for pods that ask for them in the machine-learning teams' namespaces.
# Those pods choose the nodes themselves, with the label in their nodeSelector.
#
#   kubectl label namespace gpu-operator training taintkeeper.dev/inject=enabled
#   kubectl label namespace training team=ml
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: gpu-pool
spec:
  nodeSelector:
    matchExpressions:
      - { key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, g5.2xlarge] }
  taints:
    - { key: nvidia.com/gpu, value: present, effect: NoSchedule }
  nodeLabels:
    example.com/accelerator: gpu
  # If the selector is ever wrong, no more than this many nodes are tainted.
  limits: { maxTaintedNodes: 50 }
  workloads:
    - { namespace: gpu-operator, kind: DaemonSet }
    - namespaceSelector:
        matchLabels: { team: ml }
      podSelector:
        matchLabels: { example.com/needs-gpu: 'true' }
