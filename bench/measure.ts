// Clocks, gauges of a process, and how the servers are run.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { start } from '../test/support/processes.ts';
import { BIN } from '../test/support/servers.ts';
import { ROOT, findNode } from '../test/support/tools.ts';

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const median = (values) => percentile(values, 0.5);

export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** As many at once as the reconciler writes. */
export async function inParallel(items, work, concurrency = 16) {
  const next = items.values();
  await Promise.all(
    Array.from({ length: concurrency }, async () => {
      for (const item of next) await work(item);
    }),
  );
}

export function peakMiB({ child }) {
  return /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] / 1024;
}

/** Of all its threads. */
export function cpuMs({ child }) {
  const [user, system] = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) * 10;
}

/** Runs a command to its end. */
export async function costOf([node], args) {
  // With this variable, the process that is measured does the work itself.
  const running = start(node, [BIN, ...args], { env: { TAINTKEEPER_MINDING_MEMORY: 'true' }, stdio: 'ignore' });
  const cost = {};
  const sampling = setInterval(() => {
    try {
      Object.assign(cost, { mib: peakMiB(running), cpuSeconds: cpuMs(running) / 1000 });
    } catch {
      // It has just ended.
    }
  }, 20);
  const ms = await timed(async () => (cost.code = await running.exited));
  clearInterval(sampling);
  return { ...cost, seconds: ms / 1000 };
}

/** Node.js and its flags, as the image has them. */
export function imageNode(profile) {
  const dockerfile = readFileSync(join(ROOT, 'Dockerfile'), 'utf8');
  const flags = JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)[1]).slice(1, -1);
  const profiling = profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}`] : [];
  return [findNode(/node:(\d+)/.exec(dockerfile)[1]), ...flags, ...profiling];
}

const figure = (value) =>
  value >= 100 ? Math.round(value).toLocaleString('en') : value.toPrecision(2 + (value >= 10));

const amount = (value, unit) => `${figure(value)}${unit && ` ${unit}`}`;

/** A row that holds `ours / theirs` against a bound. */
export function ratioRow(what, unit, ours, [baseline, theirs], { atLeast = 0, atMost = Infinity }) {
  const ratio = ours / theirs;
  return {
    what,
    ours: amount(ours, unit),
    baseline: `${baseline}: ${amount(theirs, unit)}`,
    ratio: ratio.toFixed(2),
    target: atLeast ? `at least ${atLeast}` : atMost < Infinity ? `at most ${atMost}` : undefined,
    isMet: ratio >= atLeast && ratio <= atMost,
  };
}

export function limitRow(what, unit, ours, atMost) {
  return {
    what,
    ours: ours ? amount(ours, unit) : '0',
    target: atMost ? `at most ${atMost} ${unit}` : 'none',
    isMet: ours <= atMost,
  };
}
