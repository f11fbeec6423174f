// What three teams do to their overlapping policies and to their namespaces.
import { pause } from '../../../shared/time.ts';
import { ref } from '../../support/api.ts';
import { conditionOf, entryFor } from '../../support/objects.ts';
import { editNode } from '../caretaker.ts';
import { SHARED_NODES, SIDES, TEAMS, isPolicyKey, teamPolicy, workloadsOf } from '../cast.ts';

const INJECT = 'taintkeeper.dev/inject';
const setLabel = ({ api }, team, value) =>
  api.patch(ref('Namespace', team), { metadata: { labels: { [INJECT]: value } } });

const edit = ({ api }, team, change) =>
  api.update(teamPolicy(team), (policy) => {
    if (!policy) throw new Error(`policy ${team} is gone`);
    change(policy.spec, policy);
  });

async function reset(cluster, team) {
  await setLabel(cluster, team, 'enabled');
  return edit(cluster, team, (_, policy) => (policy.spec = teamPolicy(team).spec));
}

export async function resetTeams({ cluster }) {
  for (const team of TEAMS) {
    await cluster.until(`policy ${team} is as it began`, () =>
      reset(cluster, team).then(
        ({ metadata }) => !metadata.deletionTimestamp,
        () => false,
      ),
    );
  }
}

const another = (items, current, random) => random.pick(items.filter((item) => item !== current));

function toggleEntry(spec, random) {
  const entry = entryFor(random.pick(TEAMS.flatMap(workloadsOf)));
  const others = (spec.workloads ?? []).filter(({ name }) => name !== entry.name);
  spec.workloads = others.length < (spec.workloads?.length ?? 0) ? others : [...others, entry];
}

function misspell({ workloads = [] }, random) {
  const entry = random.pick(workloads);
  if (entry) entry.name = entry.name.endsWith('x') ? entry.name.slice(0, -1) : `${entry.name}x`;
}

/** By name: the weight, and the change to the spec. */
const EDITS = {
  "change a shared taint's value": [8, ({ taints: [it] }, r) => (it.value = another(['v0', 'v1', 'v2'], it.value, r))],
  "change a shared taint's effect": [
    5,
    ({ taints: [it] }, r) => (it.effect = another(['NoSchedule', 'NoExecute'], it.effect, r)),
  ],
  "change a team's selector": [
    4,
    ({ nodeSelector: { matchLabels: it } }, r) => (it.side = another([...SIDES, undefined], it.side, r)),
  ],
  "add or remove a team's entry": [4, toggleEntry],
  'misspell an entry, or correct it': [2, misspell],
  "suspend or resume a team's policy": [3, (spec) => (spec.suspend = !spec.suspend)],
};

async function recover({ cluster }, random) {
  const [team] = TEAMS;
  const suspended = await edit(cluster, team, (spec) => (spec.suspend = true));
  await cluster.until(`${team} is suspended`, () => {
    const policy = cluster.mirror.get(suspended);
    return policy?.metadata.uid !== suspended.metadata.uid || conditionOf(policy, 'Ready')?.reason === 'Suspended';
  });
  // Until then the observer would take the removals for drift, which a limit does not stop.
  await pause(1100);
  for (const name of SHARED_NODES)
    await editNode(cluster, name, ({ spec }) => (spec.taints = spec.taints.filter((taint) => !isPolicyKey(taint))));
  const limits = { maxTaintedNodes: random.between(1, 2) };
  return edit(cluster, team, (spec) => Object.assign(spec, { suspend: false, limits }));
}

const fault = (name, weight, strike) => ({ name, weight, aimed: 0, strike });

export const TEAM_FAULTS = [
  ...Object.entries(EDITS).map(([name, [weight, change]]) =>
    fault(name, weight, ({ cluster }, random) => edit(cluster, random.pick(TEAMS), (spec) => change(spec, random))),
  ),
  fault('suspend, untaint by hand, and resume with a limit', 3, recover),
  fault("delete a team's policy, to be recreated", 2, async (stage, random) => {
    const policy = teamPolicy(random.pick(TEAMS));
    const deleted = await stage.cluster.api.delete(policy);
    stage.restore(policy, random.below(3000));
    return deleted !== undefined;
  }),
  fault("take the label off a team's namespace", 3, ({ cluster }, random) =>
    setLabel(cluster, random.pick(TEAMS), null),
  ),
  fault("replace a team's pod", 3, async ({ cluster }, random) => {
    const pod = random.pick(TEAMS.flatMap(workloadsOf).flatMap((workload) => cluster.podsOf(workload)));
    return pod !== undefined && cluster.api.delete(pod);
  }),
  // Without this the policies would drift apart, until they protected nothing.
  fault("undo a team's edits", 12, ({ cluster }, random) => reset(cluster, random.pick(TEAMS))),
];
