// Stands in for the node lifecycle controller and the pod garbage collector, which this control plane lacks.
import { randomUUID } from 'node:crypto';
import { pause } from '../../shared/time.ts';
import { ref } from '../support/api.ts';
import { GATE, NOT_READY, REMOVED, STAMP } from './cast.ts';

/** The only way in which the soak changes a node. */
export function editNode({ api }, name, change) {
  return api.update(ref('Node', name), (node) => {
    if (!node) throw new Error(`node ${name} is gone`);
    node.spec.taints ??= [];
    delete node.metadata.annotations?.[REMOVED];
    change(node);
    node.metadata.annotations = { ...node.metadata.annotations, [STAMP]: randomUUID() };
  });
}

export const hasTaint = (node, { key }) => (node.spec.taints ?? []).some((taint) => taint.key === key);

const isDueToBeReady = (node) =>
  hasTaint(node, NOT_READY) && (node.metadata.labels.pool !== 'gated' || hasTaint(node, GATE));

export async function takeCare(cluster, signal) {
  const { api, mirror } = cluster;
  const makeReady = ({ metadata }) =>
    editNode(cluster, metadata.name, (node) => {
      if (isDueToBeReady(node)) node.spec.taints = node.spec.taints.filter(({ key }) => key !== NOT_READY.key);
    });
  const isOrphan = ({ spec }) => spec.nodeName && !mirror.get(ref('Node', spec.nodeName));
  const collect = async (pod) => (await api.get(ref('Node', pod.spec.nodeName))) ?? api.delete(pod);

  // What fails is tried again in the next round.
  for (; !signal.aborted; await pause(100, signal)) {
    await Promise.allSettled([
      ...mirror.all('Node').filter(isDueToBeReady).map(makeReady),
      ...mirror.all('Pod').filter(isOrphan).map(collect),
    ]);
  }
}
