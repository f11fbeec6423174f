import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { Gauge, type Registry } from 'prom-client';
import type { Client } from '../shared/kube/client.ts';
import { Recorder } from '../shared/kube/events.ts';
import { type Term, lead } from '../shared/kube/leader.ts';
import type { WatchContext } from '../shared/kube/watch.ts';
import { whenAborted } from '../shared/time.ts';
import { CertificateLoop, type SelfManagedTls } from './certificates.ts';
import type { Context, Settings } from './context.ts';
import { reconcilerMetrics } from './metrics.ts';
import { NodeLoop } from './nodes/loop.ts';
import { PolicyLoop } from './policies/loop.ts';
import { Caches } from './state/caches.ts';
import { ChangeFeed } from './state/changes.ts';
import { ObservationStore } from './state/observations.ts';
import { WindowLoop } from './windows/loop.ts';
import { disarmClosedWindows } from './windows/recovery.ts';
import { DaemonSetLoop } from './workloads/daemon-set-loop.ts';
import { followPodFights } from './workloads/pod-fights.ts';
import { startPodLoop } from './workloads/pod-loop.ts';

interface ReconcilerOptions extends WatchContext, Settings {
  registry: Registry;
  leaseSeconds: number;
  takeOver?: boolean;
  tls?: SelfManagedTls | undefined;
}

interface Reconciler {
  /** Whether the caches have synced and are being kept current. A standby is ready too. */
  isReady(): boolean;
  /** Resolves after `stop`, once the windows are closed and the Lease is released. */
  done: Promise<void>;
}

/** Within the usual 30 s that a pod is given to stop. */
const LEAVING_MS = 15_000;

export function startReconciler(options: ReconcilerOptions, stop: AbortSignal): Reconciler {
  const { log, clock } = options;
  const watching = new AbortController();
  const changes = new ChangeFeed();
  const observed = new ObservationStore(changes, options);
  const unsubscribe = options.health.subscribe(() => changes.announce({ of: 'status' }));
  watching.signal.addEventListener('abort', unsubscribe);
  const caches = new Caches({ ...options, changes, observed }, watching.signal);
  const metrics = reconcilerMetrics(options.registry);
  const identity = `${hostname()}_${randomBytes(4).toString('hex')}`;

  const contextFor = (client: Client, signal: AbortSignal): Context => {
    const recorder = new Recorder({ client, log, clock });
    return { ...options, client, caches, observed, changes, metrics, recorder, signal };
  };
  let hasHandedOver = false;

  async function work({ client, lost }: Term): Promise<void> {
    const signal = AbortSignal.any([stop, lost]);
    setMaxListeners(0, signal);
    metrics.leader.set(1);
    observed.clear();
    await runTerm(contextFor(client, signal), options.tls);
    hasHandedOver = !lost.aborted;
    // A standby must not go on reporting what it knew as the leader.
    for (const metric of Object.values(metrics)) if (metric instanceof Gauge) metric.reset();
  }

  const done = lead({ ...options, identity }, stop, work)
    .then(() =>
      hasHandedOver ? disarmClosedWindows(contextFor(options.client, AbortSignal.timeout(LEAVING_MS))) : undefined,
    )
    .finally(() => watching.abort());
  return { isReady: () => caches.synced && options.health.failure() === undefined, done };
}

async function runTerm(context: Context, tls: SelfManagedTls | undefined): Promise<void> {
  const { caches, signal } = context;
  const ended = whenAborted(signal);

  // Windows that the last leader left open are closed first. That needs only the markers, so it waits for no other
  // cache.
  const policiesAreFresh = caches.policies.resync();
  await Promise.race([caches.markers.resync(), ended]);
  const windows = new WindowLoop(context);
  if (tls) new CertificateLoop(context, tls);

  // The policies are listed again, because a standby's watch may have stalled, and acting on an old policy would undo
  // the last leader's work.
  await Promise.race([Promise.all([policiesAreFresh, caches.ready]), ended]);
  // For the same reason, the nodes that the last leader tainted are not counted from a standby's watch.
  if (caches.cluster.policies.unsuspended.some(({ limits }) => limits?.maxTaintedNodes !== undefined)) {
    await Promise.race([caches.nodes.resync(), ended]);
  }
  if (!signal.aborted) {
    new NodeLoop(context);
    startPodLoop(context);
    followPodFights(context);
    new DaemonSetLoop(context);
    new PolicyLoop(context);
    windows.start();
  }

  await ended;
  await windows.settled();
}
