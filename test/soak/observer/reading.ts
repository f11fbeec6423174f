// The observer's own reading of objects. It shares none with taintkeeper, so that a mistake there is not repeated here.
import { WINDOW, conditionOf } from '../../support/objects.ts';

export const taintsOf = (node) => node.spec.taints ?? [];
export const isOpen = (node) => taintsOf(node).some(({ key }) => key === WINDOW);
export const allTolerations = ({ spec }) => (spec.template?.spec ?? spec).tolerations ?? [];
export const isReady = (pod) => conditionOf(pod, 'Ready')?.status === 'True';
export const nodesOfMarker = ({ metadata }) =>
  metadata.annotations?.['taintkeeper.dev/nodes']?.split(',') ?? [metadata.name];
export const hasLabels = ({ metadata }, labels = {}) =>
  Object.entries(labels).every(([key, value]) => metadata.labels?.[key] === value);
export const appOf = ({ metadata }) => metadata.labels?.app;

export function tolerates(workload, taint) {
  return allTolerations(workload).some(
    ({ key, operator, value, effect }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === 'Exists' || (value ?? '') === (taint.value ?? '')),
  );
}

/** The cluster as it was at one version. */
export class World {
  #kinds = new Map();

  #of(kind) {
    if (!this.#kinds.has(kind)) this.#kinds.set(kind, new Map());
    return this.#kinds.get(kind);
  }

  all(kind) {
    return [...this.#of(kind).values()];
  }

  get(kind, name, namespace = '') {
    return this.#of(kind).get(`${namespace}/${name}`);
  }

  /** Returns the version before. */
  apply({ object, isDeletion }) {
    const objects = this.#of(object.kind);
    const key = `${object.metadata.namespace ?? ''}/${object.metadata.name}`;
    const before = objects.get(key);
    if (isDeletion) objects.delete(key);
    else objects.set(key, object);
    return before;
  }

  podsOn(node) {
    return this.all('Pod').filter(({ spec, metadata }) => spec.nodeName === node && !metadata.deletionTimestamp);
  }
}
