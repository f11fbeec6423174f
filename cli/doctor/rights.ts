// Whether the servers' accounts may do what the chart grants them.
import * as z from 'zod';
import type { Client } from '../../shared/kube/client.ts';
import { create } from '../../shared/kube/requests.ts';
import { pathOf } from '../../shared/kube/resources.ts';
import { sample } from '../output/page.ts';
import { type Finding, REAPPLY, failed, ok } from './finding.ts';
import ROLES from './roles.json' with { type: 'json' };

const review = z.object({ status: z.object({ allowed: z.boolean() }) });

export async function checkRights(client: Client, namespace: string): Promise<Finding[]> {
  const denied = new Map<string, string[]>();
  for (const { account, isNamespaced, group, resource: path, name, verbs } of ROLES) {
    const [resource, subresource] = path.split('/');
    const user = `system:serviceaccount:${namespace}:${account}`;
    const refusals = await Promise.all(
      verbs.map(async (verb) => {
        const resourceAttributes = { verb, group, resource, subresource, name, ...(isNamespaced && { namespace }) };
        const reviews = pathOf('authorization.k8s.io/v1', 'subjectaccessreviews');
        const { status } = review.parse(await create(client, reviews, { spec: { user, resourceAttributes } }));
        return status.allowed ? [] : `${verb} ${path}`;
      }),
    );
    denied.set(account, [...(denied.get(account) ?? []), ...refusals.flat()]);
  }
  return [...denied].map(([account, rights]) =>
    rights.length > 0 ? failed(`${account} may not ${sample(rights)}`, REAPPLY) : ok(`${account} has its rights`),
  );
}
