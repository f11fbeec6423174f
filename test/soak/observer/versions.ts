// Which versions of each policy a reconciler may still be acting on.

/** How long a write that was decided on an older version may take to be stored. */
const IN_FLIGHT_MS = 1000;

export class Versions {
  /** By name, oldest first. A version with no `spec` stands for a policy that is absent or being deleted. */
  #byName = new Map();

  note(after, before, at) {
    const { name, uid, generation, deletionTimestamp } = (after ?? before).metadata;
    if (!this.#byName.has(name)) this.#byName.set(name, [{}]);
    const versions = this.#byName.get(name);
    const id = `${uid} ${generation}`;
    if (versions.at(-1).id !== id) versions.push({ id, spec: deletionTimestamp ? undefined : after?.spec });
    // A status, or the end of a deletion, shows that the leader has seen that version.
    const seen = after ? `${uid} ${after.status?.observedGeneration}` : id;
    const index = versions.findIndex((version) => version.id === seen);
    for (const version of versions.slice(0, Math.max(index, 0))) version.endedAt ??= at;
  }

  /** For each policy, the specs that may be in force. */
  at(now) {
    const isLive = ({ endedAt = Infinity }) => now - endedAt < IN_FLIGHT_MS;
    return [...this.#byName.values()].map((versions) => versions.filter(isLive).map(({ spec }) => spec));
  }
}
