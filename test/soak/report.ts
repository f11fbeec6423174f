// What a run prints, and what it leaves behind for a diagnosis.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const MAX_LISTED = 20;

function tally(names) {
  const counts = new Map();
  for (const name of names.toSorted()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => `${String(count).padStart(6)}  ${name}`);
}

const labelOf = ({ promise }) => (promise ? `promise ${promise}` : 'crash');

export function violationText(violation) {
  const { message, version, at } = violation;
  return `${labelOf(violation)}: ${message}${version ? ` (version ${version}, ${new Date(at).toISOString()})` : ''}`;
}

export function summary({ struck, missed, figures, violations }, quietMs) {
  const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
  const aimed = struck.flatMap(({ moment }) => moment ?? []);
  return [
    `faults: ${struck.length}, and ${missed.length} more that found no target or were refused`,
    ...tally(struck.map(({ name }) => name)),
    `faults at a step of a window: ${aimed.length}`,
    ...tally(aimed),
    `windows: ${figures.windows}, the longest open for ${seconds(figures.longestWindowMs)}`,
    `bindings of bystanders that the guard refused: at least ${figures.refusedBindings}`,
    `NoExecute taints put on nodes: ${figures.evictingTaints}`,
    `protected pods that a shared NoExecute taint landed on: ${figures.podsUnderEdits}`,
    `batches of more than one node: ${figures.batches}`,
    `times that a limit was reached: ${figures.limitsReached}`,
    `pods steered away from the exclusive pool: ${figures.steeredAway}; listed pods that entered it: ${figures.tenantsAdmitted}`,
    `gates opened: ${figures.gatesOpened}`,
    `green statuses checked against the cluster: ${figures.greenChecked}`,
    `events checked: ${figures.events}`,
    figures.settledMs === undefined
      ? 'did not settle'
      : `settled in ${seconds(figures.settledMs)}, then no write for ${seconds(quietMs)}`,
    `violations: ${violations.length}`,
    ...tally(violations.map(labelOf)),
    ...violations.slice(0, MAX_LISTED).map(violationText),
  ].join('\n');
}

export function saveEvidence(directory, { history, cluster }, faults) {
  mkdirSync(directory, { recursive: true });
  const save = (name, lines) => writeFileSync(join(directory, name), `${lines.join('\n')}\n`);
  const json = (item) => JSON.stringify(item);
  save('events.jsonl', history().map(json));
  save('faults.jsonl', faults.map(json));
  save(
    'servers.log',
    cluster.servers.flatMap(({ child, lines }) => [`process ${child.pid}`, ...lines]),
  );
}
