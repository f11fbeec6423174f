// Amounts of CPU, memory and other resources: what a pod requests, and what a node has to give.
import * as z from 'zod';
import { text } from './meta.ts';

/** By the resource's name. */
export type Amounts = Readonly<Record<string, number>>;

const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A Kubernetes quantity, such as `500m` or `2Gi`. An invalid quantity becomes NaN, which never exceeds a capacity. */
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

const resources = z.object({ requests: quantities, limits: quantities }).nullish();
const port = z.object({
  containerPort: z.number().nullish(),
  hostPort: z.number().nullish(),
  hostIP: text,
  protocol: text,
});
const container = z.object({ image: text, restartPolicy: text, resources, ports: z.array(port).nullish() });
type Container = z.output<typeof container>;

const containers = z.array(container).nullish();

/** The fields of a pod's spec that say what it takes up on a node. */
export const footprint = z.object({
  containers,
  initContainers: containers,
  resources,
  overhead: quantities,
});

export const isSidecar = ({ restartPolicy }: Container): boolean => restartPolicy === 'Always';

/**
 * What the scheduler reserves for a pod. A limit with no request stands for the request, as the API server fills that in
 * only when it creates the pod.
 */
export function requestsOf(spec: z.output<typeof footprint>): Amounts {
  const of = ({ resources }: Container): Amounts => toAmounts({ ...resources?.limits, ...resources?.requests });
  const inits = spec.initContainers ?? [];
  // An init container runs beside the sidecars that are listed before it.
  const phases = [
    [...(spec.containers ?? []), ...inits.filter(isSidecar)],
    ...inits.map((init, i) => [init, ...inits.slice(0, i).filter(isSidecar)]),
  ];
  const most = maxOf(phases.map((running) => sumOf(running.map(of))));
  const { limits, requests } = spec.resources ?? {};
  const total = { ...toAmounts(limits), ...most, ...toAmounts(requests) };
  return spec.overhead ? sumOf([total, toAmounts(spec.overhead)]) : total;
}

/** The largest amount of each resource. */
export function maxOf(all: readonly (Amounts | undefined)[]): Amounts {
  const most = new Map<string, number>();
  for (const [name, amount] of all.flatMap((one) => Object.entries(one ?? {})))
    most.set(name, Math.max(most.get(name) ?? 0, amount));
  return Object.fromEntries(most);
}
