import { totalmem } from 'node:os';
import type { Check } from '../check/index.ts';

const MIN_DEFAULT_BYTES = 64 * 1024 * 1024;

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

/** Half of what there is, shared out. */
export function defaultMemory(
  executors: number,
  totalBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity),
): number {
  return Math.max(MIN_DEFAULT_BYTES, Math.floor(totalBytes / 2 / executors));
}
