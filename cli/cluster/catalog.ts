// Lists the volumes, RuntimeClasses and controllers that the model of the scheduler reads. What the caller may not list is left
// out, and the model then answers that it cannot tell.
import type { Catalog, Claim, RuntimeClass, Volume } from '../../shared/api/catalog.ts';
import type { Controller } from '../../shared/api/controller.ts';
import { type Meta, keyOf } from '../../shared/api/meta.ts';
import type { Inventory } from '../../shared/decide/advice/inventory.ts';
import { ownerKey } from '../../shared/decide/cluster/matching.ts';
import type { Client } from '../../shared/kube/client.ts';
import { CLAIMS, CONTROLLERS, RUNTIME_CLASSES, type Resource, VOLUMES, readAll } from '../../shared/kube/resources.ts';
import { listPods, unlessDenied } from './session.ts';

export function catalogOf(lists: {
  claims: Claim[];
  volumes: Volume[];
  runtimeClasses: RuntimeClass[];
  controllers: Controller[];
}): Catalog {
  const byKey = <T extends Meta>(objects: T[]): Map<string, T> => new Map(objects.map((one) => [keyOf(one), one]));
  return {
    claims: byKey(lists.claims),
    volumes: byKey(lists.volumes),
    runtimeClasses: byKey(lists.runtimeClasses),
    controllers: new Map(lists.controllers.map((one) => [ownerKey(one.template), one])),
  };
}

/** `namespace` narrows the claims, and the controllers if those are asked for. */
export async function readCatalog(
  client: Client,
  { namespace, withControllers }: { namespace?: string; withControllers?: true } = {},
): Promise<Catalog> {
  const all = async <T>(kind: Resource<T>, within?: string): Promise<T[]> =>
    (await readAll(client, kind, within).catch(unlessDenied)) ?? [];
  const [claims, volumes, runtimeClasses, ...controllers] = await Promise.all([
    all(CLAIMS, namespace),
    all(VOLUMES),
    all(RUNTIME_CLASSES),
    ...(withControllers ? Object.values(CONTROLLERS).map((kind) => all(kind, namespace)) : []),
  ]);
  return catalogOf({
    claims,
    volumes,
    runtimeClasses,
    controllers: controllers.flat().filter((one) => one !== undefined),
  });
}

export async function withEverything(client: Client, inventory: Inventory): Promise<Inventory> {
  const [pods, catalog] = await Promise.all([
    listPods(client, 'everywhere'),
    readCatalog(client, { withControllers: true }),
  ]);
  return { ...inventory, pods, podScope: 'everywhere', catalog };
}
