// How the executable and the tests are bundled.
import type { BuildOptions } from 'esbuild';

export const BUNDLING = {
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // Dependencies that are CommonJS still call require for Node's own modules.
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
  },
  // node-fetch prefers Node's own URL anyway, and this copy is large and prints a deprecation warning.
  alias: { 'whatwg-url': 'node:url' },
  logLevel: 'warning',
} satisfies BuildOptions;
