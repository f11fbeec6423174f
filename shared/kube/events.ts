// Kubernetes Events. No work waits for one and none is retried. Past a rate limit they are dropped.
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import * as z from 'zod';
import { type Labels, type Meta, metadata, splitList, text, toMeta } from '../api/meta.ts';
import { FIGHT_POLICIES, FIGHT_UNTIL, GROUP, NAME } from '../api/names.ts';
import { messageOf } from '../errors.ts';
import { type Clock, microTimestamp } from '../time.ts';
import type { Client } from './client.ts';
import { create } from './requests.ts';
import { type Resource, pathOf, resource } from './resources.ts';

export const EVENT_REASONS = {
  NodeUpdated: 'Normal',
  NodesUpdated: 'Normal',
  DriftRepaired: 'Warning',
  TolerationsAdded: 'Normal',
  TolerationsReleased: 'Normal',
  DaemonSetRolled: 'Normal',
  TolerationsLeft: 'Warning',
  WindowOpened: 'Normal',
  WindowClosed: 'Normal',
  WindowFailed: 'Warning',
  Intruder: 'Warning',
  OperatorFight: 'Warning',
  LimitReached: 'Warning',
  GateStuck: 'Warning',
  NodesDeselected: 'Warning',
} as const;

export type EventReason = keyof typeof EVENT_REASONS;

export interface Regarding {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid: string;
}

const EVENTS = 'events.k8s.io/v1';
/** The limit applies to each kind and reason separately, so that a bulk change cannot crowd out a warning. */
const BURST = 25;
const REFILL_MS = 2000;
const REPEAT_MS = 60_000;
/** The API server allows 1,024 bytes, and a character takes at most three. */
const MAX_NOTE = 340;

export class Recorder {
  readonly #client: Client;
  readonly #log: Logger;
  readonly #clock: Clock;
  /** When each bucket will be full again. */
  readonly #fullAt = new Map<string, number>();
  readonly #sentAt = new Map<string, number>();

  constructor({ client, log, clock }: { client: Client; log: Logger; clock: Clock }) {
    this.#clock = clock;
    this.#client = client;
    this.#log = log;
  }

  /** The API server keeps events about cluster-scoped objects in `default`. */
  record(
    regarding: Regarding,
    reason: EventReason,
    note: string,
    { namespace = 'default', annotations }: { namespace?: string; annotations?: Labels } = {},
  ): void {
    if (
      !this.#allows(`${regarding.kind} ${reason}`, `${regarding.uid} ${reason} ${note} ${JSON.stringify(annotations)}`)
    )
      return;
    const event = {
      metadata: { generateName: `${NAME}-`, annotations },
      eventTime: microTimestamp(this.#clock.date()),
      reportingController: `${GROUP}/${NAME}`,
      reportingInstance: hostname(),
      type: EVENT_REASONS[reason],
      action: 'Reconcile',
      reason,
      regarding,
      note: Buffer.byteLength(note) > 1024 ? `${note.slice(0, MAX_NOTE)}...` : note,
    };
    create(this.#client, pathOf(EVENTS, 'events', { namespace }), event).catch((error: unknown) => {
      this.#log.warn({ reason, error: messageOf(error) }, 'cannot record an event');
    });
  }

  #allows(bucket: string, content: string): boolean {
    const now = this.#clock.now();
    for (const [key, at] of this.#sentAt) {
      if (now - at < REPEAT_MS) break;
      this.#sentAt.delete(key);
    }
    const fullAt = Math.max(now, this.#fullAt.get(bucket) ?? 0) + REFILL_MS;
    if (this.#sentAt.has(content) || fullAt - now > BURST * REFILL_MS) return false;
    this.#fullAt.set(bucket, fullAt);
    this.#sentAt.set(content, now);
    return true;
  }
}

/**
 * A write that admission undoes stores nothing, so only the webhook sees such a fight. It tells the reconciler by an
 * Event.
 */
export interface Fight extends Meta {
  /** The DaemonSet's or the node's. */
  objectUid: string;
  /** The time of day, in milliseconds, of the report. */
  at: number;
  /** The time of day, in milliseconds, at which the fight is over unless another report has come. */
  until: number;
  /** For a node: the policies whose taints or labels are being removed, and by whom. */
  policies: string[];
  note: string;
}

/** How long a report stands that does not say, as those of the first release do not. */
const DEFAULT_FIGHT_MS = 300_000;

const fightSchema = z
  .object({
    metadata: metadata.extend({ annotations: z.object({ [FIGHT_UNTIL]: text, [FIGHT_POLICIES]: text }).nullish() }),
    eventTime: text,
    note: text,
    regarding: z.object({ uid: text }).nullish(),
  })
  .transform(({ metadata, eventTime, note, regarding }): Fight => ({
    ...toMeta(metadata),
    objectUid: regarding?.uid ?? '',
    at: Date.parse(eventTime ?? ''),
    until: Date.parse(metadata.annotations?.[FIGHT_UNTIL] ?? '') || Date.parse(eventTime ?? '') + DEFAULT_FIGHT_MS,
    policies: splitList(metadata.annotations?.[FIGHT_POLICIES]),
    note: note ?? '',
  }));

export const FIGHTS: Resource<Fight> = {
  ...resource(EVENTS, 'events', (raw) => fightSchema.parse(raw)),
  query: { fieldSelector: 'reason=OperatorFight' },
};
