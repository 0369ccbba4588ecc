import { derive, following, narrow } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { asPlaced, byHash, mostPartitionsOf, partitioningOf } from './partitioning.ts';
import { combine, groupBy } from './shuffles.ts';
import { half, union } from './transformations.ts';
import type { Partitions } from './types.ts';

// Each record becomes a key with a number as its mark. Marks combine on the map side, so a record that occurs a million
// times is shuffled once from each partition.

const [LEFT, RIGHT] = [1, 2];

function marked(parent: Dataset, of: 'record' | 'key', mark: number, method: string): Dataset {
  return narrow(parent, method, { operator: { kind: 'mark', of, mark, method } }, of === 'key');
}

export function counts(parent: Dataset, of: 'record' | 'key', method: string): Dataset {
  return combine(marked(parent, of, 1, method), method, 'addMarks', undefined);
}

/** Where there is a partitioner, equal pairs are together already. They then stay where they are, and it still holds. */
export function distinct(parent: Dataset, partitions: Partitions<never> | undefined): Dataset {
  const method = 'distinct';
  const { scheduler, node } = parent;
  const wanted = partitioningOf(scheduler, method, partitions);
  const count = typeof partitions === 'number' ? partitions : undefined;
  const staysPut = (): boolean =>
    node.layout.partitioning !== undefined && (!wanted || count === node.layout.partitionCount);
  const pairs = derive(scheduler, method, [parent], () => ({
    ...following(parent),
    operator: { kind: 'mark', of: 'record', mark: LEFT, method },
    partitioning: staysPut() ? asPlaced(node.layout.partitionCount) : undefined,
  }));
  const unique = combine(pairs, method, 'joinMarks', () => {
    const { partitioning, partitionCount } = pairs.node.layout;
    return partitioning ?? wanted ?? byHash(partitionCount);
  });
  return derive(scheduler, method, [unique], () => ({
    ...following(unique),
    operator: { kind: 'keys', method },
    partitioning: staysPut() ? node.layout.partitioning : undefined,
  }));
}

export function intersection([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'intersection';
  const wanted = partitioningOf(left.scheduler, method, partitions);
  const both = union(
    left.scheduler,
    [marked(left, 'record', LEFT, method), marked(right, 'record', RIGHT, method)],
    method,
  );
  const sides = combine(both, method, 'joinMarks', () => wanted ?? byHash(mostPartitionsOf([left.node, right.node])));
  return half(narrow(sides, method, { operator: { kind: 'havingMark', mark: LEFT | RIGHT } }), 'keys', method);
}

/** A record's marks add up to its count on the left, unless a single one on the right outweighs them all. */
export function subtract([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'subtract';
  const wanted = partitioningOf(left.scheduler, method, partitions);
  const both = union(
    left.scheduler,
    [marked(left, 'record', 1, method), marked(right, 'record', -Infinity, method)],
    method,
  );
  const sums = combine(both, method, 'addMarks', () => wanted ?? byHash(left.node.layout.partitionCount));
  return half(narrow(sums, method, { operator: { kind: 'repeatByMark' } }), 'keys', method);
}

export function subtractByKey([left, right]: [Dataset, Dataset], partitions: Partitions<never> | undefined): Dataset {
  const method = 'subtractByKey';
  const wanted = partitioningOf(left.scheduler, method, partitions);
  const groups = groupBy([left, marked(right, 'key', RIGHT, method)], method, () => {
    const { partitioning, partitionCount } = left.node.layout;
    return wanted ?? partitioning ?? byHash(partitionCount);
  });
  return narrow(groups, method, { operator: { kind: 'unmatched' } }, true);
}
