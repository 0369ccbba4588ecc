const MAX_ARGUMENTS = 4096;

export function joined(arrays: unknown[][]): unknown[] {
  if (arrays.length <= MAX_ARGUMENTS) return ([] as unknown[]).concat(...arrays);
  const half = arrays.length >> 1;
  return joined(arrays.slice(0, half)).concat(joined(arrays.slice(half)));
}

/** The elements at some positions. With `at`, and a loop for each kind of array, numbers stay unboxed. */
export function gather(array: readonly unknown[], positions: Uint32Array): unknown[] {
  const count = positions.length;
  if (typeof array.at(0) === 'number') {
    const integers = new Array<number>(count);
    let i = 0;
    for (; i < count; i++) {
      const element = array.at(positions[i]!);
      if (typeof element !== 'number' || !Object.is(element | 0, element)) break;
      integers[i] = element | 0;
    }
    if (i === count) return integers;
    const numbers = new Array<number>(count);
    for (i = 0; i < count; i++) {
      const element = array.at(positions[i]!);
      if (typeof element !== 'number') break;
      numbers[i] = element;
    }
    if (i === count) return numbers;
  }
  const gathered = new Array<unknown>(count);
  for (let i = 0; i < count; i++) gathered[i] = array.at(positions[i]!);
  return gathered;
}

/** A stable counting sort of positions by their bucket, and where each bucket ends. */
export function orderByBucket(buckets: Uint32Array, bucketCount: number): { order: Uint32Array; ends: Uint32Array } {
  const ends = new Uint32Array(bucketCount + 1);
  for (let index = 0; index < buckets.length; index++) ends[buckets[index]! + 1]!++;
  for (let bucket = 1; bucket < bucketCount; bucket++) ends[bucket]! += ends[bucket - 1]!;
  const order = new Uint32Array(buckets.length);
  for (let index = 0; index < buckets.length; index++) order[ends[buckets[index]!]!++] = index;
  return { order, ends };
}
