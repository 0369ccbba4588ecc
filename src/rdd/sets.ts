import { chain, type Dataset, derive } from './dataset.ts';
import { partitioningOf } from './partitioning.ts';
import { combine } from './shuffles.ts';
import { half, union } from './transformations.ts';
import type { Partitions } from './types.ts';

// Each record becomes a key with a number as its mark. Marks combine on the map side, so a record that occurs a million
// times is shuffled once from each partition.

const [LEFT, RIGHT] = [1, 2];

function marked(parent: Dataset, of: 'record' | 'key', mark: number, method: string): Dataset {
  return chain(parent, method, { kind: 'mark', of, mark });
}

export function counts(parent: Dataset, of: 'record' | 'key', method: string): Dataset {
  return combine(marked(parent, of, 1, method), method, { kind: 'addMarks' });
}

/** If the input has a partitioner, equal pairs are together already. They then stay where they are, and it still holds. */
export function distinct(parent: Dataset, partitions: Partitions<never> | undefined): Dataset {
  const method = 'distinct';
  const otherwise = partitioningOf(parent.scheduler, method, partitions);
  const pairs =
    partitions === undefined || typeof partitions === 'number'
      ? chain(parent, method, { kind: 'markInPlace', mark: LEFT, planning: { partitionCount: partitions } })
      : marked(parent, 'record', LEFT, method);
  return half(combine(pairs, method, { kind: 'joinMarks' }, { rule: 'likeInput', otherwise }), 'keys', method);
}

export function intersection([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'intersection';
  const wanted = partitioningOf(left.scheduler, method, partitions) ?? ({ rule: 'likeUnited', sides: 2 } as const);
  const sides = [marked(left, 'record', LEFT, method), marked(right, 'record', RIGHT, method)];
  const marks = combine(union(left.scheduler, sides, method), method, { kind: 'joinMarks' }, wanted);
  return half(chain(marks, method, { kind: 'havingMark', mark: LEFT | RIGHT }), 'keys', method);
}

/** A record's marks add up to its count on the left, unless a single one on the right outweighs them all. */
export function subtract([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'subtract';
  const wanted = partitioningOf(left.scheduler, method, partitions) ?? ({ rule: 'likeUnited', sides: 1 } as const);
  const sides = [marked(left, 'record', 1, method), marked(right, 'record', -Infinity, method)];
  const sums = combine(union(left.scheduler, sides, method), method, { kind: 'addMarks' }, wanted);
  return half(chain(sums, method, { kind: 'repeatByMark' }), 'keys', method);
}

export function subtractByKey([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'subtractByKey';
  const planning = partitioningOf(left.scheduler, method, partitions) ?? ({ rule: 'likeInput' } as const);
  const groups = derive(left.scheduler, method, { kind: 'group', planning, tuning: { matching: 'presence' } }, [
    left,
    marked(right, 'key', RIGHT, method),
  ]);
  return chain(groups, method, { kind: 'unmatched' });
}
