// A stand-in for an operator: it watches its workload, and writes its own version whenever the template differs.
import { isDeepStrictEqual } from 'node:util';
import { hasStatus } from '../../shared/kube/api-error.ts';

/** `by` is 'update', which also replaces the annotations, or 'apply', for server-side apply. */
export async function startOperator(cluster, desired, by) {
  const { api, mirror } = cluster;
  await mirror.follow(desired.kind);
  const { tolerations, affinity } = desired.spec.template.spec;
  const operator = {
    reverts: 0,
    errors: [],
    /** Writes its own version, and returns what was stored. */
    async revert() {
      const stored = await (by === 'apply'
        ? api.apply(withOwnList(desired), 'operator')
        : api.update(desired, (current) => {
            Object.assign(current.spec.template.spec, { tolerations, affinity });
            const annotations = Object.entries(current.metadata.annotations ?? {});
            current.metadata.annotations = Object.fromEntries(
              annotations.filter(([key]) => !key.startsWith('taintkeeper')),
            );
          }));
      operator.reverts += 1;
      return stored;
    },
    /**
     * The object before and after a revert. The API server sorts managedFields by time, so the first revert after the
     * controller has written the status can store the two managers in another order. That one is passed over.
     */
    async revertAlone() {
      const [before, after] = [await api.get(desired), await operator.revert()];
      const ofController = ({ status, metadata }) => [status, metadata.managedFields.map(({ manager }) => manager)];
      return isDeepStrictEqual(ofController(before), ofController(after)) ? [before, after] : operator.revertAlone();
    },
    stop: () => mirror.off(desired.kind, onChange),
  };

  function onChange(current) {
    if (current?.metadata.uid !== created.metadata.uid) return;
    const { spec } = current.spec.template;
    if (isDeepStrictEqual([spec.tolerations, spec.affinity], [tolerations, affinity])) return;
    operator.revert().catch((error) => hasStatus(error, 404) || operator.errors.push(error));
  }

  const created = await (by === 'apply' ? api.apply(withOwnList(desired), 'operator') : api.create(desired));
  mirror.on(desired.kind, onChange);
  return operator;
}

/** An applier reverts only fields that it owns, and it owns only those that it sends. */
function withOwnList(desired) {
  const copy = structuredClone(desired);
  copy.spec.template.spec.tolerations ??= [];
  return copy;
}
