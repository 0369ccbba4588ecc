import { hashKey } from '../codec/index.ts';
import { columnsOf, pairFlow, sizeOfColumns } from '../pipeline/flow.ts';
import type { Columns, Flow } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BucketFile } from './bucket-file.ts';
import { CombiningBuffer } from './combining-buffer.ts';
import type { Filling } from './combining-buffer.ts';
import { batchesOfBuffer, drainBuffer } from './draining.ts';
import { Groups } from './groups.ts';
import { Scatter } from './scatter.ts';

export interface Aggregation {
  readonly inputs: readonly (readonly [flow: Flow, filling: Filling])[];
  /** Joins two combiners of one key that were spilled apart. */
  readonly merge: RecordFunction;
  readonly method: string;
}

const BUCKET_BITS = 5;
/** By here a million-fold of the memory has been divided. What still does not fit is a few huge keys. */
const MAX_DEPTH = 4;

/** Each depth mixes the hash anew, since the keys of one bucket agree in the bits that chose it. */
const bucketAt =
  (depth: number) =>
  (key: unknown): number =>
    Math.imul(hashKey(key), 0x9e3779b1 + depth * 0x3c6ef372) >>> (32 - BUCKET_BITS);

const canDivide = (depth: number, keyCount: number): boolean => depth === 0 || (depth < MAX_DEPTH && keyCount > 1);

const openSpill = async (task: RunningTask, depth: number): Promise<Scatter> =>
  new Scatter(task, await BucketFile.create(task, 'spill'), 1 << BUCKET_BITS, bucketAt(depth));

/** Handles each bucket of some spill files by itself, and removes the files. */
async function* byBucket(
  files: readonly BucketFile[],
  handle: (flows: Flow[]) => AsyncGenerator<Columns>,
): AsyncGenerator<Columns> {
  for (const file of files) await file.flush();
  for (let bucket = 0; bucket < 1 << BUCKET_BITS; bucket++) {
    if (files.some((file) => file.extentsOf(bucket).length > 0))
      yield* handle(files.map((file) => pairFlow(file.read(bucket))));
  }
  for (const file of files) await file.remove();
}

/**
 * Gives each key once, with its combiner. When memory runs out, the table is spilled into buckets by hash, and each
 * bucket is then aggregated by itself in the same way. Spills are merged in order, so a key's values keep theirs.
 */
export async function* aggregate(task: RunningTask, aggregation: Aggregation, depth = 0): AsyncGenerator<Columns> {
  const { inputs, merge, method } = aggregation;
  let spill: Promise<Scatter> | undefined;
  const buffer = new CombiningBuffer(task, (keyCount) =>
    canDivide(depth, keyCount) ? (spill ??= openSpill(task, depth)) : undefined,
  );
  try {
    for (const [flow, filling] of inputs) await buffer.fill(flow, filling);
    await buffer.account.seal();
    if (!spill) return yield* drainBuffer(task, buffer.account, batchesOfBuffer(task, buffer.take()));
    await buffer.spillTo(spill);
  } finally {
    buffer.account.close();
  }
  yield* byBucket([(await spill).file], ([flow]) =>
    aggregate(task, { inputs: [[flow!, { kind: 'merge', fns: [merge], method }]], merge, method }, depth + 1),
  );
}

/**
 * Groups the values of one input by key, or those of several side by side. It divides the keys as `aggregate` does, but
 * since grouping makes nothing smaller, what comes after the first spill goes straight to the buckets.
 */
export async function* group(
  task: RunningTask,
  flows: readonly Flow[],
  method: string,
  depth = 0,
): AsyncGenerator<Columns> {
  let groups: Groups | undefined = new Groups(flows.length);
  const spills: Scatter[] = [];
  const spill = async (taken: Groups): Promise<void> => {
    groups = undefined;
    for (const side of flows.keys()) {
      spills.push(await openSpill(task, depth));
      for (const columns of taken.takePairs(side)) await spills[side]!.write(columns);
    }
  };
  const account = task.memory.openAccount(() => (canDivide(depth, groups!.table.size) ? spill(groups!) : 'cannot'));
  try {
    for (const [side, flow] of flows.entries()) {
      for await (const columns of columnsOf(task, flow, method)) {
        if (groups) {
          groups.add(side, columns);
          await account.resize(groups.bytes);
          // Filling memory with what is sure to spill would only make work for the garbage collector.
          if ((columns.partitionBytes ?? 0) > task.memory.budgetBytes) await account.spillNow();
        } else {
          await account.settled();
          const bytes = sizeOfColumns(columns);
          await spills[side]!.write({ keys: columns.keys, values: columns.values, bytes });
          task.memory.noteSpill(bytes);
        }
      }
    }
    await account.seal();
    if (groups) return yield* drainBuffer(task, account, groups.takeGroups(task.settings));
  } finally {
    account.close();
  }
  for (const scatter of spills) {
    await scatter.flush();
    task.metrics.spilledDiskBytes += scatter.file.writer.size;
  }
  yield* byBucket(
    spills.map(({ file }) => file),
    (parts) => group(task, parts, method, depth + 1),
  );
}
