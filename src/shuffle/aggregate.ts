import { hashKey } from '../codec/index.ts';
import { columnsOf, pairFlow } from '../pipeline/flow.ts';
import type { Columns, Flow } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BucketFile } from './bucket-file.ts';
import { CombiningBuffer, isGrouping } from './combining-buffer.ts';
import type { Filling } from './combining-buffer.ts';
import { drainBuffer } from './draining.ts';
import { Scatter } from './scatter.ts';

export interface Aggregation {
  readonly inputs: readonly (readonly [flow: Flow, filling: Filling])[];
  /** Joins two combiners of one key that were spilled apart. */
  readonly merge: RecordFunction;
  readonly method: string;
  readonly weigh?: (value: unknown) => number;
}

const BUCKET_BITS = 5;
/** By here a million-fold of the memory has been divided. What still does not fit is a few huge keys. */
const MAX_DEPTH = 4;

/** Each depth mixes the hash anew, since the keys of one bucket agree in the bits that chose it. */
const bucketAt =
  (depth: number) =>
  (key: unknown): number =>
    Math.imul(hashKey(key), 0x9e3779b1 + depth * 0x3c6ef372) >>> (32 - BUCKET_BITS);

/**
 * Gives each key once, with its combiner. When memory runs out, the table is spilled into buckets by hash, and each
 * bucket is then aggregated by itself in the same way. Spills are merged in order, so a group keeps its values' order.
 */
export async function* aggregate(task: RunningTask, aggregation: Aggregation, depth = 0): AsyncGenerator<Columns> {
  const { inputs, merge, method, weigh } = aggregation;
  const openSpill = async (): Promise<Scatter> =>
    new Scatter(task, await BucketFile.create(task, 'spill'), 1 << BUCKET_BITS, bucketAt(depth));
  let tableSpill: Promise<Scatter> | undefined;
  const canDivide = (keyCount: number): boolean => depth === 0 || (depth < MAX_DEPTH && keyCount > 1);
  const buffer = new CombiningBuffer(
    task,
    (keyCount) => (canDivide(keyCount) ? (tableSpill ??= openSpill()) : undefined),
    weigh,
  );
  const diverted: [BucketFile, Filling][] = [];

  /** Grouping makes nothing smaller, so once the table has spilled the rest goes straight to the buckets. */
  async function* untilSpilled(flow: Flow, filling: Filling): AsyncGenerator<Columns> {
    let rest: Scatter | undefined;
    for await (const columns of columnsOf(task, flow, method)) {
      if (tableSpill) await (rest ??= await openSpill()).write(columns);
      else yield columns;
    }
    if (!rest) return;
    await rest.flush();
    task.metrics.spilledDiskBytes += rest.file.writer.size;
    diverted.push([rest.file, filling]);
  }

  try {
    for (const [flow, filling] of inputs) {
      const mayDivert = isGrouping(filling) && flow.columns && flow.steps.length === 0;
      await buffer.fill(mayDivert ? pairFlow(untilSpilled(flow, filling)) : flow, filling);
    }
    await buffer.account.seal();
    if (!tableSpill) return yield* drainBuffer(task, buffer.account, buffer.take());

    await buffer.spillTo(tableSpill);
    buffer.account.close();
    const spills = [[(await tableSpill).file, { kind: 'merge', fns: [merge], method }] as const, ...diverted];
    for (const [file] of spills) await file.flush();
    for (let bucket = 0; bucket < 1 << BUCKET_BITS; bucket++) {
      const parts = spills
        .filter(([file]) => file.extentsOf(bucket).length > 0)
        .map(([file, filling]) => [pairFlow(file.read(bucket)), filling] as const);
      if (parts.length > 0) yield* aggregate(task, { ...aggregation, inputs: parts }, depth + 1);
    }
    for (const [file] of spills) await file.remove();
  } finally {
    buffer.account.close();
  }
}

function appendAll(group: unknown[], more: readonly unknown[]): unknown[] {
  for (const value of more) group.push(value);
  return group;
}

/** Groups the values of one input by key, or those of several side by side. */
export function group(task: RunningTask, flows: readonly Flow[], method: string): AsyncGenerator<Columns> {
  if (flows.length === 1) {
    const weigh = (values: unknown): number => 1 + (values as unknown[]).length;
    return aggregate(task, { inputs: [[flows[0]!, { kind: 'group', method }]], merge: appendAll, method, weigh });
  }
  const fns = [flows.length === 2 ? (): unknown[][] => [[], []] : (): unknown[][] => flows.map(() => [])];
  return aggregate(task, {
    inputs: flows.map((flow, side) => [flow, { kind: 'cogroup', fns, method, side }]),
    merge: (groups: unknown[][], more: unknown[][]) => groups.map((values, side) => appendAll(values, more[side]!)),
    method,
    weigh: (groups) => (groups as unknown[][]).reduce((sum, values) => sum + values.length, 1),
  });
}
