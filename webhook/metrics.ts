import { Counter, Gauge, Histogram, type Registry } from 'prom-client';

export function webhookMetrics(registry: Registry) {
  const registers = [registry];
  return {
    admissions: new Counter({
      name: 'taintkeeper_admissions_total',
      help: 'Admission reviews, by the kind of object and what became of it.',
      labelNames: ['kind', 'result'] as const,
      registers,
    }),
    validations: new Counter({
      name: 'taintkeeper_validations_total',
      help: 'Reviews by the validating webhook, of pods and DaemonSets that could pass a taint.',
      labelNames: ['kind'] as const,
      registers,
    }),
    refusals: new Counter({
      name: 'taintkeeper_pool_refusals_total',
      help: 'Pods and DaemonSets that could get into an exclusive pool, and were refused or only warned.',
      labelNames: ['policy', 'result'] as const,
      registers,
    }),
    duration: new Histogram({
      name: 'taintkeeper_admission_duration_seconds',
      help: 'Time from a parsed review to its answer.',
      buckets: [0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5],
      registers,
    }),
    reverts: new Counter({
      name: 'taintkeeper_reverts_total',
      help: 'DaemonSet updates that would have dropped an injected toleration.',
      registers,
    }),
    taintsKept: new Counter({
      name: 'taintkeeper_taints_kept_total',
      help: 'Node updates that would have dropped a taint which a policy keeps.',
      registers,
    }),
    certificateExpiry: new Gauge({
      name: 'taintkeeper_certificate_expiry_timestamp_seconds',
      help: 'When the certificate being served expires.',
      registers,
    }),
  };
}

export type WebhookMetrics = ReturnType<typeof webhookMetrics>;
