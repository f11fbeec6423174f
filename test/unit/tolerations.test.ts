import t from 'tap';
import { selects } from '../../shared/decide/kubernetes/selectors.ts';
import { isWhitelisted, staysUnder, tolerates } from '../../shared/decide/kubernetes/tolerations.ts';
import { COMPARISONS } from '../support/comparisons.ts';
import { LB, LB_EVICTING } from '../support/objects.ts';

const TOLERATES = {
  'an equal toleration tolerates': [{ ...LB, operator: 'Equal' }, true],
  'the operator defaults to Equal': [LB, true],
  'no effect means every effect': [{ key: 'worker', value: 'load-balancer' }, true],
  'Exists takes any value': [{ key: 'worker', operator: 'Exists' }, true],
  'Exists with no key takes everything': [{ operator: 'Exists' }, true],
  'a wildcard for another effect does not': [{ operator: 'Exists', effect: 'NoExecute' }, false],
  'another value does not': [{ ...LB, value: 'other' }, false],
  'no value does not': [{ key: 'worker', effect: 'NoSchedule' }, false],
  'another key does not': [{ ...LB, key: 'other' }, false],
  'an unknown operator is not relied on': [{ ...LB, operator: 'Matches' }, false],
};
for (const [sentence, [toleration, expected]] of Object.entries(TOLERATES))
  t.equal(tolerates(toleration, LB), expected, sentence);

for (const [value, operator, bound, expected] of COMPARISONS)
  t.equal(tolerates({ ...LB, operator, value: bound }, { ...LB, value }), expected, `${value} ${operator} ${bound}`);

t.test('a taint of any value needs a toleration of any value', async (t) => {
  const any = { key: 'worker', operator: 'Exists', effect: 'NoSchedule' };
  t.ok(tolerates(any, any));
  t.notOk(tolerates({ key: 'worker', effect: 'NoSchedule' }, any));
});

t.test('the first matching toleration decides whether a pod is evicted', async (t) => {
  const limited = { ...LB_EVICTING, tolerationSeconds: 0 };
  t.ok(staysUnder(LB_EVICTING, [LB_EVICTING, limited]));
  t.notOk(staysUnder(LB_EVICTING, [limited, LB_EVICTING]));
  t.notOk(staysUnder(LB_EVICTING, []));
});

t.test('a whitelist allows only what it covers without a time limit', async (t) => {
  t.ok(isWhitelisted(LB, []));
  t.ok(isWhitelisted(LB, [{ key: 'worker', operator: 'Exists' }]));
  t.notOk(isWhitelisted(LB, [{ key: 'other', operator: 'Exists' }]));
  t.notOk(isWhitelisted(LB_EVICTING, [{ ...LB_EVICTING, tolerationSeconds: 60 }]));
  t.ok(isWhitelisted(LB_EVICTING, [{ ...LB_EVICTING, tolerationSeconds: 60 }], 60), 'or with a shorter one');
});

t.test('selectors read only the labels that an object has', async (t) => {
  const test = (operator, values) => ({ matchExpressions: [{ key: 'constructor', operator, values }] });
  t.notOk(selects(test('Exists'), {}));
  t.ok(selects(test('DoesNotExist'), {}));
  t.ok(selects(test('NotIn', ['a']), {}), 'NotIn matches an absent key');
  t.ok(selects(test('In', ['a']), { constructor: 'a' }));
  t.notOk(selects({ matchLabels: { role: '' } }, {}), 'an empty value is not an absent label');
});
