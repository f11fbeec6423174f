// The API server gives a new pod the node selector, the tolerations and the overhead of its RuntimeClass, before any webhook
// sees the pod. A template has none of them.
import { sumOf } from '../../../api/amounts.ts';
import type { Catalog } from '../../../api/catalog.ts';
import type { Workload } from '../../../api/workload.ts';

export function withRuntimeClass<W extends Workload>(template: W, { runtimeClasses }: Catalog): W {
  const { runtimeClass, ...constraints } = template.constraints;
  const found = runtimeClasses.get(runtimeClass ?? '');
  if (!found) return template;
  return {
    ...template,
    constraints,
    nodeSelector: { ...template.nodeSelector, ...found.nodeSelector },
    tolerations: [...template.tolerations, ...found.tolerations],
    requests: sumOf([template.requests, found.overhead]),
  };
}
