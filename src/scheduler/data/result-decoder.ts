import { decodeBatch, lengthOfBatch, OverBudgetError, unpackData, unpackDataWithin } from '../../codec/index.ts';
import type { HeapBudget } from '../../codec/index.ts';
import type { Collector } from '../../ports/index.ts';
import { joined } from '../../shuffle/arrays.ts';

const MiB = 1024 * 1024;
/** A result this small is never refused, however full the program's own data has made the heap. */
const FREE_BYTES = 4 * MiB;
/** The heap is looked at again after this much, since estimates drift and other actions fill it too. */
const STEP_BYTES = 16 * MiB;
/** V8 has no array that is much longer. */
const MAX_VALUES = 134_000_000;
const POINTER_BYTES = 8;
/** A packed total of this size is a count or a few sums, which merging does not make larger. */
const SMALL_TOTAL_BYTES = 256;

const RESULTS_DO_NOT_FIT =
  "the results do not fit in the driver's heap. Read them with for await, save them to files, or give Node a " +
  'larger heap with --max-old-space-size.';
const TOTALS_DO_NOT_FIT =
  "The accumulators' totals do not fit in the driver's heap. Keep less in them, save such records to files, or give " +
  'Node a larger heap with --max-old-space-size.';

export class HeapFullError extends RangeError {}

export const countOf = (batches: readonly Uint8Array[]): number =>
  batches.reduce((sum, bytes) => sum + lengthOfBatch(bytes), 0);

/**
 * Turns one action's results into values, or refuses them before they exhaust the driver's heap. `maxResultSize` cannot
 * see to that: it counts bytes, and small objects take ten times as much.
 */
export class ResultDecoder {
  readonly #collector: Collector;
  readonly #budget: HeapBudget = { bytes: FREE_BYTES };

  constructor(collector: Collector) {
    this.#collector = collector;
  }

  /** Each partition's values. The caller may go on to make `copies` arrays of them all. */
  async decodeAll(partitions: readonly (readonly Uint8Array[])[], copies: number): Promise<unknown[][]> {
    const count = countOf(partitions.flat());
    if (count > MAX_VALUES) {
      throw new RangeError(
        `there are ${count.toLocaleString('en-US')} results, and the limit for one array is ` +
          `${MAX_VALUES.toLocaleString('en-US')}. Read them with for await, or save them to files.`,
      );
    }
    const values: unknown[][] = [];
    for (const batches of partitions) {
      const decoded: unknown[][] = [];
      for (const bytes of batches) decoded.push(await this.decode(bytes));
      if (decoded.length > 1) await this.reserve(POINTER_BYTES * countOf(batches));
      values.push(decoded.length === 1 ? decoded[0]! : joined(decoded));
    }
    await this.reserve(POINTER_BYTES * count * copies);
    return values;
  }

  decode(bytes: Uint8Array): Promise<unknown[]> {
    return this.#withinHeap(() => decodeBatch(bytes, this.#budget));
  }

  /** What one attempt has added to an accumulator. */
  decodeTotal(bytes: Uint8Array): Promise<unknown> {
    if (bytes.length <= SMALL_TOTAL_BYTES) return unpackData(bytes);
    return this.#withinHeap(() => unpackDataWithin(bytes, this.#spend), TOTALS_DO_NOT_FIT);
  }

  /** Makes sure of room for what the caller is about to build from the results. */
  async reserve(bytes: number): Promise<void> {
    await this.#withinHeap(() => this.#spend(bytes));
  }

  readonly #spend = (bytes: number): void => {
    this.#budget.bytes -= bytes;
    if (this.#budget.bytes < 0) throw new OverBudgetError();
  };

  /** Tries on the budget that is left, then on all the free heap, and then once more after a garbage collection. */
  async #withinHeap<T>(build: () => T | Promise<T>, refusal = RESULTS_DO_NOT_FIT): Promise<T> {
    const [budget, collector] = [this.#budget, this.#collector];
    for (let tries = 1; ; tries++) {
      try {
        const built = await build();
        budget.bytes = Math.min(budget.bytes, STEP_BYTES);
        return built;
      } catch (error) {
        if (!(error instanceof OverBudgetError)) throw error;
      }
      if (tries === 3) break;
      if (tries === 2) await collector.hurry?.();
      budget.bytes = collector.freeHeapBytes?.() ?? Infinity;
      // With next to nothing left, every further batch would cost a collection.
      if (tries === 2 && budget.bytes < FREE_BYTES) break;
    }
    throw new HeapFullError(refusal);
  }
}
