// Bundles the executable. Bundling takes a third off its memory, and splitting halves the time of --help.
import { rmSync } from 'node:fs';
import { build } from 'esbuild';
import { BUNDLING } from './bundling.ts';

rmSync('dist', { recursive: true, force: true });
await build({
  ...BUNDLING,
  entryPoints: { taintkeeper: 'cli/main.ts' },
  outdir: 'dist',
  // A process keeps its source in memory, at two bytes a character if one comment is not ASCII. Names stay, for traces.
  minifyWhitespace: true,
  legalComments: 'external',
});
