// What follows a repair of drift: noticing a controller that keeps causing it, and finding the pods that got in
// meanwhile.
import { compareText, keyOf } from '../../shared/api/meta.ts';
import type { Node } from '../../shared/api/node.ts';
import { MAX_SAMPLES } from '../../shared/api/policy/status.ts';
import { parseTaintText } from '../../shared/api/taints.ts';
import { type Exposure, intrudersDuring } from '../../shared/decide/nodes/drift.ts';
import { type NodeChange, isOn } from '../../shared/decide/nodes/ownership.ts';
import { REPEATED_REMOVALS, Runs, nodeFightMessage, suspectOf } from '../../shared/decide/status/fights.ts';
import type { WorkQueue } from '../../shared/kube/queue.ts';
import { listPodsOn } from '../../shared/kube/resources.ts';
import { timestamp } from '../../shared/time.ts';
import { type Context, makeQueue, nodeEvent, policyEvent } from '../context.ts';

/** A running leader sees a change to a node within this time, even if its watch has to be restarted first. */
const NOTICE_MS = 60_000;

interface Inquiry extends Exposure {
  node: Node;
  policies: string[];
  repairedAt: string;
}

export class DriftAftermath {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #repairs = new Runs(REPEATED_REMOVALS);
  /** By node. Repairs that follow each other closely share one inquiry. */
  readonly #inquiries = new Map<string, Inquiry>();
  /** By node: the uids of the intruders that have been reported. */
  readonly #reported = new Map<string, string[]>();

  constructor(context: Context) {
    this.#context = context;
    this.#queue = makeQueue(context, 'intruders', { concurrency: 2, handle: (name) => this.#inquire(name) });
  }

  /** Takes note of a write. `node` is the version before it, and `settled` the one before that, if this leader saw it. */
  written(node: Node, changes: readonly NodeChange[], drift: readonly NodeChange[], settled: Node | undefined): void {
    const { caches, clock, observed, disarmDelaySeconds } = this.#context;
    const recently = timestamp(new Date(clock.date().getTime() - NOTICE_MS));
    // A provisioner can also fight the other way, by adding a gate's taint again each time that the gate removes it.
    const readded = changes.filter(
      (change) => change.action === 'remove' && settled?.uid === node.uid && !isOn(settled, change),
    );
    const undone = drift.length > 0 ? drift : readded;
    const policies = undone.map(({ policy }) => policy);
    const fightUntil = undone.length > 0 ? this.#repairs.count(node.uid, clock.now()).fightUntil : undefined;
    if (fightUntil !== undefined) {
      const message = nodeFightMessage(suspectOf(node, recently) ?? 'a controller', undone);
      const uids = policies.flatMap((name) => caches.cluster.policies.get(name)?.uid ?? []);
      observed.fights.noteNode(node, { policies: uids, message, until: fightUntil });
    }

    const taints = drift.flatMap(({ field, text }) => (field === 'taints' ? (parseTaintText(text) ?? []) : []));
    if (taints.length === 0) return;
    // The taints were there after our last write, and not before the node or the policy existed.
    const born = policies.map((name) => caches.cluster.policies.get(name)?.created ?? '').sort(compareText)[0];
    const bounds = [node.created, born, node.writtenAt, settled?.writtenAt, settled && recently];
    const since = bounds.map((time) => time ?? '').reduce((a, b) => (a > b ? a : b));
    const repairedAt = timestamp(clock.date());
    const earlier = this.#inquiries.get(node.name);
    const inquiry = earlier ?? {
      since,
      resourceVersion: node.resourceVersion,
      wasSeen: settled?.uid === node.uid,
      node,
      repairedAt,
      taints: [],
      policies: [],
    };
    this.#inquiries.set(node.name, {
      ...inquiry,
      taints: [...inquiry.taints, ...taints],
      policies: [...new Set([...inquiry.policies, ...policies])],
    });
    // As after a window, the scheduler may bind a pod a little after the taint is back.
    this.#queue.addAfter(node.name, disarmDelaySeconds * 1000);
  }

  forget(node: string): void {
    this.#reported.delete(node);
  }

  async #inquire(name: string): Promise<void> {
    const { client, caches, observed, log, metrics } = this.#context;
    const pods = await listPodsOn(client, name, 'cached');
    const inquiry = this.#inquiries.get(name);
    this.#inquiries.delete(name);
    if (!inquiry) return;
    const reported = (this.#reported.get(name) ?? []).filter((uid) => pods.some((pod) => pod.uid === uid));
    const found = intrudersDuring(inquiry, pods, caches.cluster).filter(({ uid }) => !reported.includes(uid));
    if (found.length === 0) return;
    this.#reported.set(name, [...reported, ...found.map(({ uid }) => uid)]);

    const intruders = found.map(keyOf).sort();
    metrics.intruders.inc(found.length);
    log.error({ node: name, pods: intruders }, 'pods got onto a node while a taint was removed');
    const note = `got onto ${name} while someone had removed its taint: ${intruders.join(', ')}`;
    nodeEvent(this.#context, inquiry.node, 'Intruder', note);
    for (const policy of inquiry.policies) {
      policyEvent(this.#context, policy, 'Intruder', note);
      const uid = caches.policies.store.get(policy)?.uid;
      if (uid)
        observed.lastIntrusions.set(uid, {
          node: name,
          repairedAt: inquiry.repairedAt,
          intruders: intruders.slice(0, MAX_SAMPLES),
        });
    }
  }
}
