// `npm run acceptance`: installs the chart into a cluster with real kubelets, uses it, upgrades it and removes it.
import assert from 'node:assert/strict';
import { Command } from 'commander';
import { servedCertificates } from '../../cli/doctor/served-certificates.ts';
import { refuseRealInstall } from '../../cli/servers/dev-install.ts';
import { connect } from '../../shared/kube/client.ts';
import { loadConfig } from '../../shared/kube/config.ts';
import { ref } from '../support/api.ts';
import { CHART, helmWith } from '../support/chart.ts';
import { taintkeeper } from '../support/cli.ts';
import { Cluster } from '../support/cluster.ts';
import { run } from '../support/processes.ts';
import { findTool } from '../support/tools.ts';
import { renewAndRestart } from './disturbances.ts';
import { rollBack, useNewFields } from './rollback.ts';
import { NAME, mainStory, succeeds } from './story.ts';

const {
  kubeconfig,
  node,
  image,
  fromChart,
  fromImage,
  chart: ours,
  rollBack: goesBack,
} = new Command('npm run acceptance --')
  .description('Run this on a cluster that you can spare: it taints the node with NoSchedule for a few minutes.')
  .requiredOption('--kubeconfig <file>', 'its current context is used')
  .requiredOption('--node <name>', 'a Ready node with no taints')
  .requiredOption('--image <repository:tag>', 'built from the Dockerfile, and loaded into the cluster or pushed')
  .option('--chart <reference>', 'in place of manifests/chart, such as a packaged one', CHART)
  .option('--from-chart <folder>', 'start with this chart of an earlier release, and upgrade from it')
  .option('--from-image <repository:tag>', "that release's image")
  .option('--roll-back', 'go back to that release before uninstalling')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const CRD = ref('CustomResourceDefinition', 'taintpolicies.taintkeeper.dev');
const HERE = [`--kubeconfig=${kubeconfig}`, '--wait', '--timeout=5m'];
const essence = ({ metadata: { labels, annotations }, spec }) => ({ labels, annotations, spec });
const say = (line) => console.log(`ok  ${line}`);

async function accept(cluster) {
  const { api, mirror } = cluster;
  assert(!fromChart === !fromImage, 'give both --from-chart and --from-image, or neither');
  assert(fromChart || !goesBack, '--roll-back needs --from-chart');
  await refuseRealInstall(cluster.plane.client);
  for (const object of [CRD, ref('Namespace', 'taintkeeper')]) {
    assert(!(await api.get(object)), `${object.kind} ${object.metadata.name} exists; this needs a cluster without it`);
  }
  const before = (await api.get(ref('Node', node))) ?? assert.fail(`there is no node ${node}`);
  assert(!before.spec.taints, `node ${node} has taints`);
  await mirror.follow('Node', 'Pod', 'DaemonSet', 'LimitRange');

  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  function release(verb, { tls, ...more } = {}, chart = ours, name = image) {
    const [, repository, tag] = /^([^@]+):([^:/@]+(?:@.+)?)$/.exec(name) ?? assert.fail(`${name} needs a tag`);
    return succeeds(
      helmWith(chart, verb, { image: { repository, tag }, tls: { mode: 'selfManaged', ...tls }, ...more }, ...HERE),
    );
  }
  try {
    await api.create({ kind: 'Namespace', metadata: { name: 'taintkeeper', labels } });
    await release('install', { tls: { lifetime: '1h' } }, fromChart, fromImage);
    await mirror.follow('TaintPolicy');
    say('the chart is installed under Pod Security "restricted", with a certificate of its own');

    const story = await mainStory(cluster, before, image, say);
    // Under the default lifetime, the certificate of one hour is due for renewal.
    await renewAndRestart(cluster, story, () => release('upgrade'), say);

    await cluster.covered(story.policy);
    const checkup = await taintkeeper('doctor', { kubeconfig });
    assert.equal(checkup.code, 0, checkup.said);
    assert.match(checkup.said, /every part that answers is of version/);
    const served = await servedCertificates(cluster.plane.client, 'taintkeeper', undefined);
    assert.equal(served.filter(({ chain }) => chain.length > 0).length, 2, 'each replica shows its certificate');
    say('the policy is covered, and doctor passes');

    await release('upgrade', { exclusive: { enabled: true } });
    await useNewFields(cluster, story, say);
    const helm = (...args) => succeeds(run(findTool('helm'), [...args, '--namespace=taintkeeper', ...HERE]));
    if (goesBack) await rollBack(cluster, story, () => helm('rollback', 'taintkeeper', '1'), say);

    await cluster.delete(story.policy);
    assert.deepEqual((await api.get(story.dns)).spec.template, story.template, 'the template is as it was');
    await helm('uninstall', 'taintkeeper');
    assert.deepEqual(essence(await api.get(before)), essence(before), 'the node is as it was');
    say('after deleting the policy and uninstalling, the node and the DaemonSet are as they were');
  } catch (error) {
    console.error(
      `What was made is left for you to look at. To remove it:\n  kubectl delete taintpolicy ${NAME}\n` +
        `  helm uninstall taintkeeper --namespace taintkeeper\n  kubectl delete crd ${CRD.metadata.name}\n` +
        `  kubectl delete namespace taintkeeper ${NAME} ${NAME}-hidden`,
    );
    throw error;
  }
  await api.delete(CRD);
  await succeeds(cluster.kubectl(['delete', 'namespace', 'taintkeeper', NAME, `${NAME}-hidden`]));
}

try {
  const client = connect(loadConfig({ kubeconfig }, {}));
  await accept(new Cluster({ client, kubeconfig }, { hasKubelets: true }));
  process.exit(0);
} catch (error) {
  console.error(`failed: ${error.message}`);
  process.exit(1);
}
