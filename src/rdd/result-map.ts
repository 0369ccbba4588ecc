import { ValueMap } from '../codec/index.ts';
import { refuseNonPair } from '../pipeline/misuse.ts';
import { countOf, type ResultDecoder } from '../scheduler/data/result-decoder.ts';

/** V8's limit. */
const MAX_MAP_SIZE = 2 ** 24;
/** A Map doubles its table whenever its size passes a power of two, and this is the new table for each old entry. */
const DOUBLING_BYTES_PER_ENTRY = 56;
/** What finding a compound key by value takes, beyond a second table. */
const INDEX_BYTES_PER_ENTRY = 200;

function refuseSize(count: string): never {
  throw new RangeError(
    `there are ${count} different keys, and a Map holds at most ${MAX_MAP_SIZE.toLocaleString('en-US')}. ` +
      'Keep the pairs in an RDD, as reduceByKey() does, and read them with for await or top(), or save them to files.',
  );
}

/** A map of the pairs that a job sent. If their keys are known to differ, too many are refused before any is decoded. */
export async function mapOf(
  decoder: ResultDecoder,
  batches: readonly Uint8Array[],
  { method, areKeysUnique }: { method: string; areKeysUnique: boolean },
): Promise<Map<unknown, unknown>> {
  if (areKeysUnique && countOf(batches) > MAX_MAP_SIZE) refuseSize(countOf(batches).toLocaleString('en-US'));
  const map = new ValueMap();
  let compoundKeys = 0;
  for (const bytes of batches) {
    const pairs = await decoder.decode(bytes);
    const newCompoundKeys = pairs.filter((pair) => Array.isArray(pair) && typeof pair[0] === 'object').length;
    const indexBytes = growthOf(Math.min(compoundKeys, map.size), newCompoundKeys);
    await decoder.reserve(growthOf(map.size, pairs.length) + indexBytes + INDEX_BYTES_PER_ENTRY * newCompoundKeys);
    compoundKeys += newCompoundKeys;
    for (const pair of pairs) {
      if (!Array.isArray(pair) || pair.length !== 2) refuseNonPair(pair, method);
      if (map.size === MAX_MAP_SIZE && !map.has(pair[0])) refuseSize('too many');
      map.set(pair[0], pair[1]);
    }
  }
  return map;
}

/** The most that a Map of some size may allocate for so many more entries. */
function growthOf(size: number, more: number): number {
  const full = 2 ** Math.floor(Math.log2(size + more));
  return full >= size && full < MAX_MAP_SIZE ? DOUBLING_BYTES_PER_ENTRY * full : 0;
}
