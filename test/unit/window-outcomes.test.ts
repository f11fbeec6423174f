// Why a window ends, from the objects alone.
import t from 'tap';
import { readVerdict } from '../../shared/api/scheduler-verdict.ts';
import { lift } from '../../shared/decide/kubernetes/lift.ts';
import { complete } from '../../shared/decide/kubernetes/steps.ts';
import { chooseWindows } from '../../shared/decide/windows/candidates.ts';
import { entrantOutcome, interference, intruders, objection } from '../../shared/decide/windows/outcome.ts';
import { NODES, PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const agent = withMeta(o.daemonSet('ns', 'agent'), { uid: 'agent' });
const poolNode = (more) => withMeta(o.node('a', { labels: { pool: 'lb' }, taints: [o.LB], ...more }), { uid: 'a' });
const policy = o.policy('p', { workloads: [{ namespace: 'ns' }] });
const sceneOf = (changed) =>
  clusterOf(Object.values({ ns: namespace('ns', false), agent, node: poolNode(), policy, ...changed }).filter(Boolean));
const passes = { pods: ['ns/agent-?????'], daemonSets: ['ns/agent'] };
const MARKER = { uid: 'm', taints: [o.LB], created: '2030-01-02T00:00:00Z', passes };

await t.test('what closes a window early', async (t) => {
  const candidates = complete(chooseWindows(sceneOf()))[0].candidates;
  t.match(candidates, [{ key: 'DaemonSet ns/agent', taints: [o.LB] }]);
  const OTHER = { key: 'other', effect: 'NoSchedule' };
  for (const [sentence, [reason, changed, marker = MARKER]] of Object.entries({
    'nothing has changed': [undefined],
    'the node is gone': ['NodeDeleted', { node: undefined }],
    'another node has its name': ['NodeDeleted', { node: withMeta(poolNode(), { uid: 'b' }) }],
    'an autoscaler is removing it': [
      'NodeDeleted',
      { node: poolNode({ taints: [o.LB, { ...OTHER, key: 'karpenter.sh/disrupted' }] }) },
    ],
    'it is cordoned': ['NodeCordoned', { node: { ...poolNode(), spec: { taints: [o.LB], unschedulable: true } } }],
    'it is not Ready': ['NodeNotReady', { node: poolNode({ conditions: [{ type: 'Ready', status: 'False' }] }) }],
    'someone added a taint': ['TaintNotLiftable', { node: poolNode({ taints: [o.LB, OTHER] }) }],
    'the marker is being deleted': ['MarkerDeleted', {}, { ...MARKER, deleting: true }],
    'the policy was edited': ['PolicyChanged', { policy: withMeta(policy, { generation: 2 }) }],
    'the policy is gone': ['PolicyChanged', { policy: undefined }],
  })) {
    const cluster = sceneOf(changed);
    t.equal(objection(candidates, cluster.state.nodes.get('a'), marker, cluster)?.reason, reason, sentence);
  }
});

await t.test('what others do to an open node', async (t) => {
  const closed = NODES.parse(poolNode());
  const open = { ...closed, ...lift(closed, 'm', [o.LB], '') };
  t.equal(interference(open, MARKER), undefined);
  t.match(interference({ ...open, taints: [{ ...o.LB, value: 'other' }] }, MARKER), { reason: 'TaintReturned' });
  t.match(interference({ ...open, window: undefined }, MARKER), { reason: 'WindowInterrupted' });
});

await t.test('how a window ends for one pod', async (t) => {
  const refused = (tainted) =>
    readVerdict(`0/3 nodes are available: ${tainted} node(s) had untolerated taint(s), 1 Insufficient cpu.`);
  const entrant = { ...PODS.parse(withMeta(o.pod('ns', 'web'), { uid: 'web' })), unschedulable: refused(2) };
  for (const [sentence, [reason, now]] of Object.entries({
    'it is bound': ['PodBound', { ...entrant, nodeName: 'a' }],
    'the scheduler has not seen the open node yet': [undefined, entrant],
    'the scheduler has, and it does not fit': ['PodUnschedulable', { ...entrant, unschedulable: refused(1) }],
    'the scheduler uses words that we do not know': [undefined, { ...entrant, unschedulable: readVerdict('no') }],
    'it is gone': ['WorkloadDeleted', undefined],
    'it is terminating': ['WorkloadDeleted', { ...entrant, deleting: true }],
    'the pods of its namespace are not known, which does not mean that it is gone': [undefined, 'unknown'],
  })) {
    t.equal(entrantOutcome(entrant, now, sceneOf())?.reason, reason, sentence);
  }
});

await t.test('who is an intruder', async (t) => {
  const stranger = { ...PODS.parse(withMeta(o.pod('ns', 'web'), { uid: 'web' })), placedAt: MARKER.created };
  const daemon = { name: 'agent-bcdfg', owner: { kind: 'DaemonSet', name: 'agent' } };
  for (const [sentence, [expected, more]] of Object.entries({
    'a pod that came during the window': [true],
    'one that came before it': [false, { placedAt: '2030-01-01T00:00:00Z' }],
    'one that was listed before it, in the same second': [false, { uid: 'resident' }],
    'one that tolerates the taint': [false, { tolerations: [o.LB] }],
    'a mirror pod': [false, { owner: { kind: 'Node' } }],
    "the DaemonSet's own pod": [false, daemon],
    'a pod that only has a name like it': [true, { name: daemon.name }],
  })) {
    t.equal(intruders(MARKER, [{ ...stranger, ...more }], new Set(['resident'])).length, Number(expected), sentence);
  }
});
