import { startReconciler } from '../../reconciler/reconciler.ts';
import type { ReconcilerFlags, TimingFlags } from './flags.ts';
import { startProcess } from './process.ts';

export function timings(flags: TimingFlags) {
  return {
    leaseSeconds: Math.ceil(flags.leaseDuration),
    webhookGraceSeconds: flags.webhookGrace,
    disarmDelaySeconds: flags.disarmDelay,
    restartDelaySeconds: flags.restartDelay,
    stuckGateSeconds: flags.stuckGateAfter,
  };
}

export async function runReconciler(flags: ReconcilerFlags): Promise<void> {
  const server = await startProcess('reconciler', flags);
  const tls = flags.tlsSecret ? { secret: flags.tlsSecret, lifetimeSeconds: flags.tlsLifetime } : undefined;
  const reconciler = startReconciler({ ...server, ...timings(flags), namespace: flags.namespace, tls }, server.stop);
  server.readyWhen(() => reconciler.isReady());
  await reconciler.done;
}
