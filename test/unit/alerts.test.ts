// The alert rules, as Prometheus evaluates them.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { CHART } from '../support/chart.ts';
import { run, scratchDirectory } from '../support/processes.ts';
import { findPromtool } from '../support/tools.ts';

const RULES = join(CHART, 'alerts.yaml');
const WEEK = 7 * 86_400;

/** By alert: the metric; its values on each replica, a minute apart; the minutes at which it is silent, and fires. */
const CASES = {
  WindowOpenTooLong: ['window_oldest_start_timestamp_seconds', ['0x9 600x9 0x9', '0x29'], [9, 15, 21], [16]],
  Intruder: ['intruders_total', ['0x9 1x49', '0x59'], [9, 45], [11]],
  WorkloadNotCovered: ['workloads_uncovered', ['1x9 0 1x19 0'], [9, 20, 31], [27]],
  PolicyNotReady: ['policy_ready', ['0x9 1 0x19 1'], [9, 20, 31], [27]],
  CertificateNearExpiry: ['certificate_expiry_timestamp_seconds', [`${WEEK + 600}x40`, `${9 * WEEK}x40`], [20], [30]],
  LimitReached: ['policy_limited_nodes', ['0x4 3 0x4 3x9 0x9'], [5, 12, 22], [15]],
  TaintNotDeclared: ['policy_undeclared_node_pools', ['0x4 1 0x4 1x9 0x9'], [5, 12, 22], [15]],
  GateStuck: ['gate_oldest_wait_start_timestamp_seconds', ['0x9 600x19 0x9', '0x39'], [9, 24, 31], [26]],
  WatchFailing: ['watch_failing', ['0x4 1 0x4 1x9 0x9', '0x29'], [5, 12, 22], [15]],
  // A handover, then both replicas stand by, then neither is scraped.
  NoLeader: ['leader', ['1x4 0x14 stale', '0x5 1x3 0x9 stale'], [5, 9], [13, 40]],
};

const names = parse(readFileSync(RULES, 'utf8')).groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));
t.same(
  names.sort(),
  Object.keys(CASES)
    .map((name) => `Taintkeeper${name}`)
    .sort(),
  'every alert has a case',
);

const promtool = findPromtool();
const skip = !promtool && 'this needs promtool on PATH';

for (const [name, [metric, replicas, silent, firing]] of Object.entries(CASES)) {
  await t.test(`${name} fires when it should, and only then`, { skip }, async (t) => {
    const expr = `count(ALERTS{alertname="Taintkeeper${name}", alertstate="firing"}) or vector(0)`;
    const at = (value) => (minute) => ({ expr, eval_time: `${minute}m`, exp_samples: [{ labels: '{}', value }] });
    const test = {
      interval: '1m',
      input_series: replicas.map((values, i) => ({ series: `taintkeeper_${metric}{pod="${i}", policy="p"}`, values })),
      promql_expr_test: [...silent.map(at(0)), ...firing.map(at(1))],
    };
    const file = join(scratchDirectory(), 'test.json');
    writeFileSync(file, JSON.stringify({ rule_files: [RULES], tests: [test] }));
    const { code, stdout, stderr } = await run(promtool, ['test', 'rules', file]);
    t.equal(code, 0, `promtool agrees${code ? `: ${stdout}${stderr}` : ''}`);
  });
}
