import type { Ingredient } from '../closure/index.ts';
import type { RunRecord } from '../durable/runs.ts';
import type { DurableEvent } from '../scheduler/events.ts';
import type { Unit } from '../scheduler/rdd-state.ts';

/** How much of a durable RDD is stored, and why not the rest. `progressOf` gives `Infinity` for a finished unit. */
export function reuseOf(
  units: readonly Unit[],
  progressOf: (unitKey: string) => number,
  now: RunRecord,
  before: RunRecord | undefined,
): Pick<DurableEvent, 'total' | 'reused' | 'resumed' | 'reason'> {
  const countOf = (some: readonly Unit[]): number => new Set(some.map(({ key, fileKey = key }) => fileKey)).size;
  const missing = units.filter(({ key }) => progressOf(key) < Infinity);
  const unfinished = new Set(missing.map(({ key, fileKey = key }) => fileKey));
  const begun = units.filter(({ key, fileKey = key }) => unfinished.has(fileKey) && progressOf(key) > 0);
  const total = countOf(units);
  const counts = { total, reused: total - unfinished.size, resumed: countOf(begun) };
  if (missing.length === 0) return { ...counts, reason: undefined };
  if (!before) return { ...counts, reason: 'nothing was stored yet' };
  const changed = changeIn(before.ingredients, now.ingredients);
  if (changed) return { ...counts, reason: `${changed} changed` };
  // A file that was cut differently has other unit keys, but they start with the same key of the file.
  const known = new Set(before.unitKeys.map((key) => key.split('-')[0]));
  const isKnown = missing.map(({ key }) => known.has(key.split('-')[0]));
  const reasons = [
    isKnown.includes(true) && 'an earlier run did not finish',
    isKnown.includes(false) && 'its input or its partitioning changed',
  ];
  return { ...counts, reason: reasons.filter(Boolean).join(', and ') };
}

/** The first difference is the cause, and later ones may only follow from it. */
function changeIn(before: readonly Ingredient[], now: readonly Ingredient[]): string | undefined {
  const changed = now.find(([, digest], at) => digest !== before[at]?.[1]);
  return (changed ?? before[now.length])?.[0];
}
