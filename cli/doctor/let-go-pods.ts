// Whether a run of `relocate` has left a pod without its ReplicaSet. Nothing would ever update or replace that pod.
import { readLetGo } from '../../shared/api/let-go.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { shellWord } from '../../shared/api/shell-word.ts';
import type { Client } from '../../shared/kube/client.ts';
import { LET_GO_PODS, readAll } from '../../shared/kube/resources.ts';
import { type Finding, failed } from './finding.ts';

export async function checkLetGoPods(client: Client): Promise<Finding[]> {
  return (await readAll(client, LET_GO_PODS)).flatMap((pod) => {
    const record = pod.deleting ? undefined : readLetGo(pod);
    const message = `pod ${keyOf(pod)} has been let go from ReplicaSet ${record?.replicaSet}; unless relocate is still running, it was killed`;
    return record ? failed(message, `taintkeeper relocate ${shellWord(record.policy)}`) : [];
  });
}
