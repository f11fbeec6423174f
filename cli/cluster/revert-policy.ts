// The MutatingAdmissionPolicy that undoes reverts inside the API server. Not every cluster serves that kind.
import * as z from 'zod';
import { REVERT_POLICY } from '../../shared/api/names.ts';
import type { Client } from '../../shared/kube/client.ts';
import { get } from '../../shared/kube/requests.ts';
import { ADMISSION, pathOf } from '../../shared/kube/resources.ts';

/** The binding comes first, as that is the order in which to remove them. */
const PLURALS = ['mutatingadmissionpolicybindings', 'mutatingadmissionpolicies'];
const discovery = z.object({ resources: z.array(z.object({ name: z.string() })) }).optional();

/** The apiVersion under which the cluster serves MutatingAdmissionPolicy, if it does. */
export async function mutatingPolicyVersion(client: Client): Promise<string | undefined> {
  for (const apiVersion of [ADMISSION, `${ADMISSION}beta1`]) {
    const served = discovery.parse(await get(client, `/apis/${apiVersion}`))?.resources ?? [];
    if (served.some(({ name }) => PLURALS.includes(name))) return apiVersion;
  }
  return undefined;
}

/** The paths of those of its two objects that exist. Undefined if the cluster does not serve them. */
export async function findRevertPolicy(client: Client): Promise<{ paths: string[]; isWhole: boolean } | undefined> {
  const apiVersion = await mutatingPolicyVersion(client);
  if (!apiVersion) return undefined;
  const all = PLURALS.map((plural) => pathOf(apiVersion, plural, { name: REVERT_POLICY }));
  const found = await Promise.all(all.map((path) => get(client, path)));
  return { paths: all.filter((_, i) => found[i]), isWhole: found.every(Boolean) };
}
