import { Gauge, type Registry } from 'prom-client';
import { RELEASE_VERSION } from '../../shared/version.ts';

export function addBuildInfo(registry: Registry): void {
  const help = 'Always 1. The label has the version of taintkeeper.';
  new Gauge({ name: 'taintkeeper_build_info', help, labelNames: ['version'], registers: [registry] }).set(
    { version: RELEASE_VERSION },
    1,
  );
}
