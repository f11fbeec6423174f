// Amounts of CPU, memory and other resources: what a pod requests, and what a node has to give.
import * as z from 'zod';

/** By the resource's name. */
export type Amounts = Readonly<Record<string, number>>;

const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A Kubernetes quantity, such as `500m` or `2Gi`. What is none gives NaN, which is never found to be too much. */
function toNumber(quantity: string | number): number {
  const [, digits, suffix = ''] = /^(.*?[\d.])([numkMGTPE]|[KMGTPE]i)?$/.exec(String(quantity)) ?? [];
  return (
    Number(digits) *
    (BINARY.includes(suffix) ? 1024 ** (BINARY.indexOf(suffix) + 1) : 1000 ** (DECIMAL.indexOf(suffix) - 3))
  );
}

export const quantities = z.record(z.string(), z.union([z.string(), z.number()])).nullish();

export function toAmounts(list: z.output<typeof quantities>): Amounts {
  return Object.fromEntries(Object.entries(list ?? {}).map(([name, quantity]) => [name, toNumber(quantity)]));
}

export function sumOf(all: readonly Amounts[]): Amounts {
  const sum = new Map<string, number>();
  for (const [name, amount] of all.flatMap((one) => Object.entries(one))) sum.set(name, (sum.get(name) ?? 0) + amount);
  return Object.fromEntries(sum);
}

export const containers = z
  .array(
    z.object({
      image: z.string().nullish(),
      resources: z.object({ requests: quantities, limits: quantities }).nullish(),
    }),
  )
  .nullish();

/**
 * The least that the scheduler will reserve for a pod. It may count more, for sidecars and overhead. A limit with no
 * request stands for the request, as the API server fills that in only when it creates the pod.
 */
export function leastRequests(
  spec: Partial<Record<'containers' | 'initContainers', z.output<typeof containers>>>,
): Amounts {
  const each = (list: z.output<typeof containers>): Amounts[] =>
    (list ?? []).map(({ resources }) => toAmounts({ ...resources?.limits, ...resources?.requests }));
  const most = new Map(Object.entries(sumOf(each(spec.containers))));
  for (const [name, amount] of each(spec.initContainers).flatMap((one) => Object.entries(one))) {
    most.set(name, Math.max(most.get(name) ?? 0, amount));
  }
  return Object.fromEntries(most);
}
