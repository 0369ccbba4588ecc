import { estimateBatchSize } from '../codec/index.ts';
import { type Columns, columnsOf, type Flow, sizeOfColumns } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import type { Matching } from '../plan/operators/keyed.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount } from '../storage/task-memory.ts';
import { CombiningBuffer, type Filling } from './combining-buffer.ts';
import { batchesOfBuffer, drainBuffer } from './draining.ts';
import { Groups, MAX_GROUPED_VALUES } from './groups.ts';
import { hotKeyBytesOf, inPieces } from './hot-keys.ts';
import { checkCombiners, GroupSizes } from './huge-keys.ts';
import { inArrivalOrder, type Overflow, type Sides } from './overflow.ts';

// Combining and grouping. Each holds its keys in a table until memory runs out. It then spills the table, and sends
// the rest of its input after it as it comes, so that spilling changes neither the results nor their order.

export interface Aggregation {
  readonly flow: Flow;
  readonly filling: Filling;
  /** Joins two combiners of one key. */
  readonly merge: RecordFunction;
}

/** The sides of an aggregation: what a table held when it was spilled, and the input that came after. */
const [COMBINERS, INPUT] = [0, 1];

/** Gives each key once, with its combiner, in order of first arrival. */
export function aggregate(task: RunningTask, { flow, filling, merge }: Aggregation): AsyncGenerator<Columns> {
  const { method } = filling;
  const merging: Filling = { kind: 'merge', fns: [merge], method };

  async function* pass(sides: Sides, overflow: Overflow): AsyncGenerator<Columns> {
    const spill = async (): Promise<void> => {
      let written = 0;
      for (const pairs of batchesOfBuffer(task, buffer.take())) {
        const indexes = pairs.keys.map((_, at) => written + at);
        await overflow.write(COMBINERS, pairs, indexes);
        written += pairs.keys.length;
      }
    };
    const buffer = new CombiningBuffer(task, overflow.newTable(), (contents) => {
      if (overflow.canDivide(contents.keys.length)) return spill();
      checkCombiners(task, method, contents);
      return 'cannot';
    });
    try {
      for (const side of [COMBINERS, INPUT]) {
        if (!sides[side]) continue;
        await buffer.fill(sides[side], side === INPUT ? filling : merging, (columns) =>
          passOn(task, buffer.account, overflow, side, columns),
        );
      }
      await buffer.account.seal();
      if (buffer.isCombining) yield* drainBuffer(task, buffer.account, batchesOfBuffer(task, buffer.take()));
    } finally {
      buffer.account.close();
    }
  }
  return inArrivalOrder(task, [undefined, flow], pass);
}

/**
 * Groups the values of one input by key, or those of several side by side. Keys and values keep their order. With
 * `matching`, a hot key is given many times, each with a piece of its two groups.
 */
export function group(
  task: RunningTask,
  flows: readonly Flow[],
  method: string,
  matching?: Matching,
): AsyncGenerator<Columns> {
  const sizes = matching ? undefined : new GroupSizes(task.settings, method);
  const isHot = (groups: Groups): boolean =>
    groups.bytes > hotKeyBytesOf(task) && groups.largest().bytes > hotKeyBytesOf(task);

  async function* pass(sides: Sides, overflow: Overflow): AsyncGenerator<Columns> {
    let groups: Groups | undefined = new Groups(overflow.newTable(), flows.length);
    const spill = async (taken: Groups): Promise<void> => {
      groups = undefined;
      overflow.setApart(taken.largest().key);
      for (const side of flows.keys())
        for (const [pairs, indexes] of taken.takePairs(side)) await overflow.write(side, pairs, indexes);
    };
    // With `matching`, a pass never gets a lone key. Each spill sets one key apart, so the dividing comes to an end.
    const canSpill = (): boolean => matching !== undefined || overflow.canDivide(groups!.table.size);
    const account = task.memory.openAccount(() => (canSpill() ? spill(groups!) : 'cannot'));
    try {
      for (const [side, flow] of sides.entries()) {
        if (!flow) continue;
        for await (const batch of columnsOf(task, flow, method)) {
          const { keys, values, bytes = estimateBatchSize(values) } = batch;
          const columns = { keys, values, bytes };
          if (overflow.depth === 0) sizes?.add(columns);
          if (!groups) {
            await passOn(task, account, overflow, side, batch);
            continue;
          }
          groups.add(side, columns);
          // Filling memory with what is sure to spill would only make work for the garbage collector.
          const isSureToSpill =
            (batch.partitionBytes ?? 0) > task.memory.budgetBytes || groups.valueCount > MAX_GROUPED_VALUES;
          await account.resize(groups.bytes);
          if (isSureToSpill) await account.spillNow();
        }
      }
      if (matching && groups && isHot(groups)) await account.spillNow();
      await account.seal();
      if (groups) yield* drainBuffer(task, account, groups.takeGroups(task.settings));
    } finally {
      account.close();
    }
  }
  return inArrivalOrder(task, flows, pass, matching && inPieces(task, matching));
}

/** Writes pairs that arrived after their table was spilled, behind the table's own. */
async function passOn(
  task: RunningTask,
  account: BufferAccount,
  overflow: Overflow,
  side: number,
  columns: Columns,
): Promise<void> {
  await account.settled();
  const bytes = sizeOfColumns(columns);
  await overflow.write(side, { keys: columns.keys, values: columns.values, bytes });
  task.memory.noteSpill(bytes);
}
