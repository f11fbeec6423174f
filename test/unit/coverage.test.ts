// Promise 10: what WorkloadsCovered says, and what a policy's old taints mean for it.
import t from 'tap';
import { currentStatus } from '../../shared/decide/forecast/dry-run.ts';
import { admitDaemonSet } from '../../shared/decide/injection/injection.ts';
import { admitPod } from '../../shared/decide/injection/new-pod.ts';
import { DAEMON_SETS, PODS } from '../../shared/kube/resources.ts';
import { clusterOf, namespace, settledOf, statusIn, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

const FPGA = { key: 'fpga', effect: 'NoSchedule' };
const agent = o.daemonSet('ns', 'agent');
const poolNode = (...taints) => o.node('a', { labels: { pool: 'lb' }, taints });
const protecting = (entry, spec) => o.policy('p', { workloads: [entry], ...spec });
const named = protecting(o.entryFor(agent));
const ownedPod = (apiVersion, kind, spec) =>
  withMeta(o.pod('ns', `w-${spec.nodeName}`, spec), {
    ownerReferences: [{ apiVersion, kind, name: 'agent', controller: true }],
  });
const thirdParty = (spec) => ownedPod('example.com/v1', 'DaemonSet', spec);
const statusAmong = (objects) => statusIn(settledOf([namespace('ns'), ...objects]), 'p', currentStatus);

for (const [sentence, [reason, message, ...objects]] of Object.entries({
  "someone else's taint keeps a DaemonSet off": [
    'KeptOffByTaint',
    /on a it cannot pass fpga:NoSchedule/,
    agent,
    named,
    poolNode(FPGA),
  ],
  "another policy's does": [
    'KeptOffByTaint',
    /add the workload to policy q/,
    agent,
    named,
    poolNode(),
    o.policy('q', { taints: [FPGA] }),
  ],
  'its pod was there before that taint': [
    'AllCovered',
    /./,
    agent,
    named,
    poolNode(FPGA),
    ownedPod('apps/v1', 'DaemonSet', { nodeName: 'a' }),
  ],
  'the policy does not select that node': ['AllCovered', /./, agent, named, o.node('a', { taints: [FPGA] })],
  'the node is starting': ['AllCovered', /./, agent, named, poolNode({ ...FPGA, key: 'node.kubernetes.io/not-ready' })],
  'an autoscaler is removing it': [
    'AllCovered',
    /./,
    agent,
    named,
    poolNode({ ...FPGA, key: 'karpenter.sh/disrupted' }),
  ],
  'the entry is optional': [
    'AllCovered',
    /./,
    agent,
    protecting(o.entryFor(agent, { optional: true })),
    poolNode(FPGA),
  ],
  'an optional entry has no pods': ['AllCovered', /./, protecting({ namespace: 'ns', optional: true }), poolNode()],
  'an optional entry has a pod that waits': [
    'PodsMissing',
    /./,
    protecting({ namespace: 'ns', optional: true }),
    poolNode(),
    o.pod('ns', 'w'),
  ],
  'a gate waits for an agent that a startup taint keeps off': [
    'KeptOffByTaint',
    /wait for that taint to go/,
    agent,
    protecting(o.entryFor(agent), { until: { mode: 'Continuous', workloads: 'Ready' } }),
    poolNode({ ...FPGA, key: 'cni/agent-not-ready' }),
  ],
  'a third-party DaemonSet skips the node': [
    'TemplateLacksToleration',
    /its own template needs a toleration for worker/,
    protecting({ namespace: 'ns' }),
    poolNode(),
    thirdParty({ nodeName: 'b' }),
  ],
  'or skips it although it tolerates the taint': [
    'PodsMissing',
    /made no pod for a$/,
    protecting({ namespace: 'ns' }),
    poolNode(),
    thirdParty({ nodeName: 'b', tolerations: [o.LB] }),
  ],
  'or has its pod there': [
    'AllCovered',
    /./,
    protecting({ namespace: 'ns' }),
    poolNode(),
    thirdParty({ nodeName: 'a' }),
  ],
  'a perNode workload skips the node': [
    'TemplateLacksToleration',
    /./,
    protecting({ namespace: 'ns', perNode: true }),
    poolNode(),
    o.pod('ns', 'w', { nodeName: 'b' }),
  ],
  'a perNode entry has no pods': [
    'WorkloadNotFound',
    /own template/,
    protecting({ namespace: 'ns', perNode: true }),
    poolNode(),
  ],
})) {
  const status = statusAmong(objects);
  t.match(status.conditions[1], { status: reason === 'AllCovered' ? 'True' : 'False', reason, message }, sentence);
  t.equal(
    status.reason,
    reason === 'AllCovered' ? status.conditions[0].reason : reason,
    'and the REASON column follows',
  );
}

await t.test('a former taint is tolerated for as long as it is on a node', async (t) => {
  const was = (texts, spec) => ({ ...protecting({ namespace: 'ns' }, spec), status: { appliedTaints: texts } });
  const applied = (policy, ...taints) => statusAmong([policy, poolNode(...taints)]).appliedTaints;
  const swapped = was(['fpga:NoSchedule']);
  t.same(applied(swapped, FPGA), ['fpga:NoSchedule', o.taintText(o.LB)]);
  t.same(applied(swapped), [o.taintText(o.LB)]);
  t.same(
    applied(was(['worker=*:NoSchedule'], { taintManagement: 'External' }), o.LB),
    [o.taintText(o.LB)],
    'a wildcard can be narrowed',
  );

  const { policies, state } = clusterOf([
    namespace('ns'),
    was(['fpga:NoSchedule', 'node.kubernetes.io/unreachable:NoExecute']),
  ]);
  const { tolerations } = admitPod(
    PODS.parse(o.pod('ns', 'w')),
    { affinity: {} },
    state.namespaces.get('ns'),
    policies,
  );
  t.same(tolerations, [o.LB, FPGA].map(o.tolerationFor), "and never one of Kubernetes' own");
});

await t.test('podInjection: Disabled leaves pods and templates alone, whatever another policy says', async (t) => {
  const other = o.policy('other', { taints: [FPGA], workloads: [{ namespace: 'ns' }] });
  const { policies, state } = clusterOf([
    namespace('ns'),
    other,
    protecting({ namespace: 'ns', podInjection: 'Disabled' }),
  ]);
  for (const subject of [PODS.parse(o.pod('ns', 'w')), DAEMON_SETS.parse(agent)]) {
    t.same(
      (subject.kind === 'Pod'
        ? admitPod(subject, { affinity: {} }, state.namespaces.get('ns'), policies)
        : admitDaemonSet({ subject }, state.namespaces.get('ns'), policies)
      ).tolerations,
      [],
    );
  }
});
