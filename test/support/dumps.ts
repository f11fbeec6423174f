// The commands, on objects that are saved as kubectl would print them.
import { versionOf } from './api.ts';
import { folderWith, quickly } from './cli.ts';
import { withMeta } from './decide.ts';
import { pod } from './objects.ts';

export function saved(objects) {
  const items = objects.map((object) => ({ apiVersion: versionOf(object.kind), ...object }));
  return folderWith({ 'all.json': JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
}

export const planOf = (files, state, flags = '', format = 'json') =>
  quickly(`plan -f ${saved(files)} --state ${saved(state)} ${format === 'text' ? '' : `-o ${format} `}${flags}`.trim());

export const auditOf = (state, flags = '') => quickly(`audit --state ${saved(state)} ${flags}`.trim());

/** The pods of a workload in the namespace `a`, one for each item of `nodes`. An undefined node leaves the pod Pending. */
export function podsOf(kind, name, nodes, { labels, apiVersion = 'apps/v1', ...spec } = {}) {
  const ownerReferences = [{ apiVersion, kind, name, controller: true }];
  return nodes.map((nodeName, i) =>
    withMeta(pod('a', `${name}-${i}`, { labels: labels ?? { app: name }, nodeName, ...spec }), { ownerReferences }),
  );
}
