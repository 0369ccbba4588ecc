import { batchesOf } from '../../pipeline/flow.ts';
import type { Locator, Origin } from '../../pipeline/origins.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import { Caller, SKIPPED } from './caller.ts';
import type { OperatorInput } from './input.ts';

/** Later calls may finish while an early one is slow, until this many times the concurrency are waiting their turn. */
const LOOKAHEAD = 16;
/** A back-off lasts as long as many calls. */
const LOOKAHEAD_WITH_RETRIES = 64;

/** The call for one record. `locator` and `index` say where that record is from. */
interface Call {
  done: boolean;
  value: unknown;
  readonly locator: Locator | undefined;
  readonly index: number;
}

const isKept = ({ value }: Call): boolean => value !== SKIPPED;

/** Takes calls without their values, since a locator lives as long as any batch that is made from them. */
const locatorOf =
  (calls: readonly Pick<Call, 'locator' | 'index'>[]): Locator =>
  (at) =>
    calls[at]!.locator?.(calls[at]!.index);

export async function* mapAsync(operator: TaskOperator<'mapAsync'>, input: OperatorInput): AsyncGenerator<unknown[]> {
  const { attempt } = input;
  const { concurrency, retries } = operator.tuning;
  const maxCalls = concurrency * (retries > 0 ? LOOKAHEAD_WITH_RETRIES : LOOKAHEAD);
  const calls: Call[] = [];
  let running = 0;
  let failure: { error: unknown; origin: Origin | undefined } | undefined;
  let wake = (): void => {};
  const onChange = (): void => wake();
  const caller = new Caller(operator, input, onChange);
  const { call: fn } = caller;

  async function start(record: unknown, locator: Locator | undefined, index: number): Promise<void> {
    const call: Call = { done: false, value: undefined, locator, index };
    calls.push(call);
    running++;
    try {
      call.value = await fn(record);
      call.done = true;
    } catch (error) {
      failure ??= { error, origin: locator?.(index) };
      caller.close();
    }
    running--;
    wake();
  }

  /** Gives the results that are next in order, or else waits for some call to end. */
  async function* advance(): AsyncGenerator<unknown[]> {
    attempt.check();
    if (failure) {
      if (attempt.origins) attempt.origins.blamed = failure;
      throw failure.error;
    }
    const unfinished = calls.findIndex(({ done }) => !done);
    if (unfinished === 0) return await caller.awaitChange(new Promise((resolve) => (wake = resolve)), running);
    const count = Math.min(unfinished < 0 ? calls.length : unfinished, input.progress?.limit() ?? Infinity);
    const finished = calls.splice(0, count).filter(isKept);
    const values = finished.map(({ value }) => value);
    attempt.origins?.note(values, locatorOf(finished.map(({ locator, index }) => ({ locator, index }))));
    if (values.length > 0) yield values;
    input.progress?.settle(count);
  }

  attempt.signal.addEventListener('abort', onChange);
  try {
    const cursor = attempt.position.cursor();
    for await (const batch of batchesOf(attempt, await input.parent())) {
      cursor.hold(batch.length);
      const locator = attempt.origins?.locatorOf(batch);
      for (let index = 0; index < batch.length; index++) {
        if (attempt.isDueToYield()) await attempt.pace();
        while (failure || running >= concurrency || calls.length >= maxCalls) yield* advance();
        attempt.check();
        cursor.advance(1);
        void start(batch[index], locator, index);
      }
      // The next batch may be long in coming, and a durable RDD cannot store what it has not been given.
      while (input.progress && calls[0]?.done) yield* advance();
      cursor.release();
    }
    while (calls.length > 0) yield* advance();
  } finally {
    caller.close();
    attempt.signal.removeEventListener('abort', onChange);
  }
}
