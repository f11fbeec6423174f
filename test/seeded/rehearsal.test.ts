// A short run of `npm run rehearse`.
import t from 'tap';
import { randomMoves, rehearseMoves } from '../rehearsal/moves.ts';
import { rehearsePlan } from '../rehearsal/rehearsal.ts';
import { randomScript } from '../rehearsal/script.ts';
import { startStage } from '../rehearsal/stage.ts';
import { seeded } from '../support/random.ts';

const SEED = Number(process.env.TAINTKEEPER_TEST_SEED ?? 1);
const stage = await startStage();
t.teardown(() => stage.cluster.stop());

await t.test('plan passes no harmful change', async (t) => {
  const verdicts = [];
  for (let n = 1; n <= 8; n++) {
    const { verdict, evidence } = await rehearsePlan(stage, randomScript(seeded(SEED * 100_003 + n), n));
    t.not(verdict, 'missed', `rehearsal ${n}`, { harmed: evidence.harmed });
    verdicts.push(verdict);
    await stage.clear();
  }
  t.ok(verdicts.includes('caught') && verdicts.includes('quiet'), 'there were harmful changes, and harmless ones');
});

await t.test('relocate loses nothing, wherever it is killed', async (t) => {
  const verdicts = [];
  for (let n = 101; n <= 104; n++) {
    const { verdict, evidence } = await rehearseMoves(stage, randomMoves(seeded(SEED * 100_003 + n), n));
    t.same(evidence.faults, [], `rehearsal ${n}`);
    verdicts.push(verdict);
    await stage.clear();
  }
  t.ok(verdicts.includes('moved'));
});
