import { checkOptions, isBoolean, isPositiveInteger } from '../check/index.ts';
import type { ParentPartition } from '../protocol/plan.ts';
import { isSamePartitioning } from '../scheduler/plan.ts';
import type { Layout, PlanNode } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { MAX_PARTITIONS } from '../shuffle/partitioner.ts';
import { derive, narrow, packFunction } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import type { MapAsyncOptions, MapPartitionsOptions } from './types.ts';

// Transformations without a shuffle.

type StepKind = 'map' | 'filter' | 'flatMap' | 'mapValues' | 'flatMapValues' | 'keyBy';

export function step(parent: Dataset, kind: StepKind, fn: unknown, method: string = kind): Dataset {
  const keepsKeys = kind === 'filter' || kind === 'mapValues' || kind === 'flatMapValues';
  return narrow(
    parent,
    method,
    { operator: { kind, method }, parcels: { fn: packFunction(parent.scheduler, fn, method) } },
    keepsKeys,
  );
}

export function half(parent: Dataset, kind: 'keys' | 'values', method: string = kind): Dataset {
  return narrow(parent, method, { operator: { kind, method } });
}

export function mapAsync(parent: Dataset, fn: unknown, options: MapAsyncOptions = {}): Dataset {
  checkOptions('mapAsync()', options, { concurrency: isPositiveInteger });
  const parcels = { fn: packFunction(parent.scheduler, fn, 'mapAsync') };
  return narrow(parent, 'mapAsync', { operator: { kind: 'mapAsync', concurrency: options.concurrency ?? 8 }, parcels });
}

export function mapPartitions(
  parent: Dataset,
  fn: unknown,
  options: MapPartitionsOptions | undefined,
  { withIndex = false, barrier = false } = {},
): Dataset {
  const method = withIndex ? 'mapPartitionsWithIndex' : 'mapPartitions';
  checkOptions(`${method}()`, options, { preservesPartitioning: isBoolean });
  const parcels = { fn: packFunction(parent.scheduler, fn, method) };
  return narrow(
    parent,
    method,
    { operator: { kind: 'mapPartitions', withIndex }, parcels, barrier },
    options?.preservesPartitioning,
  );
}

/** The layout of an operator whose split is the parent partitions that it reads. */
export function reading(
  kind: 'concat' | 'zip' | 'cartesian',
  parents: readonly PlanNode[],
  partitionCount: number,
  readsOf: (partition: number) => readonly ParentPartition[],
): Layout {
  if (partitionCount > MAX_PARTITIONS) {
    throw new RangeError(
      `An RDD would have ${partitionCount} partitions, and the limit is ${MAX_PARTITIONS}. Coalesce its inputs first.`,
    );
  }
  return { operator: { kind }, parents, partitionCount, readsOf, splitOf: readsOf };
}

const countOf = ({ layout }: PlanNode): number => layout.partitionCount;

/** Inputs that are partitioned alike stay so: each partition is theirs put together. */
export function union(scheduler: Scheduler, inputs: readonly Dataset[]): Dataset {
  const parents = inputs.map(({ node }) => node);
  return derive(scheduler, 'union', inputs, () => {
    const partitioning = parents[0]?.layout.partitioning;
    if (partitioning && parents.every(({ layout }) => isSamePartitioning(layout.partitioning, partitioning))) {
      return {
        ...reading('concat', parents, partitioning.partitionCount, (at) => parents.map((_, index) => [index, at])),
        partitioning,
      };
    }
    const starts = [0];
    for (const parent of parents) starts.push(starts.at(-1)! + countOf(parent));
    return reading('concat', parents, starts.at(-1)!, (at) => {
      const index = starts.findLastIndex((start) => start <= at);
      return [[index, at - starts[index]!]];
    });
  });
}

export function zip(left: Dataset, right: Dataset): Dataset {
  const parents = [left.node, right.node] as const;
  return derive(left.scheduler, 'zip', [left, right], () => {
    const [count, other] = parents.map(countOf) as [number, number];
    if (count !== other)
      throw new Error(`zip() needs RDDs with the same number of partitions, but these have ${count} and ${other}.`);
    return {
      ...reading('zip', parents, count, (at) => [
        [0, at],
        [1, at],
      ]),
      orderSensitive: true,
    };
  });
}

export function cartesian(left: Dataset, right: Dataset): Dataset {
  const parents = [left.node, right.node] as const;
  return derive(left.scheduler, 'cartesian', [left, right], () => {
    const width = countOf(parents[1]);
    return reading('cartesian', parents, countOf(parents[0]) * width, (at) => [
      [0, Math.floor(at / width)],
      [1, at % width],
    ]);
  });
}
