image:
  # Build the Dockerfile, push it, and name it here. A chart that "npm run release" has packaged may name one already.
  repository: taintkeeper
  # Empty for the chart's appVersion. A digest goes after the tag, as in TAG@sha256:...
  tag: ''
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

tls:
  # certManager; selfManaged, where the reconciler issues the certificate; openshift, for its service CA; or secret,
  # for your own.
  mode: certManager
  # For certManager and selfManaged. Renewal starts with a third of this left, so under 504h the alert for a last week fires each time.
  lifetime: 2160h
  # For secret: a Secret with tls.crt and tls.key, valid for taintkeeper-webhook.NAMESPACE.svc.
  secretName: ''
  # For secret: its CA in PEM. Leave it empty if an injector fills it in, through webhook.annotations.
  caBundle: ''
  # For certManager, only while you replace the CA's key: the old and the new CA in PEM. See docs/install.md.
  trustedCAs: ''

webhook:
  # With one, a restart would hold up operators' reverts and let pods through uninjected.
  replicas: 2
  # Private GKE clusters let the API server reach only this port and 443.
  port: 10250
  # For an API server that cannot reach pods, as on EKS with another CNI. It breaks Pod Security "restricted".
  hostNetwork: false
  # How long a pod's creation waits for a webhook that hangs. An answer takes under a millisecond.
  timeoutSeconds: 5
  # On both webhook configurations.
  annotations: {}
  # On its Service.
  serviceAnnotations: {}
  # With 1,000 policies or a large exclusive pool, request 160Mi; see docs/performance.md.
  # No CPU limit: throttling would delay the creation of pods.
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 256Mi }
  # More flags; see "taintkeeper webhook --help".
  args: []
  # Added to the top-level extraEnv, and overrides a variable of the same name there.
  extraEnv: []

reconciler:
  # One leads. The other has warm caches, and closes a window that the leader left open.
  replicas: 2
  # The limit is enough for 5,000 nodes and 10,000 protected pods. At that size, request 256Mi.
  # No CPU limit: throttling would keep windows open.
  resources:
    requests: { cpu: 50m, memory: 200Mi }
    limits: { memory: 400Mi }
  # More flags; see "taintkeeper reconciler --help".
  args: []
  # Added to the top-level extraEnv, and overrides a variable of the same name there.
  extraEnv: []

logLevel: info

# Empty for the chart's own class, the highest outside the system's, which GKE limits by quota.
priorityClassName: ''

# The pods must start when every node is tainted. The first match counts, so they still leave a node that is lost,
# unless PodTolerationRestriction merges the list. docs/install.md has a narrower one.
tolerations:
  - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60 }
  - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60 }
  - { operator: Exists }
nodeSelector:
  kubernetes.io/os: linux
podAnnotations: {}
# The labels that the chart selects by cannot be changed.
podLabels: {}
# The chart spreads each server over nodes and zones, unless this has a podAntiAffinity of its own.
affinity: {}
# One with no labelSelector applies to each server's own pods.
topologySpreadConstraints: []
# Environment variables of both servers, as in a container's env.
extraEnv: []

# A MutatingAdmissionPolicy that undoes operators' reverts inside the API server, so that they lose even while the webhook
# is down. It is installed only where the cluster serves that kind.
revertPolicy:
  enabled: true

# The validating webhook, which warns of or refuses a pod that could get into an exclusive pool.
exclusive:
  # Off, since it is also called for namespaces that have not opted in. Policies with exclusive: Enforce need it.
  enabled: false
  # With Fail, pods and DaemonSet templates that tolerate a taint or name a node are refused while the webhook is down.
  failurePolicy: Ignore

# An admission policy that limits what the reconciler's account may change.
fence:
  enabled: true
  # What other mutating webhooks change when the reconciler patches, as the fence's refusal spells it.
  allow: []

metrics:
  # Health checks use it too.
  port: 8080
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
  dashboard: false
  # On the ServiceMonitor and the alerts, for a Prometheus that selects by label.
  labels: {}

networkPolicy:
  # Off, since a wrong one cuts the webhook off in silence.
  enabled: false
  # Peers that may call the webhook. Empty allows any, as the API server's addresses differ by provider.
  webhookFrom: []
  # Peers that may read the metrics. Empty allows any.
  metricsFrom: []
  # The only ports, besides DNS, that the pods may connect to.
  apiServerPorts: [443, 6443]

# For "helm template". Helm itself needs the namespace before it installs anything.
createNamespace: false
