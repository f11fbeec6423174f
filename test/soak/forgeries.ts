// Made-up histories, and the promises that each breaks. A real run breaks none, so it cannot show that a rule works.
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import * as cast from './cast.ts';

const { GATE, EVICT, DEDICATED, NOT_READY } = cast;
const DETOUR = { key: o.WINDOW, effect: 'PreferNoSchedule' };
const [A, B] = cast.VENDOR_KEYS.map((key) => ({ key, effect: 'NoSchedule' }));

const gated = (...taints) => o.node('n', { labels: { pool: 'gated' }, taints });
const edge = (...taints) => o.node('n', { labels: { pool: 'edge' }, taints });
const registered = (...taints) => ({ ...cast.node('edge', 'n', true), spec: { taints } });
const startup = (...taints) => o.node('n', { labels: { pool: 'startup' }, taints });
const marker = ref('LimitRange', 'n', 'taintkeeper');
const pod = (namespace, app, nodeName) => o.pod(namespace, app, { labels: { app }, nodeName });
const readyAgent = { ...pod(cast.OPTED_IN, 'cni', 'n'), status: { conditions: [{ type: 'Ready', status: 'True' }] } };
const faulty = (name) => [[], [cast.FAULTY]].map((taints) => o.node(name, { labels: { pool: 'limited' }, taints }));
const batch = (nodes) => ({
  ...marker,
  metadata: { ...marker.metadata, annotations: { 'taintkeeper.dev/nodes': nodes } },
});
const deleted = (object) => ({ ...object, isDeletion: true });

function withTolerations(daemonSet, change) {
  const copy = structuredClone(daemonSet);
  change(copy.spec.template.spec.tolerations);
  return copy;
}
const injected = (daemonSet) => withTolerations(daemonSet, (list) => list.push(o.tolerationFor(EVICT)));

const { SHARED, METERED } = cast;
const shared = (name, ...taints) => o.node(name, { labels: { pool: 'shared' }, taints });
const metered = (name) => [shared(name), shared(name, METERED)];
const byHand = (name) => o.node(name, { labels: { pool: 'shared' }, annotations: { [cast.STAMP]: 'new' } });
const back = (name) => ({ ...byHand(name), spec: { taints: [METERED] } });
const [teamAgent] = cast.workloadsOf('team-b');
const admitted = withTolerations(teamAgent, (list) => list.push(o.tolerationFor(SHARED)));

/** A version of a team's policy that the reconciler has seen. */
function seen(team, generation, change) {
  const { metadata, spec, ...policy } = cast.teamPolicy(team);
  const status = { observedGeneration: generation };
  return { ...policy, metadata: { ...metadata, generation }, spec: { ...spec, ...change }, status };
}
const limitOfOne = seen('team-a', 3, { limits: { maxTaintedNodes: 1 } });
const twoMetered = [seen('team-a', 1), ...metered('a'), ...metered('b')];
const withPod = (app, ...taints) => [seen('team-b', 1), shared('n', ...taints), pod('team-b', app, 'n')];

/** The events are a second apart. */
const breaks = (promises, ...objects) => ({
  promises,
  events: objects.map(({ isDeletion, ...object }, version) => ({ object, isDeletion, version, at: version * 1000 })),
});

const steered = (object) => ({ ...object, metadata: { ...object.metadata, annotations: { [o.STEERED]: '{}' } } });

export const FORGERIES = {
  'a tenant in the exclusive pool': breaks([], pod(cast.PROWLERS[0], 'tenant', 'reserved-1')),
  'a prowler in the exclusive pool': breaks(
    [16],
    pod(cast.PROWLERS[0], 'prowler'),
    pod(cast.PROWLERS[0], 'prowler', 'reserved-1'),
  ),
  "a tenant's namesake from another namespace": breaks([16], pod(cast.PROWLERS[1], 'tenant', 'reserved-2')),
  'a pod that is steered away for no reason': breaks([16], steered(pod(cast.OPTED_IN, 'router'))),
  'a DaemonSet that is no longer kept out': breaks([16], cast.scanner),
  'a sound window': breaks([], gated(GATE, A), marker, gated(A, DETOUR), gated(GATE, A), deleted(marker)),
  'a lift without a marker': breaks([1], gated(GATE), gated(DETOUR)),
  'a marker that goes too early': breaks([1], gated(GATE), marker, gated(DETOUR), deleted(marker)),
  'a taint that does not come back': breaks([1], gated(GATE), marker, gated(DETOUR), gated()),
  'a swap that leaves the node bare': breaks([1], gated(), gated(GATE), gated()),
  'a bound bystander': breaks([2], pod(cast.CROWD, 'bystander'), pod(cast.CROWD, 'bystander', 'n')),
  'a stray daemon pod': breaks([2], pod(cast.CROWD, 'foreign')),
  'an evicted resident': breaks([2], cast.resident('n'), deleted(cast.resident('n'))),
  'a taint that comes back elsewhere': breaks([3], gated(GATE, A), marker, gated(A, DETOUR), gated(A, GATE)),
  "a third party's lost taint": breaks([3], edge(A, B), edge(A)),
  "a third party's reordered taints": breaks([3], edge(A, B), edge(B, A)),
  "a third party's revived taint": breaks([3], edge(A), edge(A, B)),
  "an owner's reordered tolerations": breaks(
    [3],
    withTolerations(cast.dns, (list) => list.reverse()),
  ),
  'an injection outside the opted-in namespace': breaks([3], injected(cast.agent)),
  'the removal of a taint that was already there': breaks([4], registered(DEDICATED), registered()),
  'the removal of a taint that admission added': breaks([], edge(DEDICATED), edge()),
  'a taint after its toleration': breaks([], edge(), injected(cast.dns), edge(EVICT), edge(), cast.dns),
  "a taint before a template's toleration": breaks([5], edge(), cast.dns, edge(EVICT)),
  "a taint before a pod's toleration": breaks([5], edge(), pod(cast.OPTED_IN, 'router', 'n'), edge(EVICT)),
  'a toleration that goes before its taint': breaks([5], edge(EVICT), injected(cast.dns), cast.dns),
  "a taint that evicts another team's pod": breaks([5], ...withPod('team-b-app'), shared('n', SHARED)),
  'a taint that evicts a pod which is no longer listed': breaks(
    [],
    ...withPod('team-b-app'),
    seen('team-b', 2, { workloads: [] }),
    shared('n', SHARED),
  ),
  "the release of another team's toleration": breaks([5], admitted, ...withPod('team-b-agent', SHARED), teamAgent),
  'a resumption beyond the limit': breaks(
    [12],
    ...twoMetered,
    seen('team-a', 2, { suspend: true }),
    byHand('a'),
    limitOfOne,
    back('a'),
  ),
  'the repair of drift under a lowered limit': breaks([], ...twoMetered, limitOfOne, byHand('a'), back('a')),
  'a gate that opens for its agent': breaks([], startup(cast.STARTING), readyAgent, startup()),
  'a gate that opens with no agent': breaks([11], startup(cast.STARTING, cast.STRANDING), startup(cast.STRANDING)),
  'a node that is dropped from its batch while open': breaks([1], gated(GATE), batch('m,n'), gated(DETOUR), batch('m')),
  'as many taints as the limit allows': breaks([], ...faulty('a'), ...faulty('b')),
  'one more': breaks([12], ...faulty('a'), ...faulty('b'), ...faulty('c')),
  'the removal of a reserved taint': breaks([9], edge(NOT_READY), edge()),
};
