import { show } from '../check/index.ts';
import { estimateSize, KeyTable } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import { FatalError, formatBytes } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BYTES_PER_VALUE, MAX_GROUPED_VALUES } from './groups.ts';

// No spill can divide what belongs to one key. It is refused as soon as it is seen to be too large, since it would
// otherwise take down one executor after another.

/** A total is seen to be too large only once it is in memory, so its limit must leave some of the heap free. */
export const maxCombinerBytes = (settings: Settings): number => 0.8 * heapBytesOf(settings);

const POINTER_BYTES = 8;
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;
const SAMPLES_PER_BATCH = 8;
/** When more keys than this have been sampled, those with too small a share of the samples are forgotten. */
const MAX_SAMPLED_KEYS = 4096;

interface Total {
  values: number;
  bytes: number;
}

/** Estimates the size of the largest groups from a few pairs of each batch, and refuses one that cannot fit. */
export class GroupSizes {
  readonly #maxBytes: number;
  readonly #method: string;
  #seenBytes = 0;
  /** Where in its stretch of a batch the last sample lay. It moves irregularly, so as not to fall in step with the data. */
  #phase = 0;
  #keys: KeyTable | undefined;
  #totals: Total[] = [];

  constructor(settings: Settings, method: string) {
    this.#maxBytes = heapBytesOf(settings);
    this.#method = method;
  }

  add({ keys, values, bytes }: Columns & { bytes: number }): void {
    this.#seenBytes += bytes + BYTES_PER_VALUE * keys.length;
    // Most partitions end long before any group of theirs could matter, and need not be sampled at all.
    if (this.#seenBytes < Math.min(this.#maxBytes, BYTES_PER_VALUE * MAX_GROUPED_VALUES) / 32) return;
    this.#keys ??= new KeyTable();
    const samples = Math.min(SAMPLES_PER_BATCH, keys.length);
    const weight = keys.length / samples;
    for (let sample = 0; sample < samples; sample++) {
      this.#phase = (this.#phase + GOLDEN_RATIO) % 1;
      const at = Math.floor((sample + this.#phase) * weight);
      const total = (this.#totals[this.#keys.add(keys.at(at))] ??= { values: 0, bytes: 0 });
      total.values += weight;
      // A rare large value does not stand for many, since they would all be in the size of the batch.
      total.bytes += Math.min(bytes, weight * (POINTER_BYTES + estimateSize(values.at(at)))) + weight * BYTES_PER_VALUE;
      if (total.bytes > this.#maxBytes || total.values > MAX_GROUPED_VALUES) this.#refuse(keys.at(at), total);
    }
    if (this.#keys.size > MAX_SAMPLED_KEYS) this.#forgetSmallGroups(this.#keys.keys);
  }

  #forgetSmallGroups(keys: readonly unknown[]): void {
    const totals = this.#totals;
    const largest = [...totals.keys()]
      .sort((a, b) => totals[b]!.bytes - totals[a]!.bytes)
      .slice(0, MAX_SAMPLED_KEYS / 4);
    this.#keys = new KeyTable();
    for (const index of largest) this.#keys.add(keys[index]);
    this.#totals = largest.map((index) => totals[index]!);
  }

  #refuse(key: unknown, { values }: Total): never {
    const count = Number(values.toPrecision(2)).toLocaleString('en-US');
    const [excess, raise] =
      values > MAX_GROUPED_VALUES
        ? [`it has more than ${count} values, which is the limit for one key`, '']
        : [
            `its first ${count} values or so would fill an executor's heap of ${formatBytes(this.#maxBytes)}`,
            " Or raise the option 'memory'.",
          ];
    const remedy = /join|cogroup|subtract/i.test(this.#method)
      ? 'Filter that key out and handle it apart, or broadcast() the smaller side and look keys up in map().'
      : 'Use reduceByKey() or aggregateByKey(), which keep only a total, or filter that key out, or split it into several.';
    throw new FatalError(
      `${this.#method}() cannot hold the values of the key ${show(key)}: ${excess}. ${remedy}${raise}`,
    );
  }
}

/** For a table that cannot be divided further, and has outgrown the limit. */
export function refuseHugeCombiner({ settings }: RunningTask, method: string, { keys, values }: Columns): never {
  const sizes = values.map(estimateSize);
  const key = keys[sizes.indexOf(sizes.reduce((a, b) => Math.max(a, b)))];
  throw new FatalError(
    `${method}() cannot hold the total of the key ${show(key)}: it has grown past ${formatBytes(maxCombinerBytes(settings))}, ` +
      "which is the limit for one key. Keep less in each total, split that key into several, or raise the option 'memory'.",
  );
}
