import { batchesOf, type Flow, recordFlow, withStep } from '../../pipeline/flow.ts';
import { mayReuseRecords, type Step } from '../../pipeline/loop.ts';
import { shifted } from '../../pipeline/origins.ts';
import { FatalError } from '../../protocol/errors.ts';
import type { Attempt } from '../attempt.ts';
import type { InputProgress } from './input.ts';

// How to know which output belongs to which input, through a chain of per-record operators. Marks travel between the
// batches. Each operator passes one on after the output for all the input before it, and before any other output.

export type Batches = AsyncIterable<unknown[]>;

/** So many of a unit's input records have gone before. `Infinity` ends the unit. */
export type OnMark = (count: number) => void;

/** It calls `onMark` only while it is being pulled, which is when its consumer has finished with every earlier batch. */
export type Marked = (onMark: OnMark) => Batches;

/** Cuts batches so that a mark comes several times a second, however slowly the records are consumed. */
export class Slicer {
  readonly #attempt: Attempt;
  readonly #maxLength: number;
  #length = 1;

  constructor(attempt: Attempt, maxLength: number) {
    this.#attempt = attempt;
    this.#maxLength = maxLength;
  }

  /** Leaves out the first `skip` records of the first unit. `source` marks only the ends of units. */
  slice(source: Marked, skip: number): Marked {
    const attempt = this.#attempt;
    const adapt = this.#adapt.bind(this);
    const length = (): number => this.#length;
    return async function* (onMark) {
      let [count, first] = [0, skip];
      const onEnd: OnMark = (end) => {
        if (count < first) refuseShorterInput(first, count);
        [count, first] = [0, 0];
        onMark(end);
      };
      const cursor = attempt.position.cursor();
      for await (const batch of source(onEnd)) {
        const locator = attempt.origins?.locatorOf(batch);
        let at = Math.max(0, first - count);
        cursor.hold(batch.length);
        cursor.advance(at);
        while (at < batch.length) {
          const slice = at === 0 && length() >= batch.length ? batch : batch.slice(at, at + length());
          if (locator) attempt.origins!.note(slice, shifted(locator, at));
          const startedAt = attempt.now();
          cursor.advance(slice.length);
          yield slice;
          adapt(slice.length, attempt.now() - startedAt);
          at += slice.length;
          onMark(count + at);
        }
        count += batch.length;
        cursor.release();
      }
    };
  }

  #adapt(length: number, elapsedMs: number): void {
    const fitting = Math.floor((length * this.#attempt.settings.segmentMs) / 8 / elapsedMs);
    this.#length = Math.max(1, Math.min(this.#maxLength, 2 * this.#length, fitting));
  }
}

function refuseShorterInput(stored: number, found: number): never {
  throw new FatalError(
    `durable() has stored the output for ${stored} input records of this partition, but now there are only ${found}. ` +
      "Make the functions above it repeatable, and start afresh with a new 'version'.",
  );
}

/** A fused loop pulls its next batch only when it has given all the output for the last. */
export function throughSteps(attempt: Attempt, input: Marked, steps: readonly Step[]): Marked {
  const run = (batches: Batches): Batches =>
    batchesOf(
      attempt,
      steps.reduce((flow, step) => withStep(attempt, flow, step), recordFlow(batches)),
    );
  if (!mayReuseRecords('records', steps)) return (onMark) => run(input(onMark));
  // A loop that watches for reused objects may hold records back until it ends, so each batch gets a loop of its own.
  return async function* (onMark) {
    for await (const batch of input(onMark)) yield* run(only(batch));
  };
}

async function* only(batch: unknown[]): Batches {
  yield batch;
}

/** For an operator that reads ahead of its output, and so has to say how far that has got. */
export function throughAsync(
  attempt: Attempt,
  input: Marked,
  open: (parent: Flow, progress: InputProgress) => Flow,
): Marked {
  return (onMark) => {
    const waiting: { position: number; count: number }[] = [];
    let [fed, settled] = [0, 0];
    function settle(more: number): void {
      settled += more;
      while (waiting[0]?.position === settled) onMark(waiting.shift()!.count);
    }
    function hold(count: number): void {
      waiting.push({ position: fed, count });
      settle(0);
    }
    async function* feed(): Batches {
      for await (const batch of input(hold)) {
        fed += batch.length;
        yield batch;
      }
    }
    const limit = (): number => (waiting[0]?.position ?? Infinity) - settled;
    return batchesOf(attempt, open(recordFlow(feed()), { limit, settle }));
  };
}
