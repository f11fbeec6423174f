// `npm run rehearse`: holds what `plan` says of random changes against what Kubernetes then does.
import { randomInt } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { seeded, wholeNumber } from '../support/random.ts';
import { ROOT } from '../support/tools.ts';
import { VERDICTS, rehearsePlan } from './rehearsal.ts';
import { randomScript } from './script.ts';
import { startStage } from './stage.ts';

const {
  seed = randomInt(1e9),
  count,
  from,
} = new Command('npm run rehearse --')
  .option('--seed <number>', 'fixes the clusters and the changes; otherwise a random one', wholeNumber)
  .option('--count <number>', 'how many rehearsals to play', wholeNumber, 100)
  .option('--from <number>', 'the number of the first, to play one again', wholeNumber, 1)
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const folder = join(ROOT, '.cache', 'rehearsal', String(seed));
mkdirSync(folder, { recursive: true });
console.log(`seed ${seed}; each rehearsal is saved in ${folder}`);
const stage = await startStage();
const verdicts = [];
for (let n = from; n < from + count; n++) {
  const script = randomScript(seeded(seed * 100_003 + n), n);
  const { verdict, evidence } = await rehearsePlan(stage, script);
  writeFileSync(join(folder, `${n}.json`), JSON.stringify({ verdict, script, ...evidence }));
  verdicts.push(verdict);
  console.log(`${n}: ${VERDICTS[verdict]}`);
  await stage.clear();
}
await stage.cluster.stop();

const countOf = (verdict) => verdicts.filter((one) => one === verdict).length;
console.log(
  ['', ...Object.entries(VERDICTS).map(([verdict, text]) => `${String(countOf(verdict)).padStart(5)} ${text}`)].join(
    '\n',
  ),
);
process.exit(Number(countOf('missed') > 0));
