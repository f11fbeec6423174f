# Prometheus alert rules. "metrics.alerts" installs them; without the Prometheus Operator, load this file as it is.
groups:
  - name: taintkeeper
    rules:
      # With the default timeout, a node is guarded for little over two minutes at the worst.
      - alert: TaintkeeperWindowOpenTooLong
        expr: time() - max(taintkeeper_window_oldest_start_timestamp_seconds > 0) > 300
        labels: { severity: critical }
        annotations:
          summary: A node has been guarded for over five minutes, and takes no other pods. See "kubectl get taintpolicies".

      - alert: TaintkeeperIntruder
        expr: sum(increase(taintkeeper_intruders_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A pod got onto a tainted node during a window, or while a taint was removed. See "kubectl get events --field-selector reason=Intruder".

      # Longer than a rollout usually takes.
      - alert: TaintkeeperWorkloadNotCovered
        expr: max by (policy) (taintkeeper_workloads_uncovered) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A workload that policy {{ $labels.policy }} protects is missing, or missing a pod.

      - alert: TaintkeeperPolicyNotReady
        expr: max by (policy) (taintkeeper_policy_ready) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some nodes are not as policy {{ $labels.policy }} wants them.

      # Either the policy is wrong, or many nodes have the same fault. Both need a person soon.
      - alert: TaintkeeperLimitReached
        expr: max by (policy) (taintkeeper_policy_limited_nodes) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Policy {{ $labels.policy }} would taint more nodes than its limits.maxTaintedNodes allows.

      # Each node that Karpenter buys in vain costs money from its first minute.
      - alert: TaintkeeperTaintNotDeclared
        expr: max by (policy) (taintkeeper_policy_undeclared_node_pools) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A NodePool lacks a taint of policy {{ $labels.policy }}, so Karpenter may buy nodes that no pod can use. Run "taintkeeper doctor".

      - alert: TaintkeeperGateStuck
        expr: time() - min by (policy) (taintkeeper_gate_oldest_wait_start_timestamp_seconds > 0) > 900
        labels: { severity: warning }
        annotations:
          summary: Policy {{ $labels.policy }} has kept a node closed for over 15 minutes. See status.waiting.

      - alert: TaintkeeperCertificateNearExpiry
        expr: min(taintkeeper_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The webhook serves a certificate that expires within a week.

      - alert: TaintkeeperWatchFailing
        expr: max by (resource) (taintkeeper_watch_failing) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: taintkeeper cannot watch {{ $labels.resource }}, so it acts on an old view of the cluster. Run "taintkeeper doctor".

      - alert: TaintkeeperNoLeader
        expr: absent(taintkeeper_leader == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No reconciler leads, so removed taints stay off and open windows stay open.
