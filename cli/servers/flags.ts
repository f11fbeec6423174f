// The servers' flags, as commander parses them.
import type { Listen } from '../values.ts';

export interface ServerFlags {
  kubeconfig?: string;
  context?: string;
  as?: string;
  asGroup?: string[];
  metricsListen: Listen;
  logLevel: string;
  watchTimeout: number;
}

export interface WebhookFlags extends ServerFlags {
  namespace: string;
  listen: Listen;
  tlsCertFile: string;
  tlsKeyFile: string;
  shutdownDelay: number;
}

export interface TimingFlags {
  leaseDuration: number;
  webhookGrace: number;
  disarmDelay: number;
  restartDelay: number;
  stuckGateAfter: number;
}

export interface ReconcilerFlags extends ServerFlags, TimingFlags {
  namespace: string;
  tlsSecret?: string;
  tlsLifetime: number;
}

export interface DevFlags extends ServerFlags, TimingFlags {
  listen: Listen;
}

/** The defaults of --disarm-delay and --restart-delay. `cleanup` waits as long before it removes a marker. */
export const GUARD_DELAYS = { disarmDelaySeconds: 2, restartDelaySeconds: 60 };
