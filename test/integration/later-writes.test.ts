// Whatever taintkeeper adds to a pod or DaemonSet, its owner can write as before. The judge is a twin of each object, in a
// namespace that has not opted in.
import fc from 'fast-check';
import t from 'tap';
import * as any from '../support/arbitrary.ts';
import * as o from '../support/objects.ts';
import { ownerOf } from '../support/owners.ts';
import { install } from '../support/servers.ts';
import { clusterFor, ownClusterFor } from '../support/setup.ts';

const ROUNDS = Number(process.env.TAINTKEEPER_TEST_ROUNDS ?? 4);
const OBJECTS = 16;

const plain = (arbitrary) => arbitrary.map((made) => JSON.parse(JSON.stringify(made)));
const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const LOST = ['node.kubernetes.io/unreachable', 'node.kubernetes.io/not-ready'];
const seconds = maybe(fc.constantFrom(0, 30, 300, 900), 4);
const evicting = (more) => fc.record({ effect: fc.constant('NoExecute'), tolerationSeconds: seconds, ...more });
const [exists, lost, named] = [fc.constant('Exists'), fc.constantFrom(...LOST), fc.constant('a')];

const policyTaint = fc.oneof(
  { weight: 3, arbitrary: evicting({ key: lost, operator: maybe(exists) }) },
  { weight: 3, arbitrary: any.taint },
  { weight: 2, arbitrary: evicting({ key: named, value: fc.constant('x') }) },
  evicting({ key: maybe(named), operator: exists }),
  fc.record({ operator: exists, effect: maybe(fc.constant('NoSchedule')) }),
);
const policies = fc.array(
  fc.record({
    nodeSelector: any.selector,
    taints: any.taints({ minLength: 1 }, policyTaint),
    placement: maybe(fc.constantFrom('Required', 'Preferred'), 3),
  }),
  { minLength: 1, maxLength: 3 },
);

const ownToleration = fc.oneof(
  any.toleration,
  evicting({ key: lost, operator: maybe(exists, 4) }),
  evicting({ key: named, operator: maybe(fc.constant('Equal')), value: fc.constant('x') }),
  evicting({ key: maybe(named), operator: exists }),
);
const preference = fc.record({
  weight: fc.constant(1),
  preference: fc.record({ matchExpressions: fc.tuple(any.requirement) }),
});
const shape = fc.record({
  make: fc.constantFrom('pod', 'pod', 'pod', 'daemonSet'),
  tolerations: maybe(fc.array(ownToleration, { minLength: 1, maxLength: 3 }), 4),
  placement: any.placement(['n']),
  preferences: maybe(fc.tuple(preference)),
  cpu: maybe(fc.constant('1'), 4),
  isGated: fc.constantFrom(false, false, false, true),
  isOlder: fc.constantFrom(false, false, false, true),
  isServerSide: fc.boolean(),
});
const rounds = fc.sample(plain(fc.tuple(policies, fc.array(shape, { minLength: OBJECTS, maxLength: OBJECTS }))), {
  numRuns: ROUNDS,
  seed: any.SEED,
  unbiased: true,
});

function manifest({ make, tolerations, placement, preferences, cpu, isGated }, namespace, name) {
  const nodeAffinity = {
    ...placement.affinity?.nodeAffinity,
    preferredDuringSchedulingIgnoredDuringExecution: preferences,
  };
  const affinity = placement.affinity || preferences ? { nodeAffinity } : undefined;
  const schedulingGates = isGated ? [{ name: 'example.com/queue' }] : undefined;
  const object = o[make](namespace, name, { tolerations, affinity, cpu, schedulingGates });
  return { apiVersion: make === 'pod' ? 'v1' : 'apps/v1', ...object };
}

/** How long the pod would stay under each NoExecute taint that a policy here may name. */
function stays({ spec }) {
  return [...LOST.map((key) => ({ key })), { key: 'a', value: 'x' }].map(({ key, value }) => {
    const fits = (one) =>
      [undefined, key].includes(one.key) &&
      [undefined, 'NoExecute'].includes(one.effect) &&
      (one.operator === 'Exists' || one.value === value);
    const first = spec.tolerations.find(fits);
    return first && (first.tolerationSeconds ?? 'for ever');
  });
}

