// A decision that visits every node or pod of a large cluster takes seconds. It is written as a generator that yields
// now and then, so that the reconciler can close windows and renew its Lease in between. A command runs it in one go.

export type Steps<T> = Generator<void, T, void>;

const ITEMS_PER_STEP = 25;

export function complete<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export function* forEachInSteps<T>(items: Iterable<T>, work: (item: T) => void): Steps<void> {
  let count = 0;
  for (const item of items) {
    work(item);
    if (++count % ITEMS_PER_STEP === 0) yield;
  }
}

export function* flatMapInSteps<T, R>(items: Iterable<T>, work: (item: T) => R | R[]): Steps<R[]> {
  const results: (R | R[])[] = [];
  yield* forEachInSteps(items, (item) => results.push(work(item)));
  return results.flatMap((result) => result);
}

export function filterInSteps<T>(items: Iterable<T>, test: (item: T) => unknown): Steps<T[]> {
  return flatMapInSteps<T, T>(items, (item) => (test(item) ? [item] : []));
}
