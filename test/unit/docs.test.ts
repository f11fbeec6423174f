// The manual and the code must agree.
import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Registry } from 'prom-client';
import t from 'tap';
import { parse } from 'yaml';
import * as z from 'zod';
import { readPolicies } from '../../cli/input/policies.ts';
import { program } from '../../cli/program.ts';
import { addBuildInfo } from '../../cli/servers/build-info.ts';
import { reconcilerMetrics } from '../../reconciler/metrics.ts';
import { policyCrd } from '../../shared/api/policy/crd.ts';
import * as reasonLists from '../../shared/api/policy/reasons.ts';
import { specSchema } from '../../shared/api/policy/spec.ts';
import { statusSchema } from '../../shared/api/policy/status.ts';
import { EVENT_REASONS } from '../../shared/kube/events.ts';
import { WatchHealth } from '../../shared/kube/watch-health.ts';
import { RELEASE_VERSION } from '../../shared/version.ts';
import { webhookMetrics } from '../../webhook/metrics.ts';
import { folderWith } from '../support/cli.ts';
import * as o from '../support/objects.ts';
import { ROOT } from '../support/tools.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const PAGES = ['README.md', 'CONTRIBUTING.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
const MANUAL = PAGES.map(read).join('\n');

const all = (text, pattern) => [...text.matchAll(pattern)].map(([whole, group]) => group ?? whole);
const set = (items) => [...new Set(items)].sort();
const words = (text) => all(text, /`([^`]+)`/g);
const sectionsOf = (page, title) =>
  read(page)
    .split(/^## /m)
    .filter((part) => part.startsWith(title));
/** The code spans of each cell, for rows that start with one. */
const rows = (text) => all(text, /^\| (`.*) \|$/gm).map((row) => row.split('|').map(words));
const firstColumn = (text) => rows(text).flatMap(([first]) => first);

