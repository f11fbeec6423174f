// What is remembered, logged and recorded of windows.
import type { Marker } from '../../shared/api/marker.ts';
import { keyOf } from '../../shared/api/meta.ts';
import { type LastWindow, MAX_SAMPLES } from '../../shared/api/policy/status.ts';
import { textOf } from '../../shared/api/taints.ts';
import type { Pod } from '../../shared/api/workload.ts';
import type { Candidate } from '../../shared/decide/windows/candidates.ts';
import type { Outcome } from '../../shared/decide/windows/outcome.ts';
import type { EventReason } from '../../shared/kube/events.ts';
import { timestamp } from '../../shared/time.ts';
import { type Context, nodeEvent, policyEvent } from '../context.ts';
import type { Result } from './monitor.ts';

/** The node's name, and the policies that want the lifted taints. */
type WindowIdentity = Pick<Marker, 'name' | 'policies'>;

export interface WindowContext extends Context {
  reports: WindowReports;
}

export const isSuccess = ({ reason }: Outcome): boolean => reason === 'PodBound' || reason === 'VolumeProvisioning';

export class WindowReports {
  readonly #context: Context;

  /** By the marker's uid and the node, this holds the function that reports a window's outcome once the window's taints are back. */
  readonly #due = new Map<string, () => void>();

  constructor(context: Context) {
    this.#context = context;
  }

  opened(name: string, marker: Marker, candidates: readonly Candidate[]): void {
    const [taints, workloads] = [marker.taints.map(textOf), candidates.map(({ key }) => key)];
    this.#context.log.info({ node: name, taints, workloads }, 'opened a window');
    this.#event(
      { ...marker, name },
      'WindowOpened',
      `lifted ${taints.join(', ')} from ${name} for ${workloads.join(', ')}`,
    );
  }

  ended(window: WindowIdentity, results: readonly Result[], residents: ReadonlySet<string>): void {
    for (const { candidate, outcome, pod } of results)
      this.#context.observed.backoff.record(candidate, outcome, pod, residents, this.#context.clock.now());
    const outcomes = results.map(({ outcome }) => outcome);
    const outcome = outcomes.find((one) => !isSuccess(one)) ?? outcomes[0];
    if (outcome) this.#announce(window, outcome);
  }

  /** For a candidate whose window is not opened, because it could not succeed. */
  declined(candidate: Candidate, outcome: Outcome): void {
    const { observed, changes, clock } = this.#context;
    observed.backoff.record(candidate, outcome, undefined, new Set(), clock.now());
    changes.announce({ of: 'status', policies: candidate.policies.map(({ name }) => name) });
  }

  /** Closing may take several attempts, and until one succeeds the window has not ended. */
  whenClosed(name: string, { uid }: Marker, report: () => void): void {
    this.#due.set(`${uid} ${name}`, report);
  }

  closed(name: string, marker: Marker, wasOpen: boolean): void {
    const report = this.#due.get(`${marker.uid} ${name}`);
    this.#due.delete(`${marker.uid} ${name}`);
    if (report) report();
    else if (wasOpen)
      this.#announce({ ...marker, name }, { reason: 'WindowInterrupted', message: 'it was found open, and closed' });
  }

  guarded(markers: readonly Marker[]): void {
    const { windowsOpen, oldestWindow } = this.#context.metrics;
    const armed = markers.map(({ created }) => Date.parse(created) / 1000);
    windowsOpen.set(markers.reduce((sum, { nodes }) => sum + nodes.length, 0));
    oldestWindow.set(armed.length > 0 ? Math.min(...armed) : 0);
  }

  intruded(window: WindowIdentity, pods: readonly Pod[]): void {
    if (pods.length === 0) return;
    const intruders = pods.map(keyOf).sort();
    this.#context.metrics.intruders.inc(pods.length);
    this.#context.log.error({ node: window.name, pods: intruders }, 'pods got in through a window with no pass');
    this.#event(window, 'Intruder', `got onto ${window.name} during a window, with no pass: ${intruders.join(', ')}`);
    const unknown = {
      node: window.name,
      closedAt: timestamp(this.#context.clock.date()),
      reason: 'WindowInterrupted',
      message: 'it was found closed',
    };
    this.#remember(window, (last) => ({
      ...(last?.node === window.name ? last : unknown),
      intruders: intruders.slice(0, MAX_SAMPLES),
    }));
  }

  #announce(window: WindowIdentity, outcome: Outcome): void {
    const { reason, message } = outcome;
    this.#context.metrics.windows.inc({ outcome: reason });
    this.#context.log[isSuccess(outcome) ? 'info' : 'warn'](
      { node: window.name, reason, detail: message },
      'a window ended',
    );
    const note = `the window on ${window.name} ended with ${reason}: ${message}`;
    this.#event(window, isSuccess(outcome) ? 'WindowClosed' : 'WindowFailed', note);
    this.#remember(window, () => ({
      node: window.name,
      closedAt: timestamp(this.#context.clock.date()),
      reason,
      message,
    }));
  }

  #remember({ policies }: WindowIdentity, update: (last: LastWindow | undefined) => LastWindow): void {
    const {
      caches,
      observed: { lastWindows },
    } = this.#context;
    const uids = new Map(caches.policies.store.values().map(({ name, uid }) => [uid, name]));
    for (const uid of lastWindows.keys()) if (!uids.has(uid)) lastWindows.delete(uid);
    for (const [uid, name] of uids) if (policies.includes(name)) lastWindows.set(uid, update(lastWindows.get(uid)));
    this.#context.changes.announce({ of: 'status', policies });
  }

  #event({ name, policies }: WindowIdentity, reason: EventReason, note: string): void {
    const node = this.#context.caches.nodes.store.get(name);
    if (node) nodeEvent(this.#context, node, reason, note);
    for (const policy of policies) policyEvent(this.#context, policy, reason, note);
  }
}
