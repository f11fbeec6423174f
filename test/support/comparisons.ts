// Tolerations with Gt and Lt: the taint's value, the operator, the toleration's value, and whether it tolerates.
export const COMPARISONS = [
  ['950', 'Gt', '900', true],
  ['900', 'Gt', '900', false],
  ['1000', 'Gt', '900', true],
  ['850', 'Gt', '900', false],
  ['850', 'Lt', '900', true],
  ['900', 'Lt', '900', false],
  ['0', 'Gt', '-1', true],
  ['0950', 'Gt', '900', false],
  ['9.5', 'Gt', '9', false],
  ['high', 'Gt', '900', false],
  ['', 'Lt', '900', false],
  ['9223372036854775807', 'Gt', '9223372036854775806', true],
  ['9223372036854775808', 'Gt', '1', false],
  ['1', 'Gt', '-9223372036854775808', true],
  ['900', 'Equal', '900', true],
  ['900', 'Matches', '900', false],
];
