// `npm run soak`: random faults against a real control plane, while an observer checks the promises.
import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { Command } from 'commander';
import { wholeNumber } from '../support/random.ts';
import { ROOT } from '../support/tools.ts';
import { judge } from './observer/judge.ts';
import { saveEvidence, summary } from './report.ts';
import { soak, withStage } from './soak.ts';

/** Longer than the interval at which the reconciler looks again at what it could not do. */
const QUIET_MS = 35_000;
const PROGRESS_EVERY = 25;

const {
  seed = randomInt(1e9),
  faults,
  guard,
} = new Command('npm run soak --')
  .option('--seed <number>', 'fixes the sequence of faults; otherwise a random one', wholeNumber)
  .option('--faults <number>', 'how many faults to inflict', wholeNumber, 100)
  .option('--no-guard', "remove the guard's protective rules, to see the observer report intruders")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

console.log(`seed ${seed}, ${faults} faults${guard ? '' : ", without the guard's rules"}`);
await withStage({ guard }, async (stage) => {
  const log = [];
  const evidence = join(ROOT, '.cache', 'soak', String(seed));
  function onFault(outcome, count) {
    log.push(outcome);
    if (outcome.missed || count % PROGRESS_EVERY !== 0) return;
    const { figures, violations } = judge(stage.history());
    // The watch of one kind may be ahead of another's, so the newest events cannot be judged yet.
    const certain = violations.filter(({ at }) => at < Date.now() - 1000);
    console.log(`${count} faults, ${figures.windows} windows, ${certain.length} violations`);
    if (certain.length > 0) saveEvidence(evidence, stage, log);
  }

  const result = await soak(stage, { seed, faults, quietMs: QUIET_MS, onFault });
  console.log(`\n${summary(result, QUIET_MS)}`);
  if (result.violations.length === 0) return;
  saveEvidence(evidence, stage, log);
  console.log(`The events, the faults and the servers' logs are in ${evidence}`);
  process.exitCode = 1;
});
