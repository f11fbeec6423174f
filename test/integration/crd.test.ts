import t from 'tap';
import { parsePolicy } from '../../shared/api/policy/policy.ts';
import { DRY_RUN } from '../../shared/kube/requests.ts';
import * as o from '../support/objects.ts';
import { ACCEPTED, REFUSED } from '../support/policy-cases.ts';
import { install } from '../support/servers.ts';
import { clusterFor } from '../support/setup.ts';

const cluster = await clusterFor(t, { controllers: false });
const { api } = cluster;
await install(cluster);

const policyOf = (spec) => JSON.parse(JSON.stringify({ ...o.policy('case'), spec }));

await t.test('the API server and the schema accept the same policies, and fill in the same defaults', async (t) => {
  for (const [sentence, spec] of Object.entries(ACCEPTED)) {
    const stored = parsePolicy(await api.create(policyOf(spec), DRY_RUN));
    const { uid, created, generation, status, resourceVersion } = stored;
    t.equal(stored.invalid, undefined, sentence);
    t.same({ ...parsePolicy(policyOf(spec)), uid, created, generation, status, resourceVersion }, stored);
  }
});

await t.test('both refuse the same policies, and name the field', async (t) => {
  for (const [sentence, [spec, field]] of Object.entries(REFUSED)) {
    const error = await api.create(policyOf(spec), DRY_RUN).then(
      () => undefined,
      (error) => error,
    );
    t.match(error, { status: 422, message: `${field}:` }, `the API server refuses ${sentence}`);
    t.match(parsePolicy(policyOf(spec)).invalid, `${field}:`, `the schema refuses ${sentence}`);
  }
});

await t.test('a dry run can go live, and never back', async (t) => {
  const policy = await api.create(o.policy('staged', { mode: 'DryRun' }));
  await api.patch(policy, { spec: { mode: 'Enforce' } });
  await t.rejects(api.patch(policy, { spec: { mode: 'DryRun' } }), /spec\.mode.*cannot go back/);
});

await t.test('a policy that nothing has reconciled does not look current', async (t) => {
  const policy = await api.create(o.policy('new'));
  t.equal((await api.get(policy)).status.observedGeneration, -1);
});
