// The proof that the guard sees a batch's marker.
//
// A lift is conditional on a version of the node that was known before the proof. If another leader has closed the
// batch since, it has changed each node first, so the lift fails and cannot open a node that has no guard.
import type { Marker } from '../../../shared/api/marker.ts';
import type { Node } from '../../../shared/api/node.ts';
import type { Context } from '../../context.ts';
import { isGuardLive } from './markers.ts';

/** The guard could be uninstalled in the middle of a batch, so a proof is good for this long. */
export const PROOF_LIFETIME_MS = 500;

export class Proof {
  readonly #context: Context;
  readonly #marker: Marker;
  #proven = { at: -Infinity, versions: new Map<string, string | undefined>() };
  #renewal: Promise<boolean> | undefined;

  constructor(context: Context, marker: Marker) {
    this.#context = context;
    this.#marker = marker;
  }

  holdsFor({ name, resourceVersion }: Node): boolean {
    const { at, versions } = this.#proven;
    return versions.get(name) === resourceVersion && this.#context.clock.now() - at < PROOF_LIFETIME_MS;
  }

  /** Proves the guard again, unless the proof holds for the node as it is now. Returns whether the guard is live. */
  renewFor(name: string): Promise<boolean> {
    const node = this.#context.caches.nodes.store.get(name);
    if (node && this.holdsFor(node)) return Promise.resolve(true);
    return (this.#renewal ??= this.#prove().finally(() => (this.#renewal = undefined)));
  }

  async #prove(): Promise<boolean> {
    const { client, caches, clock } = this.#context;
    const versions = new Map(this.#marker.nodes.map((name) => [name, caches.nodes.store.get(name)?.resourceVersion]));
    const isLive = await isGuardLive(client, this.#marker);
    this.#proven = { at: isLive ? clock.now() : -Infinity, versions };
    return isLive;
  }
}
