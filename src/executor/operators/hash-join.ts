import { type Columns, columnsOf, pump } from '../../pipeline/flow.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import { JoinTable, roomForTablesOf, tableBytesOf } from '../../shuffle/join-table.ts';
import type { OperatorInput } from './input.ts';

/** By the operator in a task binary, so an executor builds each table once and lets it go with the stage. */
const tables = new WeakMap<object, JoinTable>();

export async function* hashGroup(operator: TaskOperator<'hashGroup'>, input: OperatorInput): AsyncGenerator<Columns> {
  const { attempt, spec } = input;
  const { tableSide, tablePartitionCount } = operator;
  const account = attempt.memory.openAccount(() => 'cannot');
  try {
    let table = tables.get(operator);
    if (!table) {
      table = new JoinTable();
      for (let partition = 0; partition < tablePartitionCount; partition++) {
        for await (const columns of columnsOf(attempt, await input.parent(tableSide, partition), spec.method)) {
          table.add(columns);
          await account.resize(table.bytes);
        }
      }
      tables.set(operator, table);
    }
    await account.resize(table.bytes);
    for await (const columns of columnsOf(attempt, await input.parent(1 - tableSide), spec.method))
      yield table.match(columns, tableSide);
  } finally {
    account.close();
  }
}

export async function* tableShare(
  { maxBytes, partitionCount }: TaskOperator<'tableShare'>,
  input: OperatorInput,
): AsyncGenerator<number[]> {
  const { attempt, spec } = input;
  const room = Math.min(maxBytes, roomForTablesOf(attempt));
  // A partition far above its even share ends the reading, so that a large side costs little to turn down.
  const enough = Math.max(attempt.settings.minSpillBytes, (2 * room) / partitionCount);
  let bytes = 0;
  for await (const columns of columnsOf(attempt, await input.parent(), spec.method)) {
    bytes += tableBytesOf(columns);
    if (bytes > enough) return yield [Infinity];
  }
  yield [bytes / room];
}

interface WholeSum {
  sum: number;
  /** The sum of the absolute values, or Infinity after a record that is no whole number. */
  magnitude: number;
}

function addWhole(total: WholeSum, record: unknown): WholeSum {
  if (Number.isInteger(record)) {
    total.sum += record as number;
    total.magnitude += Math.abs(record as number);
  } else total.magnitude = Infinity;
  return total;
}

export async function* wholeSum(input: OperatorInput): AsyncGenerator<WholeSum[]> {
  const total: WholeSum = { sum: 0, magnitude: 0 };
  const sink = { kind: 'fold', method: 'sum', state: { total }, fns: [addWhole] } as const;
  for await (const _ of pump(input.attempt, await input.parent(), sink)) {
    if (total.magnitude > Number.MAX_SAFE_INTEGER) break;
  }
  yield [total];
}
