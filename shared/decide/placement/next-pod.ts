import { PREFERRED, termsOf, withTerms } from '../../api/affinity.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { admitPod } from '../injection/new-pod.ts';
import { openPoolsIn } from '../nodes/exclusive-pools.ts';

/** The pod as the mutating webhook would admit it now. */
export function asAdmitted(pod: Pod, cluster: Cluster): Pod {
  const namespace = cluster.state.namespaces.get(pod.namespace);
  if (!namespace) return pod;
  const affinity = withTerms(pod.preferences?.length ? { [PREFERRED]: pod.preferences } : {}, pod.nodeAffinity);
  const { steering, tolerations, injected, timeLimits } = admitPod(
    pod,
    { affinity, steered: pod.steered },
    namespace,
    cluster.policies,
    openPoolsIn(namespace, cluster),
  );
  return {
    ...pod,
    tolerations,
    injected,
    timeLimits,
    nodeAffinity: termsOf(steering.affinity),
    preferences: steering.affinity[PREFERRED] ?? undefined,
    steered: steering.steered,
  };
}
