// Files as people really have them, through `plan --state` and `import`.
import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import { readPolicies } from '../../cli/input/policies.ts';
import { readState } from '../../cli/input/state.ts';
import { folderWith, taintkeeper } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { ROOT } from '../support/tools.ts';

const yaml = (value) => stringify(value, { version: '1.1' });
const json = (value) => JSON.stringify(value, null, 2);
const list = (items, kind = 'List', apiVersion = 'v1') => ({ apiVersion, kind, items });
const OTHER = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'other' }, data: { a: '---\n{}\n{' } };
const POLICIES = [o.policy('a', { nodeLabels: { on: 'yes' } }), o.policy('b')];
const NODES = ['lb-1', 'lb-2'].map((name) => ({ apiVersion: 'v1', ...o.node(name, { labels: { pool: 'lb' } }) }));

const documents = (objects) => objects.map(yaml).join('---\n');
const utf16 = (text) => Buffer.from(text.replaceAll('\n', '\r\n'), 'utf16le');
const FORMS = {
  'a List': (objects) => yaml(list(objects)),
  'a List of one kind': (objects) =>
    json(
      list(
        objects.map(({ metadata, spec, status }) => ({ metadata, spec, status })),
        `${objects[0].kind}List`,
        objects[0].apiVersion,
      ),
    ),
  'a JSON array': json,
  'JSON, one after another': (objects) => objects.map(json).join('\n'),
  'JSON lines': (objects) => objects.map((one) => JSON.stringify(one)).join('\n'),
  'comments and empty documents': (objects) => `%YAML 1.1\n---\n# a\n--- # b\n${documents(objects)}...\n---\n\n---`,
  'other kinds mixed in': (objects) => documents([OTHER, ...objects, list([OTHER])]),
  'documents that only end': (objects) =>
    [...objects.map(yaml), 'apiVersion: v1\nkind: Secret\na: !!binary YQ==\n'].join('...\n'),
  CRLF: (objects) => documents(objects).replaceAll('\n', '\r\n'),
  'joined files with a BOM each': (objects) => objects.map((one) => `\uFEFF---\n${yaml(one)}`).join(''),
  'Windows-1252 in a comment': (objects) => Buffer.from(`# café\n${documents(objects)}`, 'latin1'),
  "PowerShell's UTF-16": (objects) => utf16(`\uFEFF${json(list(objects))}`),
  'big-endian UTF-16': (objects) => utf16(`\uFEFF${documents(objects)}`).swap16(),
};

const quiet = () => undefined;
const read = (reader, content, warn = quiet) => reader([join(folderWith({ 'f.yaml': content }), 'f.yaml')], warn);
const fixture = (name) => readFileSync(join(ROOT, 'test', 'fixtures', name), 'utf8');

await t.test('every form gives the same policies and the same state as a clean file', async (t) => {
  for (const [reader, objects] of [
    [readPolicies, POLICIES],
    [readState, NODES],
  ]) {
    const clean = await read(reader, documents(objects));
    t.equal((clean.nodes ?? clean).length, 2);
    for (const [name, form] of Object.entries(FORMS)) t.same(await read(reader, form(objects)), clean, name);
    const folder = folderWith({
      'a.YML': yaml(objects[0]),
      'sub/b.json': json(objects[1]),
      'README.md': '# a',
      'chart/values.yaml': '{{ .broken',
      '.git/c.yaml': '[',
    });
    t.same(await reader([folder], quiet), clean, 'a folder');
  }
  const anchored = `kind: List\nitems:\n- &a ${JSON.stringify(POLICIES[1])}\n- {<<: *a, metadata: {name: c}}`;
  t.match(await read(readPolicies, anchored), [{ name: 'b' }, { name: 'c', taints: [o.LB] }], 'anchors');
});

await t.test(
  'UTF-16 with no byte order mark is refused with the remedy, as kubectl cannot read it either',
  async (t) => {
    await t.rejects(read(readPolicies, utf16(documents(POLICIES))), /f\.yaml: .*byte order mark; save it as UTF-8/);
  },
);

