// A clock that moves only when a test moves it.
import { setImmediate } from 'node:timers/promises';
import { Clock } from '../../shared/time.ts';

export class TestClock extends Clock {
  #now = 0;
  #timers = new Set();

  now() {
    return this.#now;
  }

  date() {
    return new Date(Date.UTC(2030, 0, 1) + this.#now);
  }

  after(ms, action) {
    const timer = { due: this.#now + Math.max(0, ms), action };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Runs each timer that falls due, in order, and lets the promises and streams that it wakes run on. */
  async advance(ms = 0) {
    for (const end = this.#now + ms; ;) {
      for (let turn = 0; turn < 3; turn++) await setImmediate();
      const [next] = [...this.#timers].filter(({ due }) => due <= end).sort((a, b) => a.due - b.due);
      this.#now = Math.max(this.#now, next?.due ?? end);
      if (!next) return;
      this.#timers.delete(next);
      next.action();
    }
  }

  /** Time passes and no timer runs, as for a process that is frozen. */
  freezeFor(ms) {
    this.#now += ms;
  }
}
