// The seed fixes which faults come, in what order and at which step of a window. It cannot fix how they interleave.
import { seeded } from '../../support/random.ts';
import { MOMENTS } from '../aim.ts';
import { NODE_FAULTS } from './nodes.ts';
import { POLICY_FAULTS } from './policies.ts';
import { PROCESS_FAULTS } from './processes.ts';
import { PROWLER_FAULTS } from './prowlers.ts';
import { TEAM_FAULTS } from './teams.ts';
import { WORKLOAD_FAULTS } from './workloads.ts';

/** `aimed` is the share that waits for a window. `strike` returns false if it found nothing to strike. */
const FAULTS = [
  ...PROCESS_FAULTS,
  ...POLICY_FAULTS,
  ...WORKLOAD_FAULTS,
  ...NODE_FAULTS,
  ...TEAM_FAULTS,
  ...PROWLER_FAULTS,
];

export function* schedule(seed, { restarts }) {
  const random = seeded(seed);
  const faults = FAULTS.filter(({ restartsApiServer }) => restarts || !restartsApiServer);
  for (;;) {
    const fault = random.weighted(faults);
    // An open node is where most is at stake.
    const moment = random.chance(fault.aimed) ? random.pick([...MOMENTS, 'open', 'open']) : undefined;
    yield { fault, moment, gapMs: random.below(500), random: random.fork() };
  }
}
