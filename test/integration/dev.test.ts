// The life of the processes: `dev`, flags, and what is left behind.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import t from 'tap';
import { ref } from '../support/api.ts';
import * as o from '../support/objects.ts';
import { run, start } from '../support/processes.ts';
import { BIN, launch, startDev } from '../support/servers.ts';
import { clusterFor, story } from '../support/setup.ts';

const cluster = await clusterFor(t, { controllers: false });
const { api } = cluster;
const CONFIGURATION = ref('MutatingWebhookConfiguration', 'taintkeeper');

await story(t, cluster, 'dev refuses a cluster with a real install, and writes nothing', async (t) => {
  await api.create(CONFIGURATION);
  const dev = launch(cluster, ['dev', '--listen=127.0.0.1:0']);
  t.equal(await dev.exited, 1);
  await cluster.until('it says why', () => /installed in this cluster/.test(dev.lines.at(-1)));
  t.notOk(await api.get(ref('Namespace', 'taintkeeper')));
  await api.delete(CONFIGURATION);
});

await story(
  t,
  cluster,
  'dev takes over from an earlier dev, and the last one removes the webhook configuration',
  async (t) => {
    await (await startDev(cluster, ['--lease-duration=1h'])).stop('SIGKILL');
    const second = await startDev(cluster);
    await second.logged('became the leader');
    const third = await startDev(cluster);
    await third.logged('became the leader');

    t.equal(await second.stop('SIGTERM'), 0);
    t.ok(await api.get(CONFIGURATION), 'an earlier dev leaves the configuration of a later one');
    await cluster.addPool(['lb-1']);
    await cluster.addPolicy('p', {});
    t.same(cluster.taintsOn('lb-1'), [o.taintText(o.LB)]);
    t.equal((await third.ask('/healthz')).status, 200);

    t.equal(await third.stop('SIGINT'), 0);
    t.notOk(await api.get(CONFIGURATION));
    t.same(
      third.lines.filter((line) => !/"level":"info"/.test(line)),
      [],
      'a good run logs no warning',
    );
  },
);

await t.test('bad usage is one clear line, and exit code 2', async (t) => {
  const cases = [
    [['dev', '--listen', '8443'], {}, /--listen.*HOST:PORT/],
    [['reconciler'], { TAINTKEEPER_LEASE_DURATION: 'soon' }, /TAINTKEEPER_LEASE_DURATION.*duration/],
    [['reconciler'], { KUBECONFIG: '/nowhere' }, /no kubeconfig at \/nowhere/],
    [['reconciler', '--context=other'], { KUBECONFIG: cluster.plane.kubeconfig }, /context "other".*there are: test/],
    [['webhook', '--tls-cert-file=/nowhere'], {}, /cannot serve from \/nowhere/],
  ];
  for (const [args, env, message] of cases) {
    const result = await run(process.execPath, [BIN, ...args], { env });
    t.match(result, { code: 2, stderr: message });
    t.notMatch(result.stderr, /\n\s+at /);
  }
});

for (const signal of ['SIGINT', 'SIGKILL']) {
  await t.test(`a test that ends by ${signal} leaves no process and no file`, async (t) => {
    const script = `
      const { start, scratchDirectory } = await import('./test/support/processes.ts');
      console.log(JSON.stringify([start('sleep', ['600']).child.pid, scratchDirectory()]));`;
    const parent = start(process.execPath, ['--import=tsx', '--input-type=module', '--eval', script]);
    const [pid, directory] = JSON.parse(await once(parent.child.stdout, 'data'));
    const isAlive = async () => /^[^Z]/.test((await run('ps', ['-o', 'state=', '-p', String(pid)])).stdout);
    t.ok(await isAlive());

    process.kill(-parent.child.pid, signal);
    await cluster.until('all is gone', async () => !(await isAlive()) && !existsSync(dirname(directory)));
  });
}