await t.test('a typo gives the file, the line, the field and a suggestion', async (t) => {
  const until = { mode: 'Continuous', conditions: [{ type: 'Ready', status: 'True' }] };
  const clean = `${yaml(OTHER)}---\n${yaml(o.policy('p', { until, fallback: { timeoutSeconds: 9 } }))}`;
  for (const [right, wrong, message] of [
    ['NoSchedule', 'noschedule', 'spec.taints[0].effect: "noschedule" is not allowed; did you mean NoSchedule?'],
    ['taints:', 'tolerations:', 'spec.tolerations: unknown field; did you mean taints?'],
    ['"True"', 'True', 'spec.until.conditions[0].status: YAML reads this as a boolean; write it in quotes, as "True"'],
    [
      'pool: lb',
      'pool: on',
      'spec.nodeSelector.matchLabels.pool: YAML reads this as a boolean; write it in quotes, as "on"',
    ],
    ['matchLabels:', 'role:', 'spec.nodeSelector.role: unknown field; put labels under matchLabels'],
    ['Seconds: 9', 'Seconds: 9s', 'spec.fallback.timeoutSeconds: must be a whole number'],
    ['kind: TaintPolicy', 'kind: Taintpolicy', 'kind: "Taintpolicy" is not allowed; did you mean TaintPolicy?'],
    ['  until:', '\tuntil:', 'not valid YAML or JSON: tab'],
    ['  until:', '  taints:', 'not valid YAML or JSON: duplicated mapping key'],
  ]) {
    const line = clean.slice(0, clean.indexOf(right)).split('\n').length;
    await t.rejects(read(readPolicies, clean.replace(right, wrong)), { message: `f.yaml:${line}: ${message}` });
  }
  const warnings = [];
  await read(readPolicies, clean.replace('pool: lb', 'pool: lb\n      role:'), (warning) => warnings.push(warning));
  t.match(warnings, [/matchLabels.role: the API server drops a label with no value/]);
});

