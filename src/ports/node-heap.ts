import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';
import { resourceLimits } from 'node:worker_threads';

const MiB = 1024 * 1024;
/** Above this share of the old generation, V8 aborts after a few collections that free little. */
const SAFE_SHARE = 0.8;
/** Where V8 chooses both sizes, the young generation is at most this share of the heap. */
const DEFAULT_YOUNG_SHARE = 0.05;

/** V8 reports only the limit of both generations together, and from Node 24 on the young one may be the larger. */
const givenOldSpaceMb =
  [...[process.env.NODE_OPTIONS, ...process.execArgv].join(' ').matchAll(/--max[-_]old[-_]space[-_]size=([1-9]\d*)/g)]
    .map(([, megabytes]) => Number(megabytes))
    .at(-1) ?? resourceLimits.maxOldGenerationSizeMb;

/** The room in the old generation, where whatever lasts must go. */
export function freeHeapBytes(): number {
  const { heap_size_limit: limit, used_heap_size: used } = getHeapStatistics();
  // The young generation is half as large again as the new space.
  const newSpace = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
  const young = Math.max(DEFAULT_YOUNG_SHARE * limit, 1.5 * (newSpace?.space_size ?? 0));
  return SAFE_SHARE * Math.min(limit - young, MiB * (givenOldSpaceMb ?? Infinity)) - used;
}
