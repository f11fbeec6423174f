// Proof that the soak's observer can fail.
import t from 'tap';
import { cni, startupNode, startupPolicy } from '../soak/cast.ts';
import { FORGERIES } from '../soak/forgeries.ts';
import { judge } from '../soak/observer/judge.ts';
import { checkGreen } from '../soak/settle.ts';

for (const [name, { promises, events }] of Object.entries(FORGERIES)) {
  await t.test(`the observer judges ${name}`, async (t) => {
    t.same(
      judge(events).violations.map(({ promise }) => promise),
      promises,
    );
  });
}

await t.test('the observer sees through a green status', async (t) => {
  const conditions = ['Ready', 'WorkloadsCovered'].map((type) => ({ type, status: 'True' }));
  const objects = [{ ...startupPolicy, status: { conditions } }, cni, startupNode('n', true)];
  const { lies } = await checkGreen({ history: () => objects.map((object) => ({ object })) }, 0);
  t.same(lies, ['policy startup is green, but cni has no pod on n']);
});
