// The flags of the three servers. Each has a TAINTKEEPER_* variable.
import { type Command, Option } from 'commander';
import { DEFAULT_NAMESPACE } from '../../shared/api/names.ts';
import { duration, listenAddress, namespaceName, objectName, repeated } from '../values.ts';
import { type DevFlags, GUARD_DELAYS, type ReconcilerFlags, type WebhookFlags } from './flags.ts';

function flag(name: string, description: string, fallback?: string, parse: (text: string) => unknown = String): Option {
  const option = new Option(name, description).argParser(parse);
  option.env(`TAINTKEEPER_${option.name().toUpperCase().replaceAll('-', '_')}`);
  return fallback === undefined ? option : option.default(parse(fallback), fallback);
}

const serverFlags = (metricsListen: string): Option[] => [
  flag('--kubeconfig <file>', "the kubeconfig; otherwise kubectl's, or the pod's service account"),
  flag('--context <name>', "the kubeconfig's context"),
  flag('--as <user>', 'a user to impersonate'),
  flag('--as-group <group>', 'a group to impersonate; repeat it for more').argParser(repeated),
  flag('--metrics-listen <host:port>', 'where to serve /healthz, /readyz and /metrics', metricsListen, listenAddress),
  flag('--log-level <level>', 'how much to log', 'info').choices(['debug', 'info', 'warn', 'error', 'silent']),
  flag('--watch-timeout <duration>', 'how often watches reconnect, which finds a dead one', '30s', duration(1, 3600)),
];

const namespaceFlag = (): Option => flag('--namespace <name>', "taintkeeper's own", DEFAULT_NAMESPACE, namespaceName);

const timingFlags = (): Option[] => [
  flag('--lease-duration <duration>', 'how long a standby waits for a silent leader', '15s', duration(2, 3600)),
  flag(
    '--webhook-grace <duration>',
    'how long the webhook may be down before windows open',
    '30s',
    duration(0, 86_400),
  ),
  flag(
    '--disarm-delay <duration>',
    'how long the guard outlasts a window',
    `${GUARD_DELAYS.disarmDelaySeconds}s`,
    duration(0.1, 60),
  ),
  flag(
    '--restart-delay <duration>',
    'how much longer, if the API server restarted',
    `${GUARD_DELAYS.restartDelaySeconds}s`,
    duration(1, 3600),
  ),
  flag(
    '--stuck-gate-after <duration>',
    'how long a node is behind a gate before it gets a warning Event',
    '5m',
    duration(1, 86_400),
  ),
];

export function addServerCommands(root: Command): void {
  const add = (name: string, description: string, options: Option[]): Command =>
    options.reduce(
      (command, option) => command.addOption(option),
      root.command(name).description(description).helpGroup('Servers:'),
    );

  add('webhook', 'serve the admission webhook', [
    flag('--listen <host:port>', 'where to serve POST /mutate, over HTTPS', ':8443', listenAddress),
    flag('--tls-cert-file <file>', 'the certificate, reloaded when it changes', '/etc/taintkeeper/tls/tls.crt'),
    flag('--tls-key-file <file>', 'its key', '/etc/taintkeeper/tls/tls.key'),
    flag('--shutdown-delay <duration>', 'how long to go on answering after SIGTERM', '1s', duration(0, 60)),
    namespaceFlag(),
    ...serverFlags(':8080'),
  ]).action(async (flags: WebhookFlags) => (await import('./webhook.ts')).runWebhook(flags));

  add('reconciler', 'keep nodes, workloads and status as the policies want them', [
    namespaceFlag(),
    flag('--tls-secret <name>', "issue and renew the webhook's certificate in this Secret", undefined, objectName),
    flag('--tls-lifetime <duration>', 'how long such a certificate lasts', '90d', duration(10, 3650 * 86_400)),
    ...timingFlags(),
    ...serverFlags(':8080'),
  ]).action(async (flags: ReconcilerFlags) => (await import('./reconciler.ts')).runReconciler(flags));

  add('dev', 'run both servers here, against a cluster that can reach this machine', [
    flag('--listen <host:port>', 'where the API server reaches the webhook', '127.0.0.1:9443', listenAddress),
    ...timingFlags(),
    ...serverFlags('127.0.0.1:9080'),
  ]).action(async (flags: DevFlags) => (await import('./dev.ts')).runDev(flags));
}
