import { batchesOf } from '../../pipeline/flow.ts';
import type { Locator, Origin } from '../../pipeline/origins.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import type { OperatorInput } from './input.ts';

/** Later calls may finish while an early one is slow, until this many times the concurrency are waiting their turn. */
const LOOKAHEAD = 16;

/** The call for one record. `locator` and `index` say where that record is from. */
interface Call {
  done: boolean;
  value: unknown;
  readonly locator: Locator | undefined;
  readonly index: number;
}

/** Takes calls without their values, since a locator lives as long as any batch that is made from them. */
const locatorOf =
  (calls: readonly Pick<Call, 'locator' | 'index'>[]): Locator =>
  (at) =>
    calls[at]!.locator?.(calls[at]!.index);

export async function* mapAsync(operator: TaskOperator<'mapAsync'>, input: OperatorInput): AsyncGenerator<unknown[]> {
  const { attempt } = input;
  const { concurrency } = operator.tuning;
  const fn = input.unpack(operator.fn);
  const calls: Call[] = [];
  let running = 0;
  let failure: { error: unknown; origin: Origin | undefined } | undefined;
  let wake = (): void => {};
  const onKill = (): void => wake();

  async function start(record: unknown, locator: Locator | undefined, index: number): Promise<void> {
    const call: Call = { done: false, value: undefined, locator, index };
    calls.push(call);
    running++;
    try {
      call.value = await fn(record);
      call.done = true;
    } catch (error) {
      failure ??= { error, origin: locator?.(index) };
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
    if (unfinished === 0) return await new Promise<void>((resolve) => (wake = resolve));
    const finished = calls.splice(0, unfinished < 0 ? calls.length : unfinished);
    const values = finished.map(({ value }) => value);
    attempt.origins?.note(values, locatorOf(finished.map(({ locator, index }) => ({ locator, index }))));
    yield values;
  }

  attempt.signal.addEventListener('abort', onKill);
  try {
    for await (const batch of batchesOf(attempt, await input.parent())) {
      const locator = attempt.origins?.locatorOf(batch);
      for (let index = 0; index < batch.length; index++) {
        if (attempt.isDueToYield()) await attempt.pace();
        while (failure || running >= concurrency || calls.length >= concurrency * LOOKAHEAD) yield* advance();
        attempt.check();
        void start(batch[index], locator, index);
      }
    }
    while (calls.length > 0) yield* advance();
  } finally {
    attempt.signal.removeEventListener('abort', onKill);
  }
}
