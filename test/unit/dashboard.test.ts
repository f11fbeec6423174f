// The Grafana dashboard's queries, as Prometheus evaluates them over the metrics that the servers have.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Registry } from 'prom-client';
import t from 'tap';
import { reconcilerMetrics } from '../../reconciler/metrics.ts';
import { WatchHealth } from '../../shared/kube/watch-health.ts';
import { webhookMetrics } from '../../webhook/metrics.ts';
import { CHART } from '../support/chart.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { findPromtool } from '../support/tools.ts';

const registry = new Registry();
for (const add of [webhookMetrics, reconcilerMetrics]) add(registry);
new WatchHealth(registry);
for (const metric of registry.getMetricsAsArray()) {
  const labels = Object.fromEntries(metric.labelNames.map((name) => [name, 'x']));
  if (metric.type === 'histogram') metric.observe(labels, 0.01);
  else metric.inc(labels, 1);
}
const series = (await registry.metrics()).split('\n').filter((line) => line.startsWith('taintkeeper_'));
const targets = JSON.parse(readFileSync(join(CHART, 'dashboard.json'), 'utf8')).panels.flatMap(
  (panel) => panel.targets,
);
const promtool = findPromtool();

await t.test(
  'every query has a result, with the labels that its legend shows',
  { skip: !promtool && 'this needs promtool on PATH' },
  async (t) => {
    const test = {
      interval: '1m',
      input_series: series.map((line) => ({ series: line.split(' ')[0], values: '1+1x10' })),
      promql_expr_test: targets.map(({ expr, legendFormat = '' }) => {
        const labels = [...legendFormat.matchAll(/{{(\w+)}}/g)].map(([, name]) => name);
        return {
          expr: `count by (${labels}) (${expr.replace(/\$__\w+/g, '5m')}) > bool 0`,
          eval_time: '10m',
          exp_samples: [{ labels: `{${labels.map((name) => `${name}="x"`)}}`, value: 1 }],
        };
      }),
    };
    const file = join(scratchDirectory(), 'test.json');
    writeFileSync(file, JSON.stringify({ tests: [test] }));
    const { code, stdout, stderr } = await run(promtool, ['test', 'rules', file]);
    t.equal(code, 0, `promtool agrees on ${targets.length} queries${code ? `: ${stdout}${stderr}` : ''}`);
  },
);
