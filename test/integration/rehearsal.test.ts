// A short run of `npm run rehearse`.
import t from 'tap';
import { rehearsePlan } from '../rehearsal/rehearsal.ts';
import { randomScript } from '../rehearsal/script.ts';
import { startStage } from '../rehearsal/stage.ts';
import { seeded } from '../support/random.ts';

const SEED = Number(process.env.TAINTKEEPER_TEST_SEED ?? 1);
const stage = await startStage();
t.teardown(() => stage.cluster.stop());

await t.test('plan passes no harmful change', async (t) => {
  const verdicts = [];
  for (let n = 1; n <= 12; n++) {
    const { verdict, evidence } = await rehearsePlan(stage, randomScript(seeded(SEED * 100_003 + n), n));
    t.not(verdict, 'missed', `rehearsal ${n}`, { harmed: evidence.harmed });
    verdicts.push(verdict);
    await stage.clear();
  }
  t.ok(verdicts.includes('caught') && verdicts.includes('quiet'), 'there were harmful changes, and harmless ones');
});
