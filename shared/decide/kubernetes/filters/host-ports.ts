// Two pods on one node cannot listen on the same port of that node.
import type { HostPort } from '../../../api/constraints.ts';
import type { Workload } from '../../../api/workload.ts';
import type { Check } from './filter.ts';
import type { PlacedPods } from './placed-pods.ts';

const clash = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port && a.protocol === b.protocol && (!a.address || !b.address || a.address === b.address);

export function hostPorts({ constraints: { hostPorts: wanted } }: Workload, placed: PlacedPods): Check | undefined {
  if (!wanted) return undefined;
  return (node) => {
    const isTaken = (port: HostPort): boolean =>
      placed.on(node).pods.some(({ constraints }) => constraints.hostPorts?.some((other) => clash(port, other)));
    const taken = wanted.find(isTaken);
    return taken && { filter: 'HostPorts', reason: `another pod on host port ${taken.port}` };
  };
}
