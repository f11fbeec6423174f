// Random taints, tolerations and selectors, from so few names that they often meet.
import fc from 'fast-check';

/** Fixed, so that a run repeats. Set the variable to explore. */
export const SEED = Number(process.env.TAINTKEEPER_TEST_SEED ?? 1);

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const key = fc.constantFrom('a', 'example.com/b', 'constructor');
const value = fc.constantFrom('x', 'y', '');
const effect = fc.constantFrom('NoSchedule', 'NoExecute', 'PreferNoSchedule');
const plain = (arbitrary) => arbitrary.map((made) => JSON.parse(JSON.stringify(made)));

/** As the API server stores it: with no empty value. */
export const taint = plain(fc.record({ key, value: value.map((text) => text || undefined), effect }));

export const taints = (constraints, one = taint) =>
  fc.uniqueArray(one, { maxLength: 3, selector: ({ key, effect }) => key + effect, ...constraints });

export const toleration = plain(
  fc.oneof(
    fc.record({ key, operator: maybe(fc.constant('Equal')), value, effect: maybe(effect) }),
    fc.record({ key, operator: fc.constant('Exists'), effect: maybe(effect) }),
    fc.record({ operator: fc.constant('Exists'), effect: maybe(effect) }),
  ),
);

const labelValue = fc.constantFrom('1', '7', '007', 'x', '');

export const labels = (maxKeys = 3) => plain(fc.dictionary(key, labelValue, { maxKeys }));

export const requirement = fc.oneof(
  fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.array(labelValue, { minLength: 1, maxLength: 3 }),
  }),
  fc.record({ key, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
  fc.record({ key, operator: fc.constantFrom('Gt', 'Lt'), values: fc.constantFrom(['1'], ['5'], ['7']) }),
);

/** A policy's `nodeSelector`. */
export const selector = plain(
  fc.oneof(
    fc.record({ matchLabels: fc.dictionary(key, labelValue, { minKeys: 1, maxKeys: 1 }) }),
    fc.record({
      matchExpressions: fc.array(
        requirement.filter(({ operator }) => !['Gt', 'Lt'].includes(operator)),
        { minLength: 1, maxLength: 2 },
      ),
    }),
  ),
);

/** The fields of a pod's spec that say where it may go. */
export function placement(nodeNames) {
  const byName = fc.record({
    key: fc.constant('metadata.name'),
    operator: fc.constantFrom('In', 'NotIn'),
    values: fc.tuple(fc.constantFrom(...nodeNames)),
  });
  const term = fc.record({
    matchExpressions: fc.array(requirement, { maxLength: 2 }),
    matchFields: maybe(fc.array(byName, { maxLength: 1 })),
  });
  const affinity = fc.array(term, { minLength: 1, maxLength: 3 }).map((nodeSelectorTerms) => ({
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  }));
  return plain(
    fc.record({
      tolerations: fc.array(toleration, { maxLength: 4 }),
      nodeSelector: maybe(labels(1)),
      affinity: maybe(affinity),
      hostNetwork: fc.boolean(),
    }),
  );
}