async function check(t, tolerationPlugin) {
  const cluster = await (tolerationPlugin
    ? clusterFor(t, { controllers: false })
    : ownClusterFor(t, { controllers: false, tolerationPlugin }));
  const { api } = cluster;
  const owner = ownerOf(cluster);
  const { webhook, reconciler } = await (await install(cluster)).startBoth();
  const all = [];
  let accepted = 0;

  function compare(what, { object, story }, [ours, twins]) {
    accepted += Number(twins === 'ok');
    if (twins === 'ok' && ours !== 'ok') t.fail(`${what} of ${object.metadata.name} is refused`, { ours, story });
  }
  async function write(pairs, what, act) {
    const both = (pair) => Promise.all([act(pair.object), act(pair.twin)]);
    await Promise.all(pairs.map(async (pair) => compare(what, pair, await both(pair))));
  }
  async function apply(pairs, what) {
    await write(
      pairs.filter(({ isServerSide }) => isServerSide),
      `${what}, server-side,`,
      owner.apply,
    );
    const others = pairs.filter(({ isServerSide }) => !isServerSide);
    if (others.length === 0) return;
    const items = others.flatMap(({ object, twin }) => [object, twin]);
    const { stdout, stderr } = await cluster.kubectl(
      ['apply', '--validate=false', '--openapi-patch=false', '-o', 'jsonpath={.items[*].metadata}', '-f', '-'],
      { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) },
    );
    const outcome = ({ metadata: { name, namespace } }) =>
      stdout.includes(`"name":"${name}","namespace":"${namespace}"`) ? 'ok' : stderr;
    for (const pair of others) compare(`${what}, client-side,`, pair, [outcome(pair.object), outcome(pair.twin)]);
  }
  async function keepTheirTimes(pairs) {
    for (const { object, story, admitted } of pairs.filter(({ admitted }) => admitted)) {
      const [before, after] = [stays(admitted), stays(await api.get(object))];
      if (before.join() !== after.join()) t.same(after, before, `${object.metadata.name} keeps its times`, { story });
    }
  }

  for (const [round, [specs, shapes]] of rounds.entries()) {
    const [namespace, outside] = [await cluster.addNamespace(), await cluster.addNamespace({ optedIn: false })];
    const pairs = shapes.map((one, i) => {
      const [object, twin] = [namespace, outside].map((where) => manifest(one, where, `o-${round}-${i}`));
      return { ...one, object, twin, story: JSON.stringify({ specs, object }) };
    });
    await apply(
      pairs.filter(({ isOlder }) => isOlder),
      'the creation',
    );
    const created = [];
    for (const [i, { placement, ...spec }] of specs.entries()) {
      const workloads = [{ namespace, placement }];
      created.push(await cluster.addPolicy(`p-${i}`, { ...spec, taintManagement: 'External', workloads }));
    }
    // The webhook learns of policies in order, so once it has this one it has the others.
    const last = { taints: [{ ...o.LB, value: namespace }], workloads: [{ namespace: 'probe' }] };
    created.push(await cluster.addPolicy('last', last));
    await cluster.admits(o.daemonSet('probe', 'a'), (probe) => o.tolerationsOf(probe)[0]?.value === namespace);
    await apply(pairs, 'the creation');
    for (const pair of pairs.filter(
      ({ make, cpu, isOlder }) => make === 'pod' && cpu && !isOlder && tolerationPlugin,
    )) {
      pair.admitted = await api.get(pair.object);
    }

    await write(pairs, 'a label', (object) => owner.label(object, 'first'));
    await write(pairs, 'a finalizer', owner.addFinalizer);
    await apply(pairs, 'the same manifest');
    await Promise.all(created.map((policy) => cluster.delete(policy)));
    await apply(pairs, 'the same manifest after the policies');
    await write(pairs, 'an image', (object) => owner.setImage(object, 'example/app:2'));
    await write(pairs, 'a resize', owner.resize);
    all.push(...pairs);
  }

  await Promise.all([webhook.stop(), reconciler.stop()]);
  await write(all, 'a label while taintkeeper is down', (object) => owner.label(object, 'second'));
  await write(all, 'an image while taintkeeper is down', (object) => owner.setImage(object, 'example/app:3'));
  await keepTheirTimes(all);
  const marked = (name) => cluster.mirror.all('Pod').filter(({ metadata }) => metadata.annotations?.[name]).length;
  t.ok(marked(o.INJECTED) > ROUNDS * 3 && marked(o.STEERED) > ROUNDS, 'many pods were given something');
  t.equal(marked('taintkeeper.dev/time-limits') > 0, tolerationPlugin, 'time limits are fitted only to the plugin');
  await write(all, 'the deletion', owner.delete);
  await write(all, 'the removal of the finalizer', owner.removeFinalizer);
  await cluster.until(
    'all are gone',
    () => [...cluster.mirror.all('Pod'), ...cluster.mirror.all('DaemonSet')].length === 0,
  );
  t.ok(accepted > all.length * 10, `${accepted} writes were compared`);
}

await t.test('with PodTolerationRestriction', (t) => check(t, true));
await t.test('without it', (t) => check(t, false));
