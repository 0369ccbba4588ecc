import { type Columns, columnsOf, pump } from '../../pipeline/flow.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import { arePlain, JoinTable, NO_MATCH, roomForTablesOf, Several, tableBytesOf } from '../../shuffle/join-table.ts';
import type { OperatorInput } from './input.ts';

/** By the operator in a task binary, so an executor builds each table once and lets it go with the stage. */
const tables = new WeakMap<object, JoinTable>();

export async function* hashJoin(operator: TaskOperator<'hashJoin'>, input: OperatorInput): AsyncGenerator<Columns> {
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
      yield* matched(operator, columns, table, attempt.settings.maxBatchRecords);
  } finally {
    account.close();
  }
}

/** Joins some pairs with a table. Keys with many values make more than one batch. */
function* matched(
  { tableSide, gives }: TaskOperator<'hashJoin'>,
  pairs: Columns,
  table: JoinTable,
  maxLength: number,
): Generator<Columns> {
  // As after a shuffle, a key is that of the left side, and zero has no sign.
  const leftKeys: unknown[] | undefined = tableSide === 0 ? [] : undefined;
  const found = table.findAll(pairs.keys, leftKeys);
  let [keys, values]: [unknown[], unknown[]] = [[], []];
  for (let at = 0; at < found.length; at++) {
    const held = found[at];
    if (held === NO_MATCH ? gives === 'matched' : gives === 'unmatched') continue;
    const key = (leftKeys ?? pairs.keys).at(at);
    const own = pairs.values.at(at);
    const several = held instanceof Several ? held.values : undefined;
    for (let next = 0; next < (several?.length ?? 1); next++) {
      const other = several ? several[next] : held === NO_MATCH ? undefined : held;
      keys.push(key === 0 ? 0 : key);
      values.push(gives === 'unmatched' ? own : tableSide === 0 ? [other, own] : [own, other]);
      if (keys.length < maxLength) continue;
      yield { keys, values };
      [keys, values] = [[], []];
    }
  }
  if (keys.length > 0) yield { keys, values };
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
    if (bytes > enough || !arePlain(columns.values)) return yield [Infinity];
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
