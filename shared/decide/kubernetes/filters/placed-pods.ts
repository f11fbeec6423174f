// Which pods are on which nodes. A forecast places every pod of a cluster in turn, so no filter may count all pods anew for
// each one. Every change is instead added to a log, and a filter follows the part of the log that concerns it.
import type { PodTerm } from '../../../api/constraints.ts';
import type { Labels } from '../../../api/meta.ts';
import type { Node } from '../../../api/node.ts';
import type { Workload } from '../../../api/workload.ts';
import type { Selector } from '../selectors.ts';
import { type Usage, addUsage } from './resources.ts';

/** A pod that has come to a node, or has left it. */
export interface Change {
  pod: Workload;
  node: Node;
  sign: 1 | -1;
}

class Log<T> {
  readonly #keysOf: (item: T) => string[];
  readonly #items: T[] = [];
  readonly #byKey = new Map<string, T[]>();
  #filed = 0;

  constructor(keysOf: (item: T) => string[]) {
    this.#keysOf = keysOf;
  }

  add(item: T): void {
    this.#items.push(item);
  }

  /** Returns a function that hands `take` the items under those keys that it has not had yet. */
  follow(keys: () => string[], take: (item: T) => void): () => void {
    let cursors: { key: string; at: number }[] | undefined;
    let seen = 0;
    return () => {
      if (seen === this.#items.length) return;
      seen = this.#items.length;
      this.#file();
      for (const cursor of (cursors ??= keys().map((key) => ({ key, at: 0 })))) {
        const items = this.#byKey.get(cursor.key) ?? [];
        for (const item of items.slice(cursor.at)) take(item);
        cursor.at = items.length;
      }
    };
  }

  #file(): void {
    for (const item of this.#items.slice(this.#filed))
      for (const key of this.#keysOf(item)) {
        const items = this.#byKey.get(key);
        if (items) items.push(item);
        else this.#byKey.set(key, [item]);
      }
    this.#filed = this.#items.length;
  }
}

const ANY = '*';

/** A pod that a term selects has exactly one of its keys among the term's keys. */
const keysOfPod = (namespace: string, labels: Labels): string[] => [
  ANY,
  ...[ANY, ...Object.entries(labels).map((pair) => pair.join('='))].map((label) => `${namespace} ${label}`),
];

function keysOfTerm({ selector, namespaces, namespaceSelector }: Scope, owner: Workload): string[] {
  if (namespaceSelector) return [ANY];
  const [pair] = Object.entries(selector?.matchLabels ?? {});
  const oneOf = selector?.matchExpressions?.find(({ operator }) => operator === 'In');
  const labels = pair ? [pair.join('=')] : (oneOf?.values?.map((value) => `${oneOf.key}=${value}`) ?? [ANY]);
  const keys = (namespaces?.length ? namespaces : [owner.namespace]).flatMap((name) =>
    labels.map((label) => `${name} ${label}`),
  );
  return [...new Set(keys)];
}

type Scope = { selector: Selector | undefined } & Partial<Pick<PodTerm, 'namespaces' | 'namespaceSelector'>>;

export class PlacedPods {
  readonly #nodes = new Map<Node, { pods: Workload[]; usage: Usage }>();
  readonly #pods = new Log<Change>(({ pod }) => keysOfPod(pod.namespace, pod.labels));
  readonly #repelling = new Log<Change & { term: PodTerm }>(({ pod, term }) => keysOfTerm(term, pod));

  on(node: Node): { pods: Workload[]; usage: Usage } {
    let load = this.#nodes.get(node);
    if (!load) this.#nodes.set(node, (load = { pods: [], usage: new Map() }));
    return load;
  }

  note(change: Change): void {
    const { pod, node, sign } = change;
    const { pods, usage } = this.on(node);
    if (sign === 1) pods.push(pod);
    else if (pods.includes(pod)) pods.splice(pods.indexOf(pod), 1);
    else return;
    addUsage(usage, pod, sign);
    this.#pods.add(change);
    for (const term of pod.constraints.antiAffinity ?? []) this.#repelling.add({ ...change, term });
  }

  /** Follows the pods that a term of `owner` may select. */
  followSelected(term: Scope, owner: Workload, take: (change: Change) => void): () => void {
    return this.#pods.follow(() => keysOfTerm(term, owner), take);
  }

  /** Follows the anti-affinity terms that may select this pod. */
  followRepelling({ namespace, labels }: Workload, take: (change: Change & { term: PodTerm }) => void): () => void {
    return this.#repelling.follow(() => keysOfPod(namespace, labels), take);
  }
}

/** A count for each domain that has any pods. */
export function countIn(counts: Map<string, number>, domain: string | undefined, sign: number): void {
  if (domain === undefined) return;
  const count = (counts.get(domain) ?? 0) + sign;
  if (count > 0) counts.set(domain, count);
  else counts.delete(domain);
}