await t.test('what a state leaves out is said, and not taken for gone', async (t) => {
  const annotations = { [o.OWNED]: JSON.stringify({ v: 1, policies: [{ name: 'old', taints: ['old:NoSchedule'] }] }) };
  const node = o.node('lb-1', { labels: { pool: 'lb' }, taints: [{ key: 'old', effect: 'NoSchedule' }], annotations });
  const dns = { apiVersion: 'apps/v1', ...o.daemonSet('a', 'dns') };
  const state = folderWith({ 's.json': json([{ apiVersion: 'v1', ...node }, dns]) });
  const input = json(o.policy('p', { workloads: [o.entryFor(dns)] }));
  const result = await taintkeeper(`plan -f - --state ${state} -o json`, { input });
  t.match(result.said, /no pods.*namespaces.*lacks the policies/);
  t.match(result.json, {
    nodes: { length: 1, 0: { action: 'add' } },
    policies: [{ workloads: [{ wayIn: 'Window' }] }],
  });
  await t.rejects(read(readState, documents(NODES).replace('kind: Node', 'kind: node')), /did you mean v1 Node/);
  await t.rejects(read(readState, `\`\`\`yaml\n${documents(NODES)}`), /remove Markdown's/);
  await t.rejects(read(readState, 'NAME STATUS\nlb-1 Ready\n'), /not a Kubernetes object.*-o yaml/);
  await t.rejects(read(readState, yaml(list(NODES)).replace('kind: List\n', '')), /no apiVersion or kind/);
});

await t.test('input past a limit is refused, and a dump of 5,000 nodes is not', async (t) => {
  const bomb = Array.from({ length: 12 }, (_, i) => `a${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`);
  await t.rejects(read(readPolicies, ['a0: &a0 a', ...bomb].join('\n')), /aliases expand to more than 1000000/);
  await t.rejects(read(readPolicies, 'a: &a [*a]'), /nested more than 100 deep/);
  await t.rejects(read(readPolicies, '['.repeat(1e5) + ']'.repeat(1e5)), /nested more than 100 deep/);
  await t.rejects(read(readPolicies, `a: ${'['.repeat(1e5)}`), /maxDepth \(100\)/);
  const huge = join(folderWith({ 'huge.yaml': '' }), 'huge.yaml');
  truncateSync(huge, 257 * 2 ** 20);
  await t.rejects(readPolicies([huge], quiet), /larger than 256 MiB/);
  await t.rejects(readPolicies(['/nowhere'], quiet), /cannot read \/nowhere: no such file/);

  const images = Array.from({ length: 50 }, (_, i) => ({
    names: [`example.com/${i}@sha256:${'a'.repeat(64)}`],
    sizeBytes: i,
  }));
  const item = yaml([{ ...NODES[0], status: { ...NODES[0].status, images } }]);
  const items = Array.from({ length: 5000 }, (_, i) => item.replaceAll('lb-1', `lb-${i}`));
  t.equal((await read(readState, `items:\n${items.join('')}kind: List\n`)).nodes.length, 5000);
});

await t.test('import carries over what it can, and says what it cannot', async (t) => {
  const [tainter, rule] = [fixture('node-tainter.yaml'), fixture('readiness-rule.yaml')];
  const importing = (input) => taintkeeper('import - -o json', { input });
  const both = await importing(utf16(`\uFEFF${tainter}---\n${yaml(OTHER)}---\n${rule}  gracePeriod: 30s\n`));
  t.match(both.said, /serviceAcountName: a misspelt.*SLEEP_MINUTES, NODE_NAME.*gracePeriod: not carried over/);
  t.same(
    both.json.items.map(({ spec }) => spec),
    [
      {
        nodeSelector: { matchLabels: { 'node-role.kubernetes.io/load-balancer': '' } },
        taints: [o.LB],
        taintManagement: 'External',
        workloads: [{ namespace: 'openshift-dns' }],
        fallback: { mode: 'Untaint' },
      },
      {
        nodeSelector: { matchLabels: { pool: 'lb' } },
        taints: [{ key: 'readiness.k8s.io/network', value: 'pending', effect: 'NoSchedule' }],
        until: {
          mode: 'BootstrapOnly',
          conditions: [
            { type: 'example.com/CNIReady', status: 'True' },
            { type: 'example.com/Degraded', status: 'False', defaultStatus: 'False' },
          ],
          conditionPolicy: 'AnyOf',
        },
        mode: 'DryRun',
      },
    ],
  );

  const sloppy = await importing(tainter.replace('nodeSelector', 'nodeselector').replace(" ''", ''));
  t.match(sloppy, { said: 'taken for nodeSelector', json: { items: [both.json.items[0]] } });
  const everywhere = await importing(rule.replace(/nodeSelector:.*pool: lb/s, 'nodeSelector: {}'));
  t.match(everywhere.said, /selects every node.*hostname/);
  for (const [input, said] of [
    [rule.replace('dryRun', 'dryrun'), 'input:21: spec.dryrun: unknown field; did you mean dryRun?'],
    [rule.replace("'True'", 'True'), 'input:8: spec.conditions[0].requiredStatus: YAML reads this as a boolean'],
    [rule.replace('readiness.k8s.io/', 'node.kubernetes.io/'), /input:14: spec.taint.key: .*reserved/],
    [tainter.replace('TAINT_VALUE', 'TAINT_VAULE'), /input:26: .*did you mean TAINT_VALUE/],
    [tainter.replace('value: worker', 'valueFrom: {}'), /input:24: .*valueFrom is not read/],
    [yaml(OTHER), 'there is no node-tainter DaemonSet and no NodeReadinessRule'],
    [`${rule}  "\\e[2J": 1\n  dryrun: 1`, '\\u001b[2J'],
  ]) {
    t.match(await importing(input), { code: 2, said, stdout: /^$/ });
  }
});
