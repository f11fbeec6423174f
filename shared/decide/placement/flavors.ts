// Kueue admits a workload by its template, before any pod exists that could be given a toleration or be steered. It then adds the
// labels and tolerations of the ResourceFlavor that it chose.
import { type Requirement, requirementsOf } from '../../api/affinity.ts';
import { type Labels, own } from '../../api/meta.ts';
import type { Flavor, Queue } from '../../api/neighbours.ts';
import type { Policy } from '../../api/policy/policy.ts';
import { shellWord } from '../../api/shell-word.ts';
import { type Taint, keepsPodsOff, textOf } from '../../api/taints.ts';
import type { Pod } from '../../api/workload.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { matchesCurrentTaint, requirementsOfPool } from '../cluster/matching.ts';
import { selects } from '../kubernetes/selectors.ts';
import { isTolerated, narrowestToleration } from '../kubernetes/tolerations.ts';
import { isStanding } from '../nodes/planned-taints.ts';
import { poolOf } from '../nodes/selection.ts';
import { requirers } from './pool.ts';

export interface FlavorFault {
  flavor: string;
  /**
   * 'Queued': a taint keeps Kueue from admitting the workload to the policy's nodes. 'Unserved': its queue has no flavor that it
   * could use. 'Diverted': Kueue may send it where `Required` forbids.
   */
  effect: 'Queued' | 'Unserved' | 'Diverted';
  message: string;
  fix: string;
}

/** The ClusterQueue of a Job's template, if it is known. */
function queueOf({ namespace, queueName }: Pod, { state }: Cluster): Queue | undefined {
  const find = (where: string, name: string | undefined): Queue | undefined =>
    state.neighbours('queues').find((one) => one.namespace === where && one.name === name);
  return find('', find(namespace, queueName)?.clusterQueue);
}

/** `template` is the workload's own, if it is known. Where its queue is not, every flavor counts. */
export function flavorFaults(policy: Policy, template: Pod | undefined, cluster: Cluster): FlavorFault[] {
  const isRequired = template ? requirers(template, cluster).includes(policy) : false;
  const [all, queue] = [cluster.state.neighbours('flavors'), template && queueOf(template, cluster)];
  const offered = all.filter(({ name }) => queue?.flavors.includes(name) ?? true);
  const usable = offered.filter(
    ({ nodeLabels }) => !contradicts(nodeLabels, requirementsOf(template?.nodeSelector ?? {})),
  );
  if (queue && all.length > 0 && usable.length === 0) {
    const message = `no ResourceFlavor of its ClusterQueue ${queue.name} both exists and fits its nodeSelector, so Kueue never admits it`;
    return [{ flavor: '', effect: 'Unserved', message, fix: "give that queue a flavor for the policy's nodes" }];
  }
  return usable.flatMap((flavor): FlavorFault | [] => {
    const { name, nodeTaints, tolerations, hasTopology } = flavor;
    const isInTheWay = (taint: Taint): boolean =>
      keepsPodsOff(taint) && !isTolerated(taint, [...(template?.tolerations ?? []), ...tolerations]);
    if (rulesOut(flavor, policy, cluster)) {
      const isChosen =
        isRequired &&
        template &&
        !nodeTaints.some(isInTheWay) &&
        requirers(template, cluster).every((one) => rulesOut(flavor, one, cluster));
      const message = `Kueue may give it ResourceFlavor ${name}, whose labels rule out the nodes of policy ${policy.name}, and its pods then hold their quota and stay Pending`;
      const fix = "keep that flavor out of the workload's ClusterQueue, and create a Job again if it has been admitted";
      return isChosen ? { flavor: name, effect: 'Diverted', message, fix } : [];
    }
    const judged = [
      ...nodeTaints.filter((taint) => matchesCurrentTaint(policy, taint)),
      ...(hasTopology && isStanding(policy) && !isBystander(flavor, offered, policy, cluster) ? policy.taints : []),
    ];
    const blocking = [...new Map(judged.filter(isInTheWay).map((taint) => [textOf(taint), taint])).values()];
    if (blocking.length === 0) return [];
    const patch = { spec: { tolerations: [...tolerations, ...blocking.map(narrowestToleration)] } };
    return {
      flavor: name,
      effect: 'Queued',
      message: `Kueue admits no workload to ResourceFlavor ${name} whose own template lacks a toleration for ${blocking.map(textOf).join(', ')}`,
      fix: `kubectl patch resourceflavor ${shellWord(name)} --type merge -p ${shellWord(JSON.stringify(patch))}`,
    };
  });
}

/** A flavor for any node is not the one to open if another has been given the pool's tolerations. */
const isBystander = ({ nodeLabels }: Flavor, offered: Flavor[], policy: Policy, cluster: Cluster): boolean =>
  !requirementsOfPool(policy).some(({ key }) => own(nodeLabels, key) !== undefined) &&
  offered.some(
    (one) => policy.taints.every((taint) => isTolerated(taint, one.tolerations)) && !rulesOut(one, policy, cluster),
  );

const contradicts = (labels: Labels, requirements: readonly Requirement[]): boolean =>
  !selects({ matchExpressions: requirements.filter(({ key }) => own(labels, key) !== undefined) }, labels);

function rulesOut({ nodeLabels, nodeTaints }: Flavor, policy: Policy, cluster: Cluster): boolean {
  if (contradicts(nodeLabels, requirementsOfPool(policy))) return true;
  // A flavor that names the taint is for the pool, even if its nodes are yet to come.
  if (nodeTaints.some((taint) => matchesCurrentTaint(policy, taint))) return false;
  const pool = poolOf(policy, cluster);
  return pool.length > 0 && !pool.some(({ labels }) => selects({ matchLabels: nodeLabels }, labels));
}

/** The flavor that has sent a waiting pod away from the pool that it is required on, if one has. */
export function diversionOf(pod: Pod, policy: Policy, cluster: Cluster): FlavorFault | undefined {
  const isKueues = Object.keys(pod.labels).some((key) => key.startsWith('kueue.x-k8s.io/')) || pod.owner.kind === 'Job';
  const given = cluster.state
    .neighbours('flavors')
    .filter(({ nodeLabels }) => selects({ matchLabels: nodeLabels }, pod.nodeSelector));
  const faults = isKueues && !pod.nodeName && given.length > 0 ? flavorFaults(policy, pod, cluster) : [];
  return faults.find(({ effect, flavor }) => effect === 'Diverted' && given.some(({ name }) => name === flavor));
}

export const describeFault = ({ message, fix }: FlavorFault): string => `${message}; ${fix}`;
