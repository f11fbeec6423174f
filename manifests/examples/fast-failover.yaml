# New pods of the storefront leave a lost node after 30 s, where Kubernetes would wait 300 s. Restart its workloads to
# give that time to the pods that run already. DaemonSets are left as they are.
#
#   kubectl label namespace storefront taintkeeper.dev/inject=enabled
apiVersion: taintkeeper.dev/v1alpha1
kind: TaintPolicy
metadata:
  name: fast-failover
spec:
  nodeSelector:
    matchExpressions:
      - { key: kubernetes.io/hostname, operator: Exists }
  taintManagement: External
  taints:
    - { key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 30 }
    - { key: node.kubernetes.io/not-ready, effect: NoExecute, tolerationSeconds: 30 }
  workloads:
    - { namespace: storefront }
