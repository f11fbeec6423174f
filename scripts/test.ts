// Runs the given test files and folders, or the unit and integration tests, and ends with a line of counts that any CI can read.
// Not by tap's own runner, which takes seconds to start each file.
import { readFileSync, readdirSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { basename, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { Parser } from 'tap-parser';
import { stringify } from 'yaml';
import { sharedCertificates } from '../test/support/certificates.ts';
import { startLender } from '../test/support/lending.ts';
import { run, scratchDirectory } from '../test/support/processes.ts';
import { ROOT, findTool } from '../test/support/tools.ts';
import { BUNDLING } from './bundling.ts';

/** More than a small machine has cores, as a test mostly waits. Each job has a control plane, which takes about 600 MiB. */
const JOBS = 4;
const DEADLINE_MS = 600_000;

const { values, positionals } = parseArgs({ options: { grep: { type: 'string' } }, allowPositionals: true });
const filesAt = (path) => (path.endsWith('.ts') ? path : readdirSync(path).map((name) => `${path}/${name}`));
const files = (positionals.length > 0 ? positionals : ['test/integration', 'test/unit']).flatMap(filesAt);
const borrowers = new Set(files.filter((file) => /\bclusterFor\(/.test(readFileSync(file, 'utf8'))));
// Those that borrow an API server go last, so that none idles beside a file that has no use for it.
const queue = files.sort((a, b) => borrowers.has(a) - borrowers.has(b)).entries();
Object.assign(process.env, {
  ...(await sharedCertificates()),
  // The jobs fill the cores already, and a Go program spends less CPU on one thread than on several.
  GOMAXPROCS: '1',
  TAP_TIMEOUT: '500',
  ...(values.grep && { TAP_GREP: values.grep }),
});
const totals = { passed: 0, failed: 0, skipped: 0 };

/** Returns the folder that has each file's bundle, by its index. Loading the modules one by one costs each file 2 s of CPU. */
async function bundleTests() {
  const outdir = scratchDirectory();
  // A module, of ours or of tap's, still finds files by where its source is.
  const withOwnUrl = ({ path }) => ({
    contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path))),
    loader: 'default' as const,
  });
  await build({
    ...BUNDLING,
    entryPoints: files.map((file, i) => ({ in: file, out: String(i) })),
    outdir,
    outExtension: { '.js': '.mjs' },
    sourcemap: true,
    sourcesContent: false,
    plugins: [
      { name: 'own-url', setup: (plugin) => plugin.onLoad({ filter: /\.ts$|\/dist\/esm\/.*\.js$/ }, withOwnUrl) },
    ],
  });
  return outdir;
}

/** Counts the assertions in a file's output. The report names each test, and has the details of each failure. */
function readResults(output) {
  const counts = { passed: 0, failed: 0, skipped: 0 };
  const report = [];
  const parser = new Parser();
  parser.on('assert', ({ ok, name, skip }) =>
    report.push(`${ok ? 'ok' : 'not ok'} - ${name}${skip ? ` # SKIP ${skip}` : ''}`),
  );
  parser.on('extra', (line) => report.push(line.trimEnd()));
  parser.on('result', ({ ok, skip, name, diag }) => {
    counts[skip ? 'skipped' : ok ? 'passed' : 'failed'] += 1;
    if (!ok) report.push(`failed: ${name}`, ...stringify(diag ?? {}).split('\n'));
  });
  parser.end(output);
  return { counts, report, isComplete: parser.ok };
}

/** Points a report's stack frames at the source. With --enable-source-maps, each file would take 0.4 s longer. */
function inSource(report, bundles) {
  return report.replace(
    new RegExp(`(?:file://)?[^\\s(]*/${basename(bundles)}/([\\w-]+\\.mjs):(\\d+):(\\d+)`, 'g'),
    (_, name, line, column) => {
      const map = new SourceMap(JSON.parse(readFileSync(join(bundles, `${name}.map`), 'utf8')));
      const { fileName = name, lineNumber } = map.findOrigin(Number(line), Number(column));
      return `${relative(ROOT, join(bundles, fileName))}:${lineNumber}`;
    },
  );
}

async function work(bundles) {
  let lender;
  for (const [i, file] of queue) {
    const started = performance.now();
    await lender?.reset();
    if (borrowers.has(file)) lender ??= await startLender();
    const { code, stdout, stderr } = await run(process.execPath, [join(bundles, `${i}.mjs`)], {
      env: { ...process.env, ...lender?.env },
      timeout: DEADLINE_MS,
      killSignal: 'SIGKILL',
    });
    const { counts, report, isComplete } = readResults(stdout);
    const isOk = code === 0 && isComplete && counts.passed + counts.skipped > 0;
    totals.passed += counts.passed;
    totals.failed += counts.failed || Number(!isOk);
    totals.skipped += counts.skipped;
    const verdict = `${isOk ? 'ok' : 'not ok'} ${file}, in ${Math.round((performance.now() - started) / 1000)} s`;
    console.log(inSource([verdict, ...report, stderr].join('\n    ').trimEnd(), bundles));
  }
  await lender?.stop();
}

// Here, so that files which run side by side do not each start to install.
if (files.some((file) => !file.startsWith('test/unit/'))) findTool('etcd');
const bundles = await bundleTests();
await Promise.all(Array.from({ length: JOBS }, () => work(bundles)));
if (totals.skipped > 0) console.log(`${totals.skipped} were skipped`);
console.log(`${totals.passed} passed, ${totals.failed} failed`);
process.exitCode = totals.passed > 0 && totals.failed === 0 ? 0 : 1;
