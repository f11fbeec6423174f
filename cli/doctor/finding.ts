export interface Finding {
  /** A warning is something that works, but less well. */
  result: 'ok' | 'warning' | 'unchecked' | 'failed';
  message: string;
  fix?: string;
}

export const REAPPLY = 'apply the chart again: helm upgrade, or kubectl apply';

export const ok = (message: string): Finding => ({ result: 'ok', message });
export const warning = (message: string, fix: string): Finding => ({ result: 'warning', message, fix });
export const unchecked = (message: string, fix: string): Finding => ({ result: 'unchecked', message, fix });
export const failed = (message: string, fix: string): Finding => ({ result: 'failed', message, fix });

export const seePods = (namespace: string, server: string): string =>
  `see kubectl -n ${namespace} describe pods -l app.kubernetes.io/component=${server}, and their logs`;

export const reachWebhook = (namespace: string): string =>
  `${seePods(namespace, 'webhook')}; the API server must be able to reach their port`;
