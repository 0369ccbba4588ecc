import type { Check } from '../check/index.ts';
import { usableCores, usableMemoryBytes } from '../ports/machine.ts';
import { heapBytesOf } from '../storage/heap-size.ts';

const MiB = 1024 * 1024;
const MIN_DEFAULT_BYTES = 64 * MiB;
/** The memory that is kept for the driver or the worker itself. */
const HOST_BYTES = 128 * MiB;
/** What an executor needs beside its heap: Node itself, and V8's young generation. */
const RUNTIME_BYTES = 64 * MiB;

/** Units are powers of 1,024, as in Spark and for V8. */
export function bytesIn(size: unknown): number {
  if (typeof size !== 'string') return typeof size === 'number' ? Math.floor(size) : NaN;
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?|b)$/i.exec(size) ?? [];
  return Math.floor(Number(amount) * 1024 ** ' kmgt'.indexOf(unit.toLowerCase()));
}

export const isSize = (least: string): Check => ({
  expected: `a number of bytes or a size such as '512MB', and at least ${least}`,
  test: (value) => Number.isSafeInteger(bytesIn(value)) && bytesIn(value) >= bytesIn(least),
});

export const isMemory = isSize('64KB');

/** Each executor's memory by default: an equal share of half the machine's. */
export function defaultMemory(executors: number, totalBytes = usableMemoryBytes()): number {
  return Math.max(MIN_DEFAULT_BYTES, Math.floor(totalBytes / 2 / executors));
}

/** One executor for each core, or as many as fit in memory with full heaps. `memoryBytes` is the option, if given. */
export function defaultExecutors(memoryBytes: number | undefined): number {
  const totalBytes = usableMemoryBytes();
  const neededBytes = (executors: number): number => {
    const heapBytes = heapBytesOf({ memoryBytes: memoryBytes ?? defaultMemory(executors, totalBytes) });
    return HOST_BYTES + executors * (heapBytes + RUNTIME_BYTES);
  };
  let executors = usableCores();
  while (executors > 1 && neededBytes(executors) > totalBytes) executors--;
  return executors;
}
