// `npm run rehearse`: holds `plan`, or `relocate`, against what Kubernetes does after random changes.
import { randomInt } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { seeded, wholeNumber } from '../support/random.ts';
import { ROOT } from '../support/tools.ts';
import { MOVE_VERDICTS, randomMoves, rehearseMoves } from './moves.ts';
import { VERDICTS, rehearsePlan } from './rehearsal.ts';
import { randomScript } from './script.ts';
import { startStage } from './stage.ts';

const {
  seed = randomInt(1e9),
  count,
  from,
  relocate,
} = new Command('npm run rehearse --')
  .option('--seed <number>', 'fixes the clusters and the changes; otherwise a random one', wholeNumber)
  .option('--count <number>', 'how many rehearsals to play', wholeNumber, 100)
  .option('--from <number>', 'the number of the first, to play one again', wholeNumber, 1)
  .option('--relocate', 'rehearse relocate, in place of plan')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const folder = join(ROOT, '.cache', 'rehearsal', String(seed));
mkdirSync(folder, { recursive: true });
console.log(`seed ${seed}; each rehearsal is saved in ${folder}`);
const [scriptOf, rehearse, texts] = relocate
  ? [randomMoves, rehearseMoves, MOVE_VERDICTS]
  : [randomScript, rehearsePlan, VERDICTS];
const stage = await startStage();
const totals = new Map(Object.values(texts).map((text) => [text, 0]));
for (let n = from; n < from + count; n++) {
  const script = scriptOf(seeded(seed * 100_003 + n), n);
  const { verdict, figures, evidence } = await rehearse(stage, script);
  writeFileSync(join(folder, `${n}.json`), JSON.stringify({ verdict, script, ...evidence }));
  for (const [text, more] of Object.entries({ [texts[verdict]]: 1, ...figures }))
    totals.set(text, (totals.get(text) ?? 0) + more);
  console.log(`${n}: ${texts[verdict]}`);
  await stage.clear();
}
await stage.cluster.stop();

console.log(['', ...[...totals].map(([text, total]) => `${String(total).padStart(5)} ${text}`)].join('\n'));
process.exit(Number(totals.get(texts.missed) > 0));
