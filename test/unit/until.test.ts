import t from 'tap';
import { planOf } from '../../shared/decide/nodes/plan.ts';
import { nextOn } from '../../shared/decide/nodes/planned-taints.ts';
import { NODES } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const [EARLIER, CREATED, LATER] = ['2030-01-01T00:00:00Z', '2030-01-02T00:00:00Z', '2030-01-03T00:00:00Z'];
const GPU = { key: 'gpu', effect: 'NoSchedule' };
const agent = o.daemonSet('ns', 'agent', { tolerations: [o.tolerationFor(o.LB)] });
const until = { mode: 'BootstrapOnly', workloads: 'Ready' };
const gate = o.policy('gate', { workloads: [o.entryFor(agent)], until });

function agentPod(placedAt, readySince) {
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', controller: true }];
  const conditions = [
    { type: 'PodScheduled', status: 'True', lastTransitionTime: placedAt },
    { type: 'Ready', status: 'True', lastTransitionTime: readySince },
  ];
  return { ...withMeta(o.pod('ns', 'agent-1', { nodeName: 'a' }), { ownerReferences }), status: { conditions } };
}

function holds(objects, taints) {
  const node = withMeta(o.node('a', { labels: { pool: 'lb' }, taints }), { creationTimestamp: CREATED });
  const cluster = clusterOf([namespace('ns'), agent, gate, node, ...objects]);
  return !planOf(cluster.state.nodes.get('a'), cluster).waiting.some(({ policy }) => policy === 'gate');
}

const otherGate = { mode: 'Continuous', conditions: [{ type: 'Other', status: 'True' }] };
for (const [sentence, [expected, ...scene]] of Object.entries({
  'a Ready pod meets it': [true, [agentPod(LATER, LATER)]],
  'a pod that an earlier node of this name left does not': [false, [agentPod(EARLIER, EARLIER)]],
  'until it has become Ready again': [true, [agentPod(EARLIER, LATER)]],
  "a DaemonSet that someone else's taint keeps off is waited for": [false, [], [GPU]],
  'so is one that another policy keeps off': [false, [o.policy('gpu', { taints: [GPU] })]],
  'whether or not that policy protects it': [
    false,
    [o.policy('gpu', { taints: [GPU], workloads: [{ namespace: 'ns' }] })],
  ],
  'or is a gate that will open': [false, [o.policy('gpu', { taints: [GPU], until: otherGate })]],
  'so is one that an External taint keeps off': [
    false,
    [o.policy('gpu', { taints: [GPU], taintManagement: 'External' })],
    [GPU],
  ],
  "another agent's startup taint is waited out": [
    false,
    [],
    [{ key: 'cilium.io/agent-not-ready', effect: 'NoExecute' }],
  ],
  'a node that is still registering excuses no DaemonSet': [
    false,
    [],
    [GPU, { key: 'karpenter.sh/unregistered', effect: 'NoExecute' }],
  ],
  'a node that is not ready yet is waited on': [
    false,
    [],
    [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }],
  ],
})) {
  t.equal(holds(...scene), expected, sentence);
}

await t.test("a gate's own taint does not make the node count as registering", async (t) => {
  const taints = [{ key: 'example.com/uninitialized', effect: 'NoSchedule' }];
  const elsewhere = o.daemonSet('ns', 'gpu', { nodeSelector: { gpu: 'yes' } });
  const policy = o.policy('gate', { taints, workloads: [{ namespace: 'ns' }], until });
  const cluster = clusterOf([
    namespace('ns'),
    agent,
    elsewhere,
    policy,
    o.node('a', { labels: { pool: 'lb' }, taints }),
    agentPod(LATER, LATER),
  ]);
  t.same(nextOn(planOf(cluster.state.nodes.get('a'), cluster)), []);
});

await t.test('a heartbeat is no news', async (t) => {
  const heard = [];
  const store = new Store((_, after) => heard.push(after.resourceVersion));
  for (const [resourceVersion, status] of Object.entries({ 1: 'True', 2: 'True', 3: 'False' })) {
    const conditions = [{ type: 'Network', status, lastHeartbeatTime: resourceVersion }];
    store.put(NODES.parse(withMeta(o.node('a', { conditions }), { resourceVersion })));
  }
  t.same(heard, ['1', '3']);
});
