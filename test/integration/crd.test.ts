import { readFileSync } from 'node:fs';
import t from 'tap';
import { parseAllDocuments } from 'yaml';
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

// The first release takes a policy with a field that it does not know for invalid, and still runs during an upgrade.
await t.test("storing the first release's policies adds only the defaults that it had", async (t) => {
  const DEFAULTS = [
    'taintManagement',
    'mode',
    'deletionPolicy',
    'fallback',
    'fallback.timeoutSeconds',
    'fallback.maxOpenNodes',
    'workloads[].templateInjection',
    'until.conditionPolicy',
    'until.conditions[].defaultStatus',
  ];
  const fieldsOf = (value, path = '') => {
    if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
    if (typeof value !== 'object') return [];
    return Object.entries(value).flatMap(([key, child]) => [
      `${path}.${key}`.slice(1),
      ...fieldsOf(child, `${path}.${key}`),
    ]);
  };
  const text = readFileSync(new URL('../fixtures/first-release-policies.yaml', import.meta.url), 'utf8');
  const policies = parseAllDocuments(text, { version: '1.1' }).map((document) => document.toJS());
  t.equal(policies.length, 6);
  for (const policy of policies) {
    const stored = await api.get(await api.create(policy));
    const known = [...fieldsOf(policy.spec), ...DEFAULTS];
    t.same(
      fieldsOf(stored.spec).filter((field) => !known.includes(field)),
      [],
      policy.metadata.name,
    );
    t.equal(parsePolicy(stored).invalid, undefined);
    await api.delete(stored);
  }
});
