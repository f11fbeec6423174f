// Every name that taintkeeper writes into a cluster. The chart's CEL repeats some; a unit test keeps the two in step.

export const GROUP = 'taintkeeper.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;
export const POLICY_KIND = 'TaintPolicy';

/** The field manager, the Lease and both webhook configurations. A cluster has one install. */
export const NAME = 'taintkeeper';
export const DEFAULT_NAMESPACE = 'taintkeeper';
export const GUARD_NAME = 'taintkeeper-guard';
export const FENCE_NAME = 'taintkeeper-fence';
export const REVERT_POLICY = 'taintkeeper-reverts';
export const WEBHOOK_SERVICE = 'taintkeeper-webhook';

/** On a namespace. */
export const INJECT_LABEL = `${GROUP}/inject`;
export const INJECT_ENABLED = 'enabled';
/** With `true`, pods cannot be created there while the webhook is down. Only the chart reads it. */
export const FAIL_CLOSED_LABEL = `${GROUP}/fail-closed`;

/** On a pod or DaemonSet: the tolerations that we added. */
export const INJECTED = `${GROUP}/injected`;
/** On a pod or DaemonSet: the node affinity that we added. */
export const STEERED = `${GROUP}/steered`;
/** On a pod: how its time limits were fitted to PodTolerationRestriction. */
export const TIME_LIMITS = `${GROUP}/time-limits`;
/**
 * On a pod that `relocate` has taken from its ReplicaSet. The label holds the pod's `pod-template-hash`, and the annotation names
 * the policy and the ReplicaSet.
 */
export const LET_GO = `${GROUP}/let-go`;
/** Asks admission to remove the listed tolerations from a DaemonSet, and to decide the listed exclusions anew. Never stored. */
export const RELEASE = `${GROUP}/release`;
/** Asks admission to leave the listed tolerations in place and forget them. Never stored. */
export const ORPHAN = `${GROUP}/orphan`;

/** By a person: like ORPHAN, even while a policy still wants the tolerations. Never stored. */
export const HAND_OVER = `${GROUP}/hand-over`;
/** The condition by which the revert policy tells the webhook that it has put a toleration back. Never stored. */
export const REVERTED = `${GROUP}/reverted`;

/** On a node: the taints and labels that we added, by policy. */
export const OWNED = `${GROUP}/owned`;
/** On a node, as an annotation and as a PreferNoSchedule taint; on a marker, as a label. */
export const WINDOW = `${GROUP}/window`;

/** On a marker: what the guard reads. */
export const MARKER_NODES = `${GROUP}/nodes`;
export const MARKER_TAINTS = `${GROUP}/taints`;
export const MARKER_ORDER = `${GROUP}/order`;
export const MARKER_HOSTNAME = `${GROUP}/hostname`;
export const MARKER_POLICIES = `${GROUP}/policies`;
export const MARKER_PODS = `${GROUP}/pods`;
export const MARKER_DAEMON_SETS = `${GROUP}/daemonsets`;
export const MARKER_LOOKALIKES = `${GROUP}/lookalikes`;
export const MARKER_CLAIMS = `${GROUP}/claims`;
/** Only ever sent in a dry run, which a live guard refuses with PROOF_MESSAGE. */
export const MARKER_PROOF = `${GROUP}/proof`;
export const PROOF_MESSAGE = 'the guard is live';
/** The first release's guard protects only the node that a marker is named after, and says only PROOF_MESSAGE. */
export const BATCH_PROOF_MESSAGE = `${PROOF_MESSAGE} for every node of the marker`;

/** The key of a toleration that is only ever sent in a dry run, which the validating webhook refuses with the key in `details.name`. */
export const POOL_PROOF = { key: `${GROUP}/proof`, message: 'the validating webhook is live' };

/** On the Event by which the webhook reports a fight: when the report lapses, and the policies that it is about. */
export const FIGHT_UNTIL = `${GROUP}/until`;
export const FIGHT_POLICIES = `${GROUP}/affects`;

export const POLICY_FINALIZER = `${GROUP}/release`;
export const MARKER_FINALIZER = `${GROUP}/close`;

/** On the CRD. */
export const VERSION_LABEL = 'app.kubernetes.io/version';
/** On the Lease: the leader's version and its identity. An older leader leaves the annotation as it finds it. */
export const LEADER_VERSION = `${GROUP}/leader-version`;

/** On what `taintkeeper dev` applied: which run applied it. */
export const DEV_RUN = `${GROUP}/dev`;

/** Kubernetes sets keys under these from a node's state. */
export const KUBERNETES_PREFIXES = ['node.kubernetes.io/', 'node.cloudprovider.kubernetes.io/'];
/** No policy may put a key under these on a node. The last is for our own bookkeeping. */
export const RESERVED_PREFIXES = [...KUBERNETES_PREFIXES, `${GROUP}/`];

export function isReserved(key: string): boolean {
  return RESERVED_PREFIXES.some((prefix) => key.startsWith(prefix));
}
