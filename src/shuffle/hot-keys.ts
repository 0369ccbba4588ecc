import { estimateBatchSize } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import type { Matching } from '../plan/operators/keyed.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { joined } from './arrays.ts';
import type { LonePass } from './overflow.ts';

// A join reads the values of a hot key back from disk a batch at a time. Its matches come in the order that whole groups
// would give: each left value in turn, with all the right values.

type Side = () => AsyncIterable<Columns>;

/** A larger group is never made, even if it fits: were it spilled later, it would have to be encoded as one record. */
export const hotKeyBytesOf = ({ memory, settings }: RunningTask): number =>
  Math.max(settings.minSpillBytes, memory.budgetBytes / settings.slots / 4);

/** Gives a key once for each piece of its groups. A piece has an empty side only if the key has no values there. */
export function inPieces(task: RunningTask, matching: Matching): LonePass {
  return async function* (key, [left, right]) {
    const piece = (lefts: unknown[], rights: unknown[]): Columns => ({ keys: [key], values: [[lefts, rights]] });
    if (!right) for await (const { values } of left!()) yield piece(values, []);
    else if (matching === 'presence') return;
    else if (!left) for await (const { values } of right()) yield piece([], values);
    else for await (const [lefts, rights] of product(task, left, right)) yield piece(lefts, rights);
  };
}

/** Holds the right values for as long as there is room. Otherwise they are read again for each left value. */
async function* product(task: RunningTask, left: Side, right: Side): AsyncGenerator<[unknown[], unknown[]]> {
  let held: unknown[][] | undefined = [];
  const account = task.memory.openAccount(async () => void (held = undefined));
  try {
    for await (const { values } of right()) {
      if (!held) break;
      held.push(values);
      await account.resize(account.bytes + estimateBatchSize(values));
      if (account.bytes > hotKeyBytesOf(task)) await account.spillNow();
      await task.pace();
    }
    held &&= [joined(held)];
    for await (const { values: lefts } of left()) {
      if (held) yield [lefts, held[0]!];
      else for (const value of lefts) for await (const { values } of right()) yield [[value], values];
    }
  } finally {
    account.close();
  }
}
