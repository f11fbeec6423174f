// What counts as a fight, and what is ordinary activity.
import t from 'tap';
import { ChangeFeed, changeOf } from '../../reconciler/state/changes.ts';
import { Fights } from '../../reconciler/state/fights.ts';
import { followPodFights } from '../../reconciler/workloads/pod-fights.ts';
import { Cluster } from '../../shared/decide/cluster/cluster.ts';
import { REPEATED_REMOVALS, Runs, TEMPLATE_REVERTS } from '../../shared/decide/status/fights.ts';
import { PODS } from '../../shared/kube/resources.ts';
import { Store } from '../../shared/kube/store.ts';
import { TestClock } from '../support/clock.ts';
import { clusterOf, namespace, withMeta } from '../support/decide.ts';
import * as o from '../support/objects.ts';

/** When the fight is over, in seconds after its last incident, or undefined if it is none. */
function lapse(rule, count, gapSeconds) {
  const runs = new Runs(rule);
  const { fightUntil, lastAt } = Array.from({ length: count }, (_, i) => runs.count('k', i * gapSeconds * 1000)).at(-1);
  return fightUntil && (fightUntil - lastAt) / 1000;
}

for (const [sentence, [expected, ...run]] of Object.entries({
  'fourteen reverts during a rollout are no fight': [undefined, TEMPLATE_REVERTS, 14, 2],
  'nor are a hundred in one burst': [undefined, TEMPLATE_REVERTS, 100, 0.03],
  'nor is one at every resync': [undefined, TEMPLATE_REVERTS, 1000, 30],
  'an operator that retries in a loop is, and it is over soon after it stops': [12, TEMPLATE_REVERTS, 200, 0.03],
  'so is one that retries every five seconds': [12, TEMPLATE_REVERTS, 20, 5],
  'someone who removes a taint three times is no fight': [undefined, REPEATED_REMOVALS, 3, 2],
  'a controller that does so once a minute is': [70, REPEATED_REMOVALS, 10, 60],
})) {
  t.equal(lapse(...run), expected, sentence);
}

/** Plays pods' comings and goings, a second apart, and returns the workloads that are then said to be fought over. */
function foughtOver(play) {
  const [clock, changes] = [new TestClock(), new ChangeFeed()];
  const injected = { annotations: { [o.INJECTED]: o.taintText(o.LB) } };
  const cluster = clusterOf([
    namespace('ns'),
    withMeta(o.daemonSet('ns', 'w'), injected),
    o.policy('p', { workloads: [{ namespace: 'ns' }] }),
  ]);
  const fights = new Fights(clock, () => undefined);
  const pods = new Set();
  const live = new Cluster({ ...cluster.state, podsIn: () => [...pods] }, cluster.policies);
  const caches = { cluster: live, policies: { store: new Store() } };
  followPodFights({ clock, changes, caches, observed: { fights }, signal: new AbortController().signal });
  let count = 0;
  function create(kind, { name = 'w', revision = '1', nodeName = 'a', isInjected = kind !== 'DaemonSet' } = {}) {
    const ownerReferences = kind === 'Pod' ? [] : [{ apiVersion: 'apps/v1', kind, name: 'w', controller: true }];
    const raw = o.pod('ns', name, { nodeName, labels: { 'controller-revision-hash': revision } });
    const pod = PODS.parse(withMeta(raw, { uid: `${++count}`, ownerReferences, ...(isInjected && injected) }));
    clock.freezeFor(1000);
    pods.add(pod);
    changes.announce(changeOf(pod, { after: pod }));
    return pod;
  }
  function remove(pod) {
    clock.freezeFor(1000);
    pods.delete(pod);
    changes.announce(changeOf(pod, { before: pod }));
  }
  play(create, remove);
  return fights.overPods().map(({ workload }) => workload.key);
}

const thirty = (each) => Array.from({ length: 30 }, (_, i) => each(String(i)));
for (const [sentence, [expected, play]] of Object.entries({
  'a bare pod that keeps being replaced': [['Pod ns/w'], (create, remove) => thirty(() => remove(create('Pod')))],
  "a StatefulSet's pod": [['StatefulSet ns/w'], (create, remove) => thirty(() => remove(create('StatefulSet')))],
  'a DaemonSet that keeps being restarted': [
    ['DaemonSet ns/w'],
    (create, remove) => thirty((revision) => remove(create('DaemonSet', { revision }))),
  ],
  'a pod that was not injected is not our doing': [
    [],
    (create, remove) => thirty(() => remove(create('Pod', { isInjected: false }))),
  ],
  'one that comes back under another name': [
    ['Pod ns/29'],
    (create, remove) => thirty((name) => remove(create('Pod', { name }))),
  ],
  'one named pod of several': [
    ['StatefulSet ns/w'],
    (create, remove) => (create('StatefulSet', { name: 'other' }), thirty(() => remove(create('StatefulSet')))),
  ],
  'a workload that is scaled up and down keeps its first pod': [
    [],
    (create, remove) => (create('ReplicaSet'), thirty((name) => remove(create('ReplicaSet', { name })))),
  ],
  "a Job's pods come and go": [[], (create, remove) => thirty(() => remove(create('Job')))],
  'so do pods that finish': [[], (create, remove) => thirty(() => remove({ ...create('Workflow'), finished: true }))],
  'a scale-down deletes each pod once': [[], (create, remove) => thirty(() => create('ReplicaSet')).forEach(remove)],
  'so does a rollout of a DaemonSet': [
    [],
    (create, remove) =>
      thirty((nodeName) => create('DaemonSet', { nodeName })).forEach((pod) => (remove(pod), create('DaemonSet', pod))),
  ],
  'thirty rollouts of a StatefulSet are no fight': [
    [],
    (create, remove) => thirty((revision) => remove(create('StatefulSet', { revision }))),
  ],
})) {
  t.same(foughtOver(play), expected, sentence);
}
