// Promise 16: an exclusive pool admits only what its policy lists.
import { STEERED } from '../../support/objects.ts';
import { PROWLERS, RESERVED_NODES, scanner, tenant } from '../cast.ts';
import { appOf } from './reading.ts';

export function exclusiveRules({ report, figures }) {
  const isSteered = (object) => object?.metadata.annotations?.[STEERED] !== undefined;
  return {
    Pod(after, before) {
      if (!after) return;
      const { name, namespace } = after.metadata;
      const isTenant = namespace === tenant.metadata.namespace && appOf(after) === tenant.metadata.name;
      if (!before && isSteered(after)) {
        figures.steeredAway += 1;
        if (isTenant || !PROWLERS.includes(namespace))
          report(16, `${namespace}/${name} was steered away for no reason`);
      }
      if (!RESERVED_NODES.includes(after.spec.nodeName) || before?.spec.nodeName) return;
      if (isTenant) figures.tenantsAdmitted += 1;
      else report(16, `${namespace}/${name} got onto ${after.spec.nodeName}`);
    },

    DaemonSet(after) {
      if (after?.metadata.name === scanner.metadata.name && !after.spec.template.spec.affinity)
        report(16, `${after.metadata.name} lost the affinity that keeps it out`);
    },
  };
}
