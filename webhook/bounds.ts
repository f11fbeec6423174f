// Bounds on what callers can make the webhook hold in memory. Anyone who can reach its port can send it anything.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** A review holds the object twice, and the API server takes objects of up to 3 MiB. */
export const BODY_LIMIT = 7 * 2 ** 20;
/** Go's JSON parser stops at a depth of 10,000, and the review adds a few levels around the object. */
const MAX_DEPTH = 10_010;
/** Parsed, each value takes tens of times the bytes of its JSON. These are far beyond any object that etcd can store. */
const MAX_VALUES = 400_000;
const MAX_VALUES_IN_ONE = 30_000;

const [QUOTE, BACKSLASH, COMMA] = [0x22, 0x5c, 0x2c];
/** With this bit set, `[` reads as `{` and `]` as `}`. */
const [BRACE_BIT, OPENING, CLOSING] = [0x20, 0x7b, 0x7d];

/** Why the JSON must not be parsed, if it must not. A parser can tell only once it has used the memory. */
export function excessOf(json: string): string | undefined {
  // Nearly every review is too short to be nested that deep, and is not scanned.
  if (json.length <= MAX_DEPTH) return undefined;
  /** How many values each open array or object has so far. */
  const open: number[] = [];
  let [values, inThisOne] = [0, 0];
  for (let i = 0; i < json.length; i++) {
    const code = json.charCodeAt(i);
    if (code === QUOTE) {
      i = endOfString(json, i);
    } else if ((code | BRACE_BIT) === CLOSING) {
      inThisOne = open.pop() ?? 0;
    } else if (code === COMMA || (code | BRACE_BIT) === OPENING) {
      if (code !== COMMA && open.push(inThisOne) > MAX_DEPTH) return `it is nested more than ${MAX_DEPTH} deep`;
      inThisOne = code === COMMA ? inThisOne + 1 : 1;
      if (++values > MAX_VALUES || inThisOne > MAX_VALUES_IN_ONE) return 'it has too many values';
    }
  }
  return undefined;
}

function endOfString(json: string, start: number): number {
  let i = start + 1;
  while (i < json.length && json.charCodeAt(i) !== QUOTE) i += json.charCodeAt(i) === BACKSLASH ? 2 : 1;
  return i;
}

const LARGE = 256 * 1024;
const COLLECT_AFTER = 2 * 2 ** 20;

function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc()');
}

/** The bytes of the requests that are under way. Large ones have a share of their own, so they cannot crowd out a pod. */
export class BytesInFlight {
  /** The API server has at most 200 writes under way by default, and a pod's review is some 10 kB. */
  readonly #free = { small: 16 * 2 ** 20, large: 2 * BODY_LIMIT };
  #largeSinceCollection = 0;

  /** Returns the function that gives the bytes back, or undefined if there is no room for them. */
  take(bytes: number): (() => void) | undefined {
    const share = bytes > LARGE ? 'large' : 'small';
    if (bytes > this.#free[share]) return undefined;
    this.#free[share] -= bytes;
    return () => {
      this.#free[share] += bytes;
      if (share === 'large') this.#noteGarbage(bytes);
    };
  }

  /**
   * V8 puts off collecting for longer the more was in use at its last collection, and it does not count a socket's
   * buffers. Left to itself, it lets a series of large bodies take the process past its memory limit.
   */
  #noteGarbage(bytes: number): void {
    this.#largeSinceCollection += bytes;
    if (this.#largeSinceCollection < COLLECT_AFTER) return;
    this.#largeSinceCollection = 0;
    setImmediate(collectGarbage);
  }
}
