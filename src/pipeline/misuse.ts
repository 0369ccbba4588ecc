import { show } from '../check/index.ts';

// What the engine says when a user's function gives it something that it would otherwise get wrong in silence.

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

export function refusePromise(promise: PromiseLike<unknown>, method: string): never {
  // Nobody will await it, and its rejection must not bring the executor down.
  promise.then(undefined, () => {});
  throw new TypeError(
    `The function passed to ${method}() returned a promise, but ${method}() does not await. ` +
      'Do the asynchronous work in mapAsync() first.',
  );
}

export function refuseNonPair(record: unknown, method: string): never {
  throw new TypeError(
    `${method}() needs [key, value] pairs, but a record is ${show(record)}. Make pairs with map() or keyBy().`,
  );
}

export function refuseNonNumber(record: unknown, method: string): never {
  throw new TypeError(
    `${method}() needs numbers, but a record is ${show(record)}. Convert them first, as with map(Number).`,
  );
}

/** The records that a function returned. A string is one record, not its characters. */
export function recordsIn(returned: unknown, method: string): Iterator<unknown> {
  if (typeof returned === 'string') return [returned].values();
  if (isThenable(returned)) refusePromise(returned, method);
  const iterable = returned as Partial<Iterable<unknown> & AsyncIterable<unknown>> | null | undefined;
  const iterate = iterable?.[Symbol.iterator];
  if (iterate) return iterate.call(iterable);
  const advice = iterable?.[Symbol.asyncIterator] ? 'Use mapPartitions() or mapAsync()' : 'Return [] for no records';
  throw new TypeError(
    `The function passed to ${method}() must return an array or another iterable, but it returned ${show(returned)}. ${advice}.`,
  );
}
