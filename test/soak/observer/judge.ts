// Replays a history, and holds each event against the promises.
import { exclusiveRules } from './exclusive.ts';
import { gateRules } from './gates.ts';
import { limitRules } from './limits.ts';
import { overlapRules } from './overlap.ts';
import { ownershipRules } from './ownership.ts';
import { World } from './reading.ts';
import { tolerationRules } from './tolerations.ts';
import { windowRules } from './windows.ts';

export function judge(events) {
  const world = new World();
  const figures = {
    events: events.length,
    windows: 0,
    longestWindowMs: 0,
    refusedBindings: 0,
    evictingTaints: 0,
    podsUnderEdits: 0,
    gatesOpened: 0,
    batches: 0,
    limitsReached: 0,
    steeredAway: 0,
    tenantsAdmitted: 0,
  };
  const violations = [];
  let current;
  const report = (promise, message) => violations.push({ promise, message, version: current.version, at: current.at });
  const rules = [windowRules, ownershipRules, tolerationRules, gateRules, limitRules, overlapRules, exclusiveRules].map(
    (make) => make({ world, report, figures }),
  );

  for (current of events) {
    const { object, isDeletion, at } = current;
    const before = world.apply(current);
    for (const rule of rules) rule[object.kind]?.(isDeletion ? undefined : object, before, at);
  }
  return { world, figures, violations };
}
