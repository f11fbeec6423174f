// The watches of this process that have been failing for long. What they feed is out of date, and we must say so.
import { Gauge, type Registry } from 'prom-client';

interface Failure {
  resource: string;
  message: string;
}

export class WatchHealth {
  /** When the API server had last forgotten a watch's version, as it has after a restart. */
  expiredAt = -Infinity;
  readonly #failing = new Map<object, Failure>();
  readonly #listeners = new Set<() => void>();
  readonly #gauge: Gauge<'resource'>;

  constructor(registry: Registry) {
    this.#gauge = new Gauge({
      name: 'taintkeeper_watch_failing',
      help: '1 while a watch of this resource has been failing for long, so that its cache is out of date.',
      labelNames: ['resource'],
      registers: [registry],
    });
  }

  /** Undefined says that the watch works, or has been stopped. */
  set(watch: object, resource: string, message: string | undefined): void {
    const wasFailing = this.#failing.has(watch);
    if (message === undefined) this.#failing.delete(watch);
    else if (!wasFailing) this.#failing.set(watch, { resource, message });
    this.#gauge.set({ resource }, Number([...this.#failing.values()].some((one) => one.resource === resource)));
    if (wasFailing !== this.#failing.has(watch)) for (const listener of this.#listeners) listener();
  }

  /** Describes one of the failing watches, if there are any. */
  failure(): string | undefined {
    const [first] = this.#failing.values();
    return first && `taintkeeper cannot watch ${first.resource}, so what it knows may be out of date: ${first.message}`;
  }

  /** Returns the function that ends the subscription. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
