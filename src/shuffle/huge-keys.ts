import { show } from '../check/index.ts';
import { estimateSize, KeyTable, positions } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import { FatalError, formatBytes } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { MAX_GROUPED_VALUES } from './groups.ts';

// No spill can divide the group or the total of one key. It is refused as soon as it is seen to be too large, since it would
// otherwise take down one executor after another.

/** A total is seen to be too large only once it is in memory, so its limit must leave some of the heap free. */
const maxCombinerBytes = (settings: Settings): number => 0.8 * heapBytesOf(settings);

const POINTER_BYTES = 8;
/** The heap that laying out a group takes for each value: a second pointer, and what the batches waste. */
const LAYOUT_BYTES = 12;
/** Buffers lie outside the heap, so a key may hold more of them. They still count, as the machine's memory has an end too. */
const BUFFER_WEIGHT = 1 / 8;
const [MAX_BUFFER_DEPTH, MAX_BUFFER_PARTS] = [4, 16];
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;
const SAMPLES_PER_BATCH = 8;
/** When more keys than this have been sampled, those with too small a share of the samples are forgotten. */
const MAX_SAMPLED_KEYS = 4096;

interface Total {
  values: number;
  bytes: number;
}

/** Roughly the bytes of the buffers and typed arrays near the top of a value. */
function bufferBytesIn(value: unknown, depth = 0): number {
  if (typeof value !== 'object' || value === null || depth > MAX_BUFFER_DEPTH) return 0;
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.byteLength;
  const names = Array.isArray(value) ? undefined : Object.keys(value);
  const count = (names ?? (value as unknown[])).length;
  const sampled = positions(count, MAX_BUFFER_PARTS);
  const partAt = (at: number): unknown => Object.getOwnPropertyDescriptor(value, names?.[at] ?? at)?.value;
  return sampled.reduce((sum, at) => sum + (bufferBytesIn(partAt(at), depth + 1) * count) / sampled.length, 0);
}

/** What a value counts for against the heap. */
function weightOf(value: unknown): number {
  const size = estimateSize(value);
  return size - (1 - BUFFER_WEIGHT) * Math.min(size, bufferBytesIn(value));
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
    this.#seenBytes += bytes + LAYOUT_BYTES * keys.length;
    // Most partitions end long before any group of theirs could matter, and need not be sampled at all.
    if (this.#seenBytes < Math.min(this.#maxBytes, LAYOUT_BYTES * MAX_GROUPED_VALUES) / 32) return;
    this.#keys ??= new KeyTable();
    const samples = Math.min(SAMPLES_PER_BATCH, keys.length);
    const weight = keys.length / samples;
    for (let sample = 0; sample < samples; sample++) {
      this.#phase = (this.#phase + GOLDEN_RATIO) % 1;
      const at = Math.floor((sample + this.#phase) * weight);
      const total = (this.#totals[this.#keys.add(keys.at(at))] ??= { values: 0, bytes: 0 });
      total.values += weight;
      // A rare large value does not stand for many, since they would all be in the size of the batch.
      const heldBytes = Math.min(bytes, weight * (POINTER_BYTES + weightOf(values.at(at))));
      total.bytes += heldBytes + weight * LAYOUT_BYTES;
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
    const remedy =
      this.#method === 'cogroup'
        ? 'Use a join, in which a key need not fit, or filter that key out and handle it apart.'
        : 'Use reduceByKey() or aggregateByKey(), which keep only a total, or filter that key out, or split it into several.';
    throw new FatalError(
      `${this.#method}() cannot hold the values of the key ${show(key)}: ${excess}. ${remedy}${raise}`,
    );
  }
}

/** Throws if a table of combiners that cannot be divided further has outgrown the limit for one key. */
export function checkCombiners({ settings }: RunningTask, method: string, table: Columns & { bytes: number }): void {
  if (table.bytes <= maxCombinerBytes(settings)) return;
  const { keys, values } = table;
  const sizes = values.map(weightOf);
  const bufferBytes = values.reduce((sum: number, value) => sum + bufferBytesIn(value), 0);
  if (table.bytes - (1 - BUFFER_WEIGHT) * bufferBytes <= maxCombinerBytes(settings)) return;
  const key = keys[sizes.indexOf(sizes.reduce((a, b) => Math.max(a, b)))];
  throw new FatalError(
    `${method}() cannot hold the total of the key ${show(key)}: it has grown past ${formatBytes(maxCombinerBytes(settings))}, ` +
      "which is the limit for one key. Keep less in each total, split that key into several, or raise the option 'memory'.",
  );
}
