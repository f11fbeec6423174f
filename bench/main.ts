// `npm run bench`: each figure beside a baseline from the same run, as a Markdown table. It needs Linux.
import { availableParallelism, cpus } from 'node:os';
import { resolve } from 'node:path';
import { Argument, Command, Option } from 'commander';
import { Cluster } from '../test/support/cluster.ts';
import { MUTATING_POLICIES } from '../test/support/api-server.ts';
import { startControlPlane } from '../test/support/control-plane.ts';
import { benchAdmission } from './admission.ts';
import { benchAudit } from './audit.ts';
import { benchBatches } from './batches.ts';
import { benchChanges } from './changes.ts';
import { imageNode } from './measure.ts';
import * as nodes from './nodes.ts';
import { benchPlan } from './plan.ts';
import { benchPools } from './pools.ts';
import { benchStalls } from './stalls.ts';
import { benchWebhook } from './webhook.ts';
import { benchWindows } from './windows.ts';

const PARTS = {
  webhook: [benchWebhook, { controllers: false }],
  admission: [benchAdmission, { controllers: false, apiServerFlags: MUTATING_POLICIES }],
  nodes: [nodes.benchNodes, { controllers: false, apiServerFlags: nodes.API_SERVER_FLAGS }],
  windows: [benchWindows, { stockScheduler: true }],
  batches: [benchBatches, { stockScheduler: true }],
  audit: [benchAudit, { controllers: false }],
  plan: [benchPlan, { controllers: false }],
  pools: [benchPools, { controllers: false, apiServerFlags: nodes.API_SERVER_FLAGS }],
  changes: [benchChanges, { controllers: false, apiServerFlags: nodes.API_SERVER_FLAGS }],
  stalls: [benchStalls, { controllers: false, apiServerFlags: nodes.API_SERVER_FLAGS }],
};

const command = new Command('npm run bench --')
  .addArgument(new Argument('[part...]', 'otherwise all').choices(Object.keys(PARTS)))
  .addOption(new Option('--nodes <count>', 'in the large cluster').choices(['1000', '2000', '5000']).default('5000'))
  .option('--profile <folder>', "write the servers' CPU profiles there", (folder) => resolve(folder))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const { profile } = command.opts();
const options = { node: imageNode(profile), nodes: Number(command.opts().nodes), profile };

console.log(`${availableParallelism()} cores of ${cpus()[0].model}\n`);
console.log('| What | taintkeeper | Baseline | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- |');
for (const part of command.args.length > 0 ? command.args : Object.keys(PARTS)) {
  const [bench, planeOptions] = PARTS[part];
  const cluster = new Cluster(await startControlPlane(planeOptions), planeOptions);
  for (const { what, ours, baseline = '', ratio = '', target = '', isMet } of await bench(cluster, options)) {
    console.log(`| ${[what, ours, baseline, ratio, target, target && (isMet ? 'yes' : '**no**')].join(' | ')} |`);
  }
  // A profile is written on a clean exit.
  if (profile) await Promise.all(cluster.servers.map((server) => server.stop('SIGTERM')));
  for (const action of cluster.deferred) await action();
  await cluster.stop();
}
process.exit(0);
