/** The folders of shared/decide. Each may import only those before it; docs/architecture.md says what each answers. */
const LAYERS = [
  'kubernetes',
  'cluster',
  'injection',
  'nodes',
  'windows',
  'actions',
  'placement',
  'status',
  'forecast',
  'advice',
];

module.exports = {
  forbidden: [
    { name: 'no-import-cycle', severity: 'error', from: {}, to: { circular: true } },
    ...LAYERS.map((layer, i) => ({
      name: `${layer}-imports-only-earlier-layers`,
      severity: 'error',
      from: { path: `^shared/decide/${layer}/` },
      to: { path: '^shared/decide/', pathNot: `^shared/decide/(${LAYERS.slice(0, i + 1).join('|')})/` },
    })),
    {
      name: 'every-decision-is-in-a-layer',
      severity: 'error',
      from: {},
      to: { path: '^shared/decide/', pathNot: `^shared/decide/(${LAYERS.join('|')})/` },
    },
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: 'node_modules' } },
};
