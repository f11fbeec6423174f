// A short soak, and proof that its observer sees real intruders. `npm run soak` is the long one.
import t from 'tap';
import { PROWLER_FAULTS } from '../soak/faults/prowlers.ts';
import { provokeWindow } from '../soak/faults/workloads.ts';
import { judge } from '../soak/observer/judge.ts';
import { violationText } from '../soak/report.ts';
import { soak, withStage } from '../soak/soak.ts';
import { ref } from '../support/api.ts';
import { seeded } from '../support/random.ts';

await t.test('the promises hold through a short run of random faults', (t) =>
  withStage({ restarts: false }, async (stage) => {
    const { violations, figures, struck } = await soak(stage, { seed: 1, faults: 12, quietMs: 2500 });

    t.same(violations.map(violationText), []);
    t.ok(figures.gatesOpened > 0 && figures.greenChecked > 0, 'gates and green statuses were checked');
    t.ok(figures.tenantsAdmitted > 0, 'the exclusive pool was in use');
    t.ok(figures.windows > 1, 'windows opened');
    t.ok(
      struck.some(({ moment }) => moment),
      'a fault caught a window',
    );
  }),
);

await t.test("without the guard's rules, the observer reports intruders", (t) =>
  withStage({ guard: false, restarts: false }, async (stage) => {
    const { cluster, history } = stage;
    const random = seeded(1);

    const intrusion = await cluster.until('an intruder is reported', async () => {
      if (cluster.markers().length === 0) await provokeWindow(stage, random);
      return judge(history()).violations.find(({ message }) => message.startsWith('intruder'));
    });

    t.equal(intrusion.promise, 2);
  }),
);

await t.test('prowlers stay out by every way, until the validating webhook is removed', (t) =>
  withStage({ restarts: false }, async (stage) => {
    const { cluster, history } = stage;
    const intrusions = () => judge(history()).violations.filter(({ promise }) => promise === 16);
    const random = seeded(1);
    for (const fault of PROWLER_FAULTS) await fault.strike(stage, random);
    await stage.webhook.recovered();
    t.same(intrusions(), []);

    await cluster.api.delete(ref('ValidatingWebhookConfiguration', 'taintkeeper'));
    await cluster.until('an intruder is reported', async () => {
      await PROWLER_FAULTS[0].strike(stage, random);
      return intrusions().length > 0;
    });
  }),
);