await t.test('the policy reference has every field, with its values and default, and no other', async (t) => {
  const fieldsOf = ({ properties = {} }, prefix) =>
    Object.entries(properties).flatMap(([name, field]) => {
      const path = `${prefix}${name}${field.items ? '[]' : ''}`;
      return [[path, field], ...(name.endsWith('Selector') ? [] : fieldsOf(field.items ?? field, `${path}.`))];
    });
  const fields = fieldsOf(z.toJSONSchema(specSchema, { io: 'input' }), '').filter(([path]) => path !== 'fallback');
  const sections = ['policy', 'gates', 'windows'].flatMap((page) => sectionsOf(`docs/${page}.md`, 'Fields'));
  const parts = new Map(
    sections
      .flatMap((part) => all(part, /^\| (`.*) \|$/gm))
      .flatMap((row) => words(row.split('|')[0]).map((path) => [path, row])),
  );
  t.same(set(parts.keys()), set(fields.map(([path]) => path)));
  for (const [path, field] of fields) {
    const prose = parts.get(path);
    if (field.default !== undefined)
      t.match(prose, new RegExp(`${field.default}\\W+(by|the) default`), `the default of ${path}`);
    const bound = field.maxItems ?? field.maxProperties ?? field.maximum;
    if (bound < Number.MAX_SAFE_INTEGER) t.match(prose, `p to ${bound}`, `the most of ${path}`);
    if (field.enum && !path.endsWith('defaultStatus'))
      t.same(
        field.enum.filter((value) => !prose.includes(value)),
        [],
        path,
      );
  }
  for (const example of sections.map((part) => part.split(/```(?:yaml)?/)[1]))
    t.equal(specSchema.safeParse({ ...o.policy('p').spec, ...parse(example) }).error, undefined, example);
  t.same(set(firstColumn(sectionsOf('docs/policy.md', 'Status')[0])), set(Object.keys(statusSchema.shape)));
});

await t.test('the manual has at most 22,400 words, and installs this version', async (t) => {
  t.ok(MANUAL.split(/\s+/).filter((word) => /\w/.test(word)).length <= 22_400);
  t.same(set(all(MANUAL, /(?<=taintkeeper[:-]|image\.tag=|This is\sversion )\d+\.\d+\.\d+/g)), [RELEASE_VERSION]);
});

await t.test('kubectl explain has a description of every field', async (t) => {
  const bare = ({ properties = {} }, prefix) =>
    Object.entries(properties).flatMap(([name, field]) => [
      ...(field.description ? [] : [prefix + name]),
      ...bare(field.items ?? field, `${prefix}${name}.`),
    ]);
  const { spec, status } = policyCrd().spec.versions[0].schema.openAPIV3Schema.properties;
  t.same(bare({ properties: { spec, status } }, ''), []);
});

await t.test('every reason is explained, and no other', async (t) => {
  const reasons = Object.entries(reasonLists).flatMap(([name, list]) => (name.endsWith('_REASONS') ? list : []));
  const page = [
    read('docs/troubleshooting.md'),
    ...sectionsOf('docs/windows.md', 'Why no'),
    ...sectionsOf('docs/windows.md', 'How a'),
  ].join('\n');
  const good = all(page, /the reason is (.*)/g).flatMap(words);
  t.same(set([...firstColumn(page), ...good].filter((word) => /^\w+$/.test(word))), set(reasons));
  t.same(set(firstColumn(sectionsOf('docs/metrics.md', 'Events')[0])), set(Object.keys(EVENT_REASONS)));
});

await t.test('every metric is listed with its labels, and no other is named', async (t) => {
  const registry = new Registry();
  for (const add of [webhookMetrics, reconcilerMetrics, addBuildInfo]) add(registry);
  new WatchHealth(registry);
  const metrics = registry.getMetricsAsArray();
  const listed = rows(read('docs/metrics.md')).filter(([[name]]) => name.startsWith('taintkeeper_'));
  t.same(
    set(listed.map(([[name], labels]) => `${name} ${labels}`)),
    set(metrics.map(({ name, labelNames }) => `${name} ${labelNames}`)),
  );
  const named = all(MANUAL + read('manifests/chart/alerts.yaml'), /\btaintkeeper_\w+/g);
  t.same(
    named.filter((name) => !registry.getSingleMetric(name)),
    [],
  );
});

await t.test('every command and flag is described, with its default, and no other is named', async (t) => {
  const commands = program('taintkeeper').commands.filter((command) => command.name() !== 'complete');
  const page = read('docs/cli.md');
  const options = commands.flatMap((command) => command.options);
  t.same(
    set(all(page, /(?<=[` ])--[a-z][a-z-]*/g)).filter((flag) => flag !== '--type'),
    set(options.map(({ long }) => long)),
  );
  for (const { long, defaultValueDescription: shown } of options.filter((option) => option.defaultValueDescription)) {
    const lines = page.split('\n').filter((line) => line.includes(`\`${long}\``));
    t.match(lines.join(), shown.replace(/\/tls\.\w+$/, ''), `the default of ${long}`);
  }
  for (const line of all(MANUAL, /^(?:\$ )?taintkeeper (\w+.*)/gm).filter((one) => / -|^\w+$/.test(one))) {
    const known = commands.find((command) => command.name() === line.split(' ')[0]).options;
    t.same(
      all(line, /(?<= )--?[a-z-]+/g).filter((flag) => !known.some(({ long, short }) => [long, short].includes(flag))),
      [],
      line,
    );
  }
  t.same(
    commands.map((command) => command.name()).filter((name) => !page.includes(`\`${name}\``)),
    [],
  );
});

await t.test('every YAML example is valid, and every chart value that is named exists', async (t) => {
  const examples = all(MANUAL, /^```yaml\n([^]*?)^```/gm);
  for (const example of examples) t.type(parse(example), 'object');
  const policies = examples.filter((example) => example.includes('kind: TaintPolicy'));
  t.ok(policies.length > 0);
  for (const policy of policies) await t.resolves(readPolicies([folderWith({ 'a.yaml': policy })], t.fail));

  const values = parse(read('manifests/chart/values.yaml'));
  const named = all(
    MANUAL,
    /(?<=`|--set )(?:image|tls|webhook|reconciler|fence|revertPolicy|exclusive|metrics|networkPolicy)\.(?!ts\b|crt|key|test)[\w.]+/g,
  );
  t.same(
    named.filter((path) => path.split('.').reduce((parent, key) => parent?.[key], values) === undefined),
    [],
  );
});

await t.test('every link, and every test that is named, leads somewhere', async (t) => {
  const anchorsOf = (path) =>
    all(read(path), /^#+ (.*)/gm).map((title) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of PAGES) {
    const broken = all(read(page), /\]\(((?!https:)[^)]+)\)/g).filter((link) => {
      const [file, anchor] = link.split('#');
      const target = file ? join(dirname(page), file) : page;
      return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
    });
    t.same(broken, [], page);
  }
  const tests = all(read('docs/guarantees.md'), /`([\w/-]+\.test\.ts)`/g);
  t.same(
    tests.filter((name) => !existsSync(join(ROOT, 'test', name.includes('/') ? '' : 'integration', name))),
    [],
  );
});
