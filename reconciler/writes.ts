// How each action is sent to the API server, by the reconciler and by `cleanup`. Tolerations are in `workloads/`.
import { POLICY_FINALIZER } from '../shared/api/names.ts';
import type { Node } from '../shared/api/node.ts';
import type { StoredPolicy } from '../shared/api/policy/policy.ts';
import type { SetFinalizer, UpdateNode } from '../shared/decide/actions/actions.ts';
import { nodePatch } from '../shared/decide/nodes/update.ts';
import type { Client } from '../shared/kube/client.ts';
import { OUR_WRITE, type Options, ifFound, mergePatch } from '../shared/kube/requests.ts';
import { NODES, POLICIES } from '../shared/kube/resources.ts';

/** Returns the node afterwards, or undefined if it is gone. The write fails with 409 if the node has changed since. */
export async function updateNode(
  client: Client,
  { target, desired }: UpdateNode,
  options?: Options,
): Promise<Node | undefined> {
  // A cache moves a node's version on in place, so it is read before the answer can arrive.
  const { resourceVersion } = target;
  const query = { ...options?.query, ...OUR_WRITE.query };
  const raw = await ifFound(
    mergePatch(client, NODES.path(target), nodePatch(target, desired) ?? {}, { ...options, query }),
  );
  const after = raw === undefined ? undefined : NODES.parse(raw);
  if (after?.resourceVersion === resourceVersion) throw new Error('an admission webhook undid the change');
  return after;
}

/** Returns the policy afterwards, or undefined if it is gone. */
export async function setFinalizer(
  client: Client,
  { target, isPresent }: SetFinalizer,
): Promise<StoredPolicy | undefined> {
  const others = target.finalizers.filter((finalizer) => finalizer !== POLICY_FINALIZER);
  const finalizers = isPresent ? [...others, POLICY_FINALIZER] : others;
  const metadata = { resourceVersion: target.resourceVersion, finalizers };
  const raw = await ifFound(mergePatch(client, POLICIES.path(target), { metadata }));
  return raw === undefined ? undefined : POLICIES.parse(raw);
}
