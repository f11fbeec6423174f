// A namespace's annotations can give its pods a node selector and tolerations, but only if the API server runs the
// admission plugin that reads them. No API tells whether it does, so the workload's own pods have to show it.
import { DEFAULT_TOLERATIONS, type Namespace, type Node } from '../../api/node.ts';
import { textOf } from '../../api/taints.ts';
import { type Pod, type Workload, revisionOf } from '../../api/workload.ts';
import { selects } from './selectors.ts';

/** Undefined if there is no pod to tell by. A pod that lacks it may be older than the annotation. */
function showsInPods(pods: readonly Pod[], hasIt: (pod: Pod) => boolean): boolean | undefined {
  return pods.length === 0 ? undefined : pods.some(hasIt);
}

/** The template, with the node selector that its namespace imposes. `pods` were made from it. */
export function withImposedSelector<W extends Workload>(
  template: W,
  pods: readonly Pod[],
  { imposedSelector }: Namespace,
): W {
  if (!imposedSelector) return template;
  // A pod of an older template may have had that selector of its own.
  const isCurrent = (pod: Pod): boolean => template.kind === 'Pod' || revisionOf(pod) === revisionOf(template);
  const isEnforced = showsInPods(
    pods,
    (pod) => isCurrent(pod) && selects({ matchLabels: imposedSelector.labels }, pod.nodeSelector),
  );
  return { ...template, imposed: { ...imposedSelector, isEnforced } };
}

/** Says so if the namespace's selector would rule the node out, and no pod shows that the cluster enforces it. */
export function doubtAbout({ imposed, namespace }: Workload, { labels }: Pick<Node, 'labels'>): string | undefined {
  if (!imposed || imposed.isEnforced || selects({ matchLabels: imposed.labels }, labels)) return undefined;
  return (
    `the annotation ${imposed.annotation} on namespace ${namespace} rules the node out if the cluster enforces it, ` +
    'which cannot be known until a pod of the workload has that selector'
  );
}

/**
 * The template, with its namespace's default tolerations if its pods get them, and what a person should know of that.
 * They are of no use to a DaemonSet, whose controller chooses nodes from the template.
 */
export function withDefaultTolerations<W extends Workload>(
  template: W,
  pods: readonly Pod[],
  { name, defaultTolerations }: Namespace,
): { workload: W; note?: string } {
  if (defaultTolerations.length === 0) return { workload: template };
  const source = `The annotation ${DEFAULT_TOLERATIONS} on namespace ${name}`;
  if (template.kind === 'DaemonSet')
    return {
      workload: template,
      note: `${source} does not help a DaemonSet, whose controller reads only the template.`,
    };
  const texts = defaultTolerations.map(textOf);
  const isEnforced = showsInPods(pods, ({ tolerations }) =>
    texts.every((text) => tolerations.some((one) => textOf(one) === text)),
  );
  if (isEnforced === false)
    return { workload: template, note: `${source} is not counted, as none of its pods has those tolerations.` };
  return {
    workload: { ...template, tolerations: [...template.tolerations, ...defaultTolerations] },
    note: `${source} gives its pods ${texts.join(', ')}${isEnforced ? '' : ', if the cluster enforces it, which cannot be known until it has a pod'}.`,
  };
}
