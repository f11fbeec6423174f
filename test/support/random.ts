import { InvalidArgumentError } from 'commander';

// Math.random cannot be seeded. This is mulberry32.
export function seeded(seed) {
  let state = seed >>> 0;
  function next() {
    state = (state + 0x6d2b79f5) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }
  const below = (limit) => Math.floor(next() * limit);
  const pick = (items) => items[below(items.length)];
  return {
    below,
    pick,
    between: (low, high) => low + below(high - low + 1),
    chance: (probability) => next() < probability,
    weighted: (items) => pick(items.flatMap((item) => Array(item.weight).fill(item))),
    /** A stream of its own, so that how much one fault draws does not change the next. */
    fork: () => seeded(below(2 ** 32)),
  };
}

/** For a seed, or a count, on the command line. */
export function wholeNumber(text) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number of at most nine digits.');
  return Number(text);
}
