import { batchesOf } from '../../pipeline/flow.ts';
import type { OperatorOf } from '../../protocol/plan.ts';
import type { OperatorInput } from './input.ts';

/** Later calls may finish while an early one is slow, until this many times the concurrency are waiting their turn. */
const LOOKAHEAD = 16;

export async function* mapAsync(
  { concurrency }: OperatorOf<'mapAsync'>,
  input: OperatorInput,
): AsyncGenerator<unknown[]> {
  const { attempt } = input;
  const fn = input.parcel<(record: unknown) => unknown>('fn');
  const calls: { done: boolean; value?: unknown }[] = [];
  let running = 0;
  let failure: { error: unknown } | undefined;
  let wake = (): void => {};
  const onKill = (): void => wake();

  async function start(record: unknown): Promise<void> {
    const call: (typeof calls)[number] = { done: false };
    calls.push(call);
    running++;
    try {
      call.value = await fn(record);
      call.done = true;
    } catch (error) {
      failure ??= { error };
    }
    running--;
    wake();
  }

  /** Gives the results that are next in order, or else waits for some call to end. */
  async function* advance(): AsyncGenerator<unknown[]> {
    attempt.check();
    if (failure) throw failure.error;
    const unfinished = calls.findIndex(({ done }) => !done);
    if (unfinished === 0) await new Promise<void>((resolve) => (wake = resolve));
    else yield calls.splice(0, unfinished < 0 ? calls.length : unfinished).map(({ value }) => value);
  }

  attempt.signal.addEventListener('abort', onKill);
  try {
    for await (const batch of batchesOf(attempt, await input.parent())) {
      for (const record of batch) {
        if (attempt.isDueToYield()) await attempt.pace();
        while (failure || running >= concurrency || calls.length >= concurrency * LOOKAHEAD) yield* advance();
        attempt.check();
        void start(record);
      }
    }
    while (calls.length > 0) yield* advance();
  } finally {
    attempt.signal.removeEventListener('abort', onKill);
  }
}
